-- Triggers and functions see the rows that they would see in a heap, though writes are buffered.
\i sql_tests/twins.psql
CALL twins('t', $$(time timestamp DEFAULT 'epoch', n integer)$$);
SELECT same($$CREATE TABLE log (entry text)$$);

CREATE FUNCTION twins.note() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO log SELECT concat_ws(' ', TG_WHEN, TG_LEVEL, TG_OP, OLD, NEW, count(*), sum(n)) FROM t;
    RETURN coalesce(NEW, OLD);
END $$;
SELECT same($$CREATE TRIGGER a BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION note()$$);
SELECT same($$CREATE TRIGGER b AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION note()$$);
SELECT same($$CREATE TRIGGER c AFTER INSERT OR UPDATE OR DELETE ON t EXECUTE FUNCTION note()$$);
SELECT same($$INSERT INTO t (n) SELECT generate_series(1, 5)$$);
SELECT same($$UPDATE t SET n = n * 10 WHERE n = 2$$);
SELECT same($$DELETE FROM t WHERE n = 3$$);
SET search_path = heap, twins;
COPY t (n) FROM STDIN;
6
7
\.
SET search_path = ours, twins;
COPY t (n) FROM STDIN;
6
7
\.
SELECT same($$TABLE log$$);
SELECT same($$DROP TRIGGER a ON t$$);
SELECT same($$DROP TRIGGER b ON t$$);
SELECT same($$DELETE FROM t WHERE n > 5$$);

-- A BEFORE trigger may change a row or skip it, and constraints apply to the result.
CREATE FUNCTION twins.adjust() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.n := NEW.n - 1;
    RETURN CASE WHEN NEW.n % 10 <> 0 THEN NEW END;
END $$;
SELECT same($$ALTER TABLE t ADD CHECK (n > 0)$$);
SELECT same($$CREATE TRIGGER a BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION adjust()$$);
SELECT same($$INSERT INTO t (n) VALUES (11), (12) RETURNING n$$);
SELECT same($$INSERT INTO t (n) VALUES (0)$$);
SELECT same($$UPDATE t SET n = n RETURNING n$$);
SELECT same($$DROP TRIGGER a ON t$$);

-- A volatile function sees the statement's earlier rows, and a stable one does not.
CREATE FUNCTION twins.rows_now() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN count(*) FROM t; END';
CREATE FUNCTION twins.rows_before() RETURNS bigint LANGUAGE plpgsql STABLE AS 'BEGIN RETURN count(*) FROM t; END';
SELECT same($$INSERT INTO t (n) SELECT 100 * rows_now() + rows_before() FROM generate_series(1, 3) RETURNING n$$);

-- The rows stay when the subtransaction that looked at them is rolled back.
CREATE FUNCTION twins.look_and_fail() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    seen bigint;
BEGIN
    SELECT count(*) INTO seen FROM t;
    INSERT INTO t (n) VALUES (999);
    RAISE division_by_zero;
EXCEPTION WHEN division_by_zero THEN
    RETURN seen;
END $$;
SELECT same($$INSERT INTO t (n) SELECT look_and_fail() FROM generate_series(1, 3) RETURNING n$$);
SELECT same($$UPDATE t SET n = n + look_and_fail() RETURNING n$$);
SELECT same($$DELETE FROM t WHERE n > 100 AND look_and_fail() > 0 RETURNING n$$);

-- A trigger may change the statement's rows afterwards, but not beforehand.
CREATE FUNCTION twins.meddle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM t WHERE n = NEW.n;
    RETURN NEW;
END $$;
SELECT same($$CREATE TRIGGER a BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION meddle()$$);
SELECT same($$UPDATE t SET n = n$$);
SELECT same($$DROP TRIGGER a ON t$$);
SELECT same($$CREATE TRIGGER a AFTER INSERT OR UPDATE ON t FOR EACH ROW WHEN (NEW.n % 2 = 0) EXECUTE FUNCTION meddle()$$);
SELECT same($$INSERT INTO t (n) SELECT generate_series(201, 204)$$);
SELECT same($$UPDATE t SET n = n + 1 WHERE n > 202$$);

-- A row that a join presents several times fires its triggers once.
CREATE TABLE heap.fired (operation text);
CREATE TABLE ours.fired (operation text);
CREATE FUNCTION twins.count_firing() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO fired VALUES (TG_OP);
    RETURN coalesce(NEW, OLD);
END $$;
SELECT same($$DROP TRIGGER a ON t$$);
SELECT same($$CREATE TRIGGER a BEFORE UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION count_firing()$$);
SELECT same($$INSERT INTO t (n) VALUES (301), (302)$$);
SELECT same($$UPDATE t SET n = n + 10 FROM generate_series(1, 3) WHERE n > 300$$);
SELECT same($$DELETE FROM t USING generate_series(1, 3) WHERE n = 311$$);
SELECT same($$SELECT operation, count(*) FROM fired GROUP BY 1$$);

-- A merge would move the rows under the running statement.
UPDATE t SET n = length(ced.compact('t')::text) + 1;
