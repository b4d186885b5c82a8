-- A table with a key does what a heap with a unique index does.
\i sql_tests/twins.psql

CALL twins('k', '(time bigint NOT NULL, device text, n integer CHECK (n < 1000000), note text, twice integer GENERATED ALWAYS AS (n * 2) STORED)',
           $$time_column 'time', series_columns 'device', duplicates 'error', chunk_rows '1024'$$);
CREATE UNIQUE INDEX ON heap.k (device, time) NULLS NOT DISTINCT;

-- A file, a segment of one page, and a single row
SELECT same($$INSERT INTO k SELECT i / 3, nullif('d' || i % 3, 'd0'), i FROM generate_series(0, 9999) AS i$$);
SELECT same($$INSERT INTO k SELECT 5000 - i, 'e' || i % 100, i FROM generate_series(0, 499) AS i$$);
SELECT same($$INSERT INTO k VALUES (7, 'single', 1)$$);
INSERT INTO k VALUES (1234, NULL, 0);
SELECT same($$INSERT INTO k VALUES (4999, 'e1', 0)$$);
SELECT same($$INSERT INTO k VALUES (7, 'single', 0)$$);
SELECT same($$INSERT INTO k VALUES (9001, 'd1', 0), (9000, 'd1', 0), (9001, 'd1', 0)$$);
SELECT same($$INSERT INTO k VALUES (4999, 'e2', 0), (4999, '', 0), (4999, NULL, 0)$$);

-- Whether an upsert may reach a row that a view hides depends on the minor release.
SELECT same($$CREATE VIEW barred_k WITH (security_barrier) AS SELECT * FROM k WHERE n < 0$$);
BEGIN;
SELECT same($$INSERT INTO barred_k VALUES (7, 'single', -1) ON CONFLICT (device, time) DO UPDATE SET n = -1 RETURNING n$$) LIKE '%same%';
ROLLBACK;
SELECT same($$DROP VIEW barred_k$$);

-- A row that an upsert has left as it was still has its key.
SELECT same($$INSERT INTO k VALUES (-5, 'twice', 1)$$);
BEGIN;
SELECT same($$INSERT INTO k VALUES (-5, 'twice', 1) ON CONFLICT (device, time) DO UPDATE SET n = excluded.n$$);
SELECT same($$INSERT INTO k VALUES (-5, 'twice', 1) ON CONFLICT (device, time) DO UPDATE SET n = 0 WHERE false$$);
SELECT same($$INSERT INTO k VALUES (-5, 'twice', 3)$$);
SELECT same($$INSERT INTO k VALUES (-5, 'twice', 2) ON CONFLICT (device, time) DO UPDATE SET n = excluded.n$$);
COMMIT;

-- So has one that the calling statement has only just inserted.
CREATE FUNCTION twins.insert_too(t bigint) RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO k VALUES (t - 1, 'nested', 0) ON CONFLICT DO NOTHING;
    RETURN 1;
END $$;
SELECT same($$INSERT INTO k SELECT i, 'nested', insert_too(i) FROM generate_series(1, 3) AS i$$);

SELECT same($$DELETE FROM k WHERE device IN ('twice', 'nested')$$);

SELECT same($$INSERT INTO k SELECT i, 'd1', -i FROM generate_series(3330, 3336) AS i, generate_series(1, 2) ON CONFLICT DO NOTHING RETURNING time$$);
SELECT same($$INSERT INTO k VALUES (1, 'd1', 0), (1, 'new', 0) ON CONFLICT (time, device) DO NOTHING$$);
SELECT same($$INSERT INTO k VALUES (1, 'd1', 0) ON CONFLICT (time) DO NOTHING$$);
SELECT same($$INSERT INTO k VALUES (1, 'd1', 1000000) ON CONFLICT DO NOTHING$$);
SELECT same($$INSERT INTO k AS o SELECT i, 'd2', 5 FROM generate_series(3000, 3500) AS i
              ON CONFLICT (device, time) DO UPDATE SET n = o.n + excluded.n, note = concat(o.note, 'x') WHERE o.time % 2 = 0 RETURNING *$$);
