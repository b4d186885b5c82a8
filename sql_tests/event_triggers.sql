-- Event triggers fire as they do for a heap table: before any of our work, and after all of it.
\i sql_tests/twins.psql
CREATE TABLE twins.log (n serial, entry text);
CREATE FUNCTION twins.log() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO twins.log (entry) VALUES (concat_ws(' ', tg_event, tg_tag));
    IF tg_event = 'table_rewrite' THEN
        INSERT INTO twins.log (entry) SELECT concat_ws(' ', relname, pg_event_trigger_table_rewrite_reason())
        FROM pg_class WHERE oid = pg_event_trigger_table_rewrite_oid();
    ELSIF tg_event = 'sql_drop' THEN
        INSERT INTO twins.log (entry) SELECT concat_ws(' ', address_names[2], address_names[3], original, normal)
        FROM pg_event_trigger_dropped_objects() WHERE classid = 'pg_class'::regclass AND schema_name <> 'pg_toast' ORDER BY 1;
    ELSIF tg_event = 'ddl_command_end' THEN
        INSERT INTO twins.log (entry) SELECT concat_ws(' ', command_tag, substring(object_identity FROM '\.(.*)')) FROM pg_event_trigger_ddl_commands();
    END IF;
END
$$;

-- The events of a statement, if they are the same in both schemas.
CREATE FUNCTION twins.events(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    schema text;
    summary text;
    seen text[];
BEGIN
    FOREACH schema IN ARRAY '{ours, heap}'::text[] LOOP
        DELETE FROM twins.log;
        summary := (outcome(statement, schema)).summary;
        seen := seen || concat(summary, ': ', (SELECT string_agg(entry, '; ' ORDER BY n) FROM twins.log));
    END LOOP;
    RETURN CASE WHEN seen[1] = seen[2] AND contents('ours') = contents('heap') THEN '  same, ' || seen[1] ELSE 'DIFFERENT: ' || seen::text END;
END
$$;
CALL twins('t', '(time timestamptz, v integer, note text, gone integer)');
CALL twins('other', '(time timestamptz)');
SELECT same($$INSERT INTO t SELECT to_timestamp(i), i FROM generate_series(1, 3) AS i$$);
CREATE TABLE ours.p (time date, v integer) PARTITION BY RANGE (time);
CREATE TABLE heap.p (time date, v integer) PARTITION BY RANGE (time);
CALL twins('p1', $$PARTITION OF p FOR VALUES FROM ('2024-01-01') TO ('2025-01-01')$$);
SELECT same($$CREATE TABLE p2 PARTITION OF p DEFAULT$$), same($$CREATE TABLE plain ()$$);
SELECT same($$INSERT INTO p VALUES ('2024-01-01', 1), ('2025-01-01', 2)$$);

CREATE EVENT TRIGGER log_start ON ddl_command_start EXECUTE FUNCTION log();
CREATE EVENT TRIGGER log_rewrite ON table_rewrite EXECUTE FUNCTION log();
CREATE EVENT TRIGGER log_drop ON sql_drop EXECUTE FUNCTION log();
CREATE EVENT TRIGGER log_end ON ddl_command_end EXECUTE FUNCTION log();
SELECT events($$ALTER TABLE t ALTER v TYPE numeric USING v * 2, DROP gone$$);
SELECT events($$ALTER TABLE t ALTER note TYPE varchar$$);
SELECT events($$ALTER TABLE t RENAME note TO remark$$);
SELECT events($$ALTER TABLE t ADD CHECK (v > 2)$$);
SELECT events($$COMMENT ON TABLE t IS 'readings'$$);
SELECT events($$ALTER TABLE p ALTER v TYPE text USING v + 1$$);
SELECT events($$DROP TABLE IF EXISTS other, missing, plain$$);
DROP EVENT TRIGGER log_start, log_rewrite, log_drop, log_end;

-- A trigger's own statements find the table in one state or the other, and their rows are kept.
CREATE FUNCTION twins.act() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN EXECUTE current_setting('test.action'); END$$;
CREATE EVENT TRIGGER act ON ddl_command_end EXECUTE FUNCTION act();
SET test.action = $$UPDATE t SET remark = 'seen'$$;
SELECT same($$ALTER TABLE t ADD w integer DEFAULT 5$$);
SET test.action = $$INSERT INTO t VALUES ('2024-01-01', 99)$$;
SELECT same($$ALTER TABLE t ALTER v TYPE integer USING v * 1000$$);
SET test.action = $$INSERT INTO p VALUES ('2024-06-01', 7)$$;
SELECT same($$ALTER TABLE p ALTER v TYPE integer USING v::integer * 10$$);
SELECT * FROM p ORDER BY time;
DROP EVENT TRIGGER act;
CREATE EVENT TRIGGER act ON ddl_command_start EXECUTE FUNCTION act();
SET test.action = $$INSERT INTO t VALUES ('2024-01-02', 3)$$;
SELECT same($$ALTER TABLE t ALTER v TYPE numeric USING v + 0.5$$);
DROP EVENT TRIGGER act;

-- An option has followed its column by then, and a stored label its new name.
CREATE TYPE twins.state AS ENUM ('on');
CREATE DOMAIN twins.tag AS integer;
CREATE FOREIGN TABLE s (time date, state state, tag tag) SERVER edge OPTIONS (series_columns 'state, tag');
INSERT INTO s VALUES ('2024-01-01', 'on', 1);
CREATE EVENT TRIGGER act ON ddl_command_end EXECUTE FUNCTION act();
SET test.action = $$INSERT INTO s TABLE s LIMIT 1$$;
ALTER TYPE state RENAME VALUE 'on' TO 'running';
ALTER TABLE s RENAME state TO status;
DROP DOMAIN tag CASCADE;
DROP EVENT TRIGGER act;
SELECT status, count(*) FROM s GROUP BY 1;

-- Guards
CREATE FUNCTION twins.refuse() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'no % in %', tg_event, tg_tag; END$$;
CREATE TABLE plain (time date);
CREATE EVENT TRIGGER guard ON ddl_command_start WHEN TAG IN ('DROP TABLE', 'ALTER TABLE') EXECUTE FUNCTION refuse();
DROP TABLE t;
ALTER TABLE t ALTER v TYPE date USING missing;
SELECT ced.convert('plain', 'edge');
DROP EVENT TRIGGER guard;
CREATE EVENT TRIGGER guard ON ddl_command_start WHEN TAG IN ('DROP FOREIGN TABLE') EXECUTE FUNCTION refuse();
DROP TABLE t, plain;
DROP EVENT TRIGGER guard;
CREATE EVENT TRIGGER guard ON sql_drop WHEN TAG IN ('DROP FOREIGN TABLE') EXECUTE FUNCTION refuse();
DROP TABLE t;
DROP TABLE plain;
DROP EVENT TRIGGER guard;
CREATE EVENT TRIGGER guard ON table_rewrite EXECUTE FUNCTION refuse();
ALTER FOREIGN TABLE t ALTER v TYPE text;
ALTER TYPE state RENAME VALUE 'running' TO 'on';
ALTER TABLE t ALTER w TYPE bigint;
DROP EVENT TRIGGER guard;
SELECT same($$TABLE t$$);
