-- INSERT, COPY, UPDATE, DELETE, TRUNCATE and DROP, in transactions and savepoints.
\i sql_tests/twins.psql
CALL load_readings();
CREATE VIEW twins.layout AS
SELECT count(*) AS segments, count(file) AS files, sum(rows) AS rows, sum(deleted_rows) AS deleted
FROM ced.segments WHERE relation::text = 'r';

-- A range of time takes whole segments without reading them.
BEGIN;
SELECT chunks($$DELETE FROM r WHERE time < '2024-11-03 05:41:20Z'$$);
TABLE layout;
ROLLBACK;
SELECT same($$DELETE FROM r WHERE time < '2024-11-03 08:00Z'$$);
TABLE layout;
SELECT ced.compact('r');
TABLE layout;

SELECT same($$INSERT INTO r VALUES ('2024-01-01', 'a', 1, 1), ('2024-01-01', 'a', 1, 1) RETURNING *$$);
SELECT same($$INSERT INTO r (time) VALUES ('2024-01-02') ON CONFLICT DO NOTHING$$);
SELECT same($$INSERT INTO r SELECT * FROM r WHERE rpm < 100$$);
SELECT same($$UPDATE r SET rpm = rpm + 1000, time = time - interval '1 day' WHERE rpm < 50 RETURNING *$$);
SELECT same($$UPDATE r SET (temp, device) = (SELECT max(temp), 'hot' FROM r) WHERE temp > 95$$);
SELECT same($$DELETE FROM r WHERE device ~ '3' AND rpm < 500 RETURNING r, tableoid::regclass$$);
SELECT same($$DELETE FROM r WHERE rpm IN (SELECT rpm + 1 FROM r WHERE temp < 2)$$);
SELECT same($$UPDATE r SET rpm = 1 / (rpm - 700)$$);

-- A join may present a row twice, and so may two parts of a statement.
SELECT same($$UPDATE r SET rpm = rpm + 1 FROM generate_series(1, 3) WHERE device = 'd1'$$);
SELECT same($$DELETE FROM r USING r AS other WHERE r.device = other.device AND r.rpm = 600 RETURNING r.time$$);
SELECT same($$WITH a AS (UPDATE r SET temp = 0 WHERE rpm > 900 RETURNING 1), b AS (UPDATE r SET temp = 0 WHERE rpm > 800 RETURNING 1)
    SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM b), (SELECT count(*) FROM r WHERE temp = 0)$$);
SELECT same($$WITH gone AS (DELETE FROM r WHERE rpm < 200 RETURNING *) INSERT INTO r SELECT time, 'moved' FROM gone RETURNING 1$$);
SELECT same($$WITH gone AS (DELETE FROM r WHERE device = 'moved') SELECT count(*) FROM r WHERE device = 'moved'$$);

BEGIN;
SELECT same($$INSERT INTO r VALUES ('2025-01-01', 'kept')$$);
SAVEPOINT s;
SELECT same($$DELETE FROM r WHERE device IN ('kept', 'd2')$$);
SELECT ced.compact('r');
SELECT same($$TRUNCATE r$$);
SELECT same($$INSERT INTO r VALUES ('2025-01-02', 'lost')$$);
ROLLBACK TO s;
SELECT same($$UPDATE r SET rpm = 1 WHERE time >= '2025-01-01' RETURNING device$$);
SAVEPOINT s;
DROP FOREIGN TABLE r;
ROLLBACK TO s;
COMMIT;
SELECT same($$TABLE r$$);

-- A cursor keeps its snapshot through the transaction's own changes.
BEGIN;
DECLARE c CURSOR FOR SELECT count(*) FROM r;
DELETE FROM r WHERE rpm > 300;
SELECT ced.compact('r');
FETCH c;
ROLLBACK;

BEGIN;
SELECT same($$DELETE FROM r WHERE device = 'd4'$$);
PREPARE TRANSACTION 'deletion';
SELECT same($$SELECT count(*) FROM r$$);
COMMIT PREPARED 'deletion';
SELECT same($$SELECT count(*) FROM r$$);