SELECT same($$INSERT INTO k VALUES (1, 'd1', 1), (1, 'd1', 2) ON CONFLICT (device, time) DO UPDATE SET n = excluded.n$$);
SELECT same($$INSERT INTO k VALUES (1, 'd1'), (1, 'd1') ON CONFLICT (device, time) DO UPDATE SET n = k.n$$);
SELECT same($$INSERT INTO k VALUES (8000, 'd1'), (8000, 'd1') ON CONFLICT (device, time) DO UPDATE SET n = 1$$);
SELECT same($$INSERT INTO k VALUES (1, 'd1') ON CONFLICT (device, time) DO UPDATE SET n = 1000000$$);
SELECT same($$INSERT INTO k VALUES (1, 'd1') ON CONFLICT (device, time) DO UPDATE SET time = 2$$);
SELECT same($$INSERT INTO k VALUES (1, 'd1') ON CONFLICT (device, time) DO UPDATE SET time = -1 RETURNING *$$);
SELECT same($$WITH gone AS (DELETE FROM k WHERE time = 10 RETURNING *), back AS (INSERT INTO k SELECT time, device, 0 FROM gone
              ON CONFLICT (device, time) DO NOTHING RETURNING n) SELECT count(*) FROM back$$);

SELECT same($$UPDATE k SET n = n + 1 WHERE device = 'd1'$$);
SELECT same($$UPDATE k SET device = 'd2' WHERE device = 'd1' AND time = 20$$);
SELECT same($$UPDATE k SET time = 100000 WHERE device = 'd1' AND time < 5$$);
SELECT same($$UPDATE k SET time = time + 100000 WHERE device = 'd1' AND time < 5$$);
SELECT same($$INSERT INTO k VALUES (3, 'd1', 3)$$);

-- Triggers
CREATE TABLE twins.fired (schema text, event text);
CREATE FUNCTION twins.note() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO fired VALUES (TG_TABLE_SCHEMA, concat_ws(' ', TG_WHEN, TG_OP, TG_LEVEL, OLD.n, NEW.n));
    NEW.note := TG_OP;
    RETURN CASE WHEN TG_OP <> 'UPDATE' OR NEW.n <> 13 THEN NEW END;
END
$$;
SELECT same($$CREATE TRIGGER a BEFORE INSERT OR UPDATE ON k FOR EACH ROW EXECUTE FUNCTION note()$$);
SELECT same($$CREATE TRIGGER b AFTER INSERT OR UPDATE ON k FOR EACH ROW EXECUTE FUNCTION note()$$);
SELECT same($$INSERT INTO k VALUES (30, 'd1', 11), (30, 'f', 12), (31, 'd1', 13), (31, 'f', 14)
              ON CONFLICT (device, time) DO UPDATE SET n = excluded.n RETURNING *$$);
SELECT count(DISTINCT events), min(events) FROM (SELECT string_agg(event, ', ') AS events FROM fired GROUP BY schema) AS e;
SELECT same($$DROP TRIGGER a ON k$$), same($$DROP TRIGGER b ON k$$);

-- The key follows new columns, and other series columns.
SELECT same($$ALTER TABLE k ADD site integer DEFAULT 1$$);
ALTER FOREIGN TABLE k OPTIONS (SET series_columns 'site, device');
DROP INDEX heap.k_device_time_idx;
CREATE UNIQUE INDEX ON heap.k (site, device, time) NULLS NOT DISTINCT;
SELECT same($$INSERT INTO k (time, device, site) VALUES (50, 'd1', 1), (50, 'd1', 2) ON CONFLICT (site, device, time) DO UPDATE SET n = k.site RETURNING *$$);
ALTER FOREIGN TABLE k OPTIONS (SET series_columns 'device');
ALTER FOREIGN TABLE k DROP site;
ALTER FOREIGN TABLE k OPTIONS (SET duplicates 'keep', SET series_columns 'device');
INSERT INTO k (time) VALUES (1) ON CONFLICT (device, time) DO NOTHING;
INSERT INTO k SELECT time, device, n FROM k ON CONFLICT DO NOTHING;
INSERT INTO k (time, device) VALUES (50, 'd1') ON CONFLICT DO NOTHING;
DELETE FROM k AS a USING k AS b WHERE a.time = b.time AND a.device IS NOT DISTINCT FROM b.device AND a.* *< b.*;
SELECT count(*) - count(DISTINCT (time, device)) FROM k;
SELECT ced.deduplicate('k');
ALTER FOREIGN TABLE k OPTIONS (SET duplicates 'ignore');
SELECT count(*) - count(DISTINCT (time, device)), count(*) = (SELECT count(*) - 1 FROM heap.k) FROM k;

-- The stored row stays, or the newest wins.  A replay adds no byte.
CREATE FOREIGN TABLE v (time bigint, device integer, n numeric) SERVER edge
    OPTIONS (time_column 'time', series_columns 'device', duplicates 'ignore');
INSERT INTO v SELECT i / 100, i % 100, i FROM generate_series(0, 19999) AS i;
\set QUIET off
COPY v FROM STDIN;
0	0	-1
0	100	-2
0	100	-3
\.
UPDATE v SET device = 1 WHERE device = 100;
ALTER FOREIGN TABLE v OPTIONS (SET duplicates 'replace');
SELECT bytes, segments FROM ced.tables WHERE relation = 'v'::regclass \gset
INSERT INTO v SELECT i / 100, i % 100, i FROM generate_series(0, 19999) AS i;
INSERT INTO v TABLE v ON CONFLICT (device, time) DO UPDATE SET n = excluded.n;
SELECT (bytes, segments) = (:bytes, :segments) FROM ced.tables WHERE relation = 'v'::regclass;
INSERT INTO v VALUES (0, 0, 0.0), (0, 2, 5), (0, 2, 6), (0, 101, 7), (0, 101, 8);
UPDATE v SET device = 1 WHERE device = 100;
\set QUIET on
SELECT * FROM v WHERE time = 0 AND (device < 3 OR device > 99) ORDER BY device;

-- Through a partitioned table, with its columns in another order
CREATE TABLE p (time bigint, device integer, n integer) PARTITION BY RANGE (time);
CREATE FOREIGN TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10) SERVER edge
    OPTIONS (time_column 'time', series_columns 'device', duplicates 'error');
CREATE FOREIGN TABLE p2 (n integer, device integer, time bigint) SERVER edge
    OPTIONS (time_column 'time', series_columns 'device', duplicates 'error');
ALTER TABLE p ATTACH PARTITION p2 DEFAULT;
INSERT INTO p VALUES (1, 1, 1), (11, 1, 2);
INSERT INTO p VALUES (11, 1, 0);
INSERT INTO p VALUES (1, 1, 10), (11, 1, 20), (12, 1, 30) ON CONFLICT (device, time) DO UPDATE SET n = p.n + excluded.n RETURNING *;
INSERT INTO p VALUES (1, 1, 10) ON CONFLICT (device, time) DO UPDATE SET time = 15;

ALTER FOREIGN TABLE v OPTIONS (SET duplicates 'first');
ALTER FOREIGN TABLE v OPTIONS (SET series_columns 'device, n');

-- Statement after statement in one transaction, whose segments are merged on the way
BEGIN;
DO $$ BEGIN FOR i IN 1 .. 200 LOOP UPDATE v SET n = -1 WHERE device = i % 100 AND time = 5 + i / 150; END LOOP; END $$;
SELECT count(*), count(*) FILTER (WHERE n = -1), (SELECT segments < 40 FROM ced.tables WHERE relation = 'v'::regclass) FROM v;
ROLLBACK;

-- Shifted times collide with rows that move too.
CREATE FOREIGN TABLE s (time bigint, device char(3), n integer) SERVER edge
    OPTIONS (time_column 'time', series_columns 'device', duplicates 'replace');