-- COPY is all or nothing.
COPY r (device, time) FROM STDIN CSV;
copied,2026-01-01
"two
lines",2026-01-02
\.
COPY r (device, time) FROM STDIN CSV;
copied,2026-01-03
copied,someday
\.
COPY (SELECT * FROM r WHERE time >= '2026-01-01' ORDER BY time) TO STDOUT CSV;

-- What PostgreSQL refuses for every foreign table
\set VERBOSITY sqlstate
MERGE INTO r USING (SELECT 1) AS s ON true WHEN MATCHED THEN DELETE;
INSERT INTO r VALUES ('2025-01-01') ON CONFLICT (time) DO UPDATE SET rpm = 1;
CREATE INDEX ON r (time);
ALTER TABLE r ADD PRIMARY KEY (time);
CREATE POLICY p ON r USING (true);
SELECT * FROM r TABLESAMPLE SYSTEM (1);
BEGIN;
DECLARE c CURSOR FOR SELECT FROM r FOR UPDATE;
MOVE c;
DELETE FROM r WHERE CURRENT OF c;
ROLLBACK;
\set VERBOSITY default

BEGIN READ ONLY;
SELECT ced.compact('r');
ROLLBACK;

-- Nothing of a dropped table stays in the manifest.
ALTER TABLE r ADD site text DEFAULT 'north';
SELECT 'r'::regclass::oid AS dropped \gset
DROP FOREIGN TABLE r;
SELECT relid FROM ced.segment WHERE relid = :dropped UNION SELECT relid FROM ced.deletion WHERE relid = :dropped
UNION SELECT relid FROM ced.fill WHERE relid = :dropped;

-- A cursor that locks skips the rows that its transaction has changed, before or between its fetches.
CREATE FOREIGN TABLE queue (time bigint, n integer) SERVER edge OPTIONS (time_column 'time');
INSERT INTO queue SELECT i, i FROM generate_series(1, 6) AS i;
BEGIN;
DECLARE locking CURSOR FOR SELECT n FROM queue ORDER BY n FOR UPDATE;
DECLARE reading CURSOR FOR SELECT n FROM queue;
DELETE FROM queue WHERE n = 1;
FETCH 2 FROM locking;
UPDATE queue SET n = 40 WHERE n = 4;
SAVEPOINT undone;
DELETE FROM queue WHERE n = 6;
FETCH 1 FROM locking;
ROLLBACK TO undone;
SELECT ced.compact('queue');
FETCH ALL FROM locking;
FETCH ALL FROM reading;
COMMIT;

-- So many scattered rows that their lock, and the note of where they went, are stored out of line
INSERT INTO queue SELECT i, hashint4(i) FROM generate_series(10, 50000) AS i;
BEGIN;
SELECT count(*) FROM (SELECT FROM queue WHERE n > 0 FOR UPDATE) AS locked;
WITH changed AS (UPDATE queue SET n = 0 WHERE n < 0 RETURNING 1) SELECT count(*) FROM changed;
COMMIT;

-- A parent of both kinds of table can be read by a statement that locks or changes another.
CREATE TABLE mixed (time bigint, n integer) PARTITION BY RANGE (time);
CREATE TABLE mixed_heap PARTITION OF mixed FOR VALUES FROM (0) TO (2);
CREATE FOREIGN TABLE mixed_ours PARTITION OF mixed DEFAULT SERVER edge OPTIONS (time_column 'time');
INSERT INTO mixed VALUES (1, 10), (2, 20);
CREATE TABLE totals AS SELECT time, 1 AS total FROM mixed;
UPDATE totals SET total = total + n FROM mixed WHERE mixed.time = totals.time;
SELECT * FROM totals JOIN mixed USING (time) ORDER BY time FOR UPDATE OF totals;
UPDATE totals SET total = length(mixed.ctid::text) FROM mixed;
DROP TABLE mixed, totals;