INSERT INTO s SELECT i, 'a', 0 FROM generate_series(1, 1000) AS i;
UPDATE s SET time = time + 10 FROM generate_series(1, 2);
INSERT INTO s VALUES (11, 'a ', 1);
SELECT count(*), count(DISTINCT time), min(time), max(time), sum(n) FROM s;
INSERT INTO s VALUES (11, 'a') ON CONFLICT (device, time) DO UPDATE SET time = 12;
WITH a AS (INSERT INTO s VALUES (11, 'a') ON CONFLICT (device, time) DO UPDATE SET n = s.n RETURNING *)
INSERT INTO s TABLE a ON CONFLICT (device, time) DO UPDATE SET n = 5;
ALTER FOREIGN TABLE s OPTIONS (SET duplicates 'ignore');
UPDATE s SET time = time + 10;
UPDATE s SET time = time + 10 WHERE time < 500 RETURNING time;
CREATE FOREIGN TABLE padded (time timestamptz, device bpchar) SERVER edge OPTIONS (series_columns 'device', duplicates 'error');

-- Nobody replaces a row that row security hides.
ALTER FOREIGN TABLE p1 OPTIONS (SET duplicates 'replace');
CREATE ROLE keys_tenant;
GRANT ALL ON p TO keys_tenant;
ALTER TABLE p ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON p USING (n = 0);
SET ROLE keys_tenant;
INSERT INTO p VALUES (1, 1, 0);
INSERT INTO p VALUES (2, 1, 0);
UPDATE p SET time = 1;
RESET ROLE;
SELECT * FROM p1 ORDER BY time;

-- Nor one that they could not update, also through a view.  They may send it again.
CREATE VIEW sv AS TABLE s;
ALTER FOREIGN TABLE s OPTIONS (SET duplicates 'replace');
GRANT INSERT ON s, sv TO keys_tenant;
SET ROLE keys_tenant;
INSERT INTO s VALUES (1, 'b', 1), (1, 'b', 1);
INSERT INTO s VALUES (1, 'b', 1);
INSERT INTO s VALUES (1, 'b', 2);
INSERT INTO sv VALUES (1, 'b', 2);
COPY s FROM STDIN (FORMAT csv);
1,b,2
\.
RESET ROLE;
GRANT UPDATE ON sv TO keys_tenant;
SET ROLE keys_tenant;
INSERT INTO sv VALUES (1, 'b', 3);
RESET ROLE;

-- Nor one that a view hides.
CREATE VIEW barred WITH (security_barrier) AS SELECT * FROM s WHERE n < 0;
INSERT INTO barred VALUES (1, 'b', -1);

-- Nor behind the back of a trigger.
CREATE FUNCTION twins.sealed() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'sealed'; END$$;
CREATE TRIGGER sealed BEFORE DELETE ON s FOR EACH ROW EXECUTE FUNCTION sealed();
INSERT INTO s VALUES (1, 'b', 3);
INSERT INTO s VALUES (1, 'b', 4);
SELECT * FROM s WHERE device = 'b';

-- A load into many partitions takes a few locks for its series, and then one for each table.
CREATE TABLE wide (time bigint NOT NULL, device integer) PARTITION BY LIST (time);
DO $$ BEGIN FOR i IN 1 .. 10 LOOP EXECUTE format($f$CREATE FOREIGN TABLE wide_%s PARTITION OF wide FOR VALUES IN (%1$s)
    SERVER edge OPTIONS (time_column 'time', series_columns 'device', duplicates 'error')$f$, i); END LOOP; END $$;
CREATE FUNCTION twins.latches() RETURNS bigint LANGUAGE sql AS $$SELECT count(DISTINCT (relation, page)) FROM pg_locks WHERE locktype = 'tuple'$$;
WITH loaded AS (INSERT INTO wide SELECT t, d FROM generate_series(1, 10) AS t, generate_series(1, 20) AS d RETURNING latches())
SELECT max(latches) FROM loaded;

DROP OWNED BY keys_tenant;
DROP ROLE keys_tenant;
