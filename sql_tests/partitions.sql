-- ced_fdw tables as partitions and children.
\i sql_tests/twins.psql
SELECT same($$CREATE TABLE p (time timestamptz, device text, n integer) PARTITION BY RANGE (time)$$);
CALL twins('p1', $$PARTITION OF p FOR VALUES FROM ('2024-01-01') TO ('2024-02-01')$$);
SELECT same($$CREATE TABLE p2 PARTITION OF p FOR VALUES FROM ('2024-02-01') TO ('2024-03-01')$$);

-- One with other column numbers, attached when it has rows
CALL twins('p3', '(gone text, n integer, device text, time timestamptz)');
SELECT same($$ALTER TABLE p3 DROP gone$$);
SELECT same($$INSERT INTO p3 VALUES (-1, 'a', '2024-03-05'), (-2, 'a', '2024-04-05')$$);
SELECT same($$ALTER TABLE p ATTACH PARTITION p3 FOR VALUES FROM ('2024-03-01') TO ('2024-04-01')$$);
SELECT same($$DELETE FROM p3 WHERE n = -2$$);
SELECT same($$ALTER TABLE p ATTACH PARTITION p3 FOR VALUES FROM ('2024-03-01') TO ('2024-04-01')$$);

SELECT same($$INSERT INTO p SELECT timestamptz '2024-01-01' + i * interval '1 h', 'd' || i % 3, i FROM generate_series(0, 2000) AS i
    RETURNING tableoid::regclass, *$$);
COPY ours.p FROM STDIN CSV;
2024-01-09,copied,1
2024-02-09,copied,2
2024-03-09,copied,3
\.
INSERT INTO heap.p SELECT * FROM ours.p WHERE device = 'copied' RETURNING tableoid::regclass, *;
SELECT same($$INSERT INTO p1 VALUES ('2024-02-01')$$);
SELECT same($$UPDATE p1 SET time = '2024-02-01'$$);
SELECT same($$UPDATE p SET n = -n WHERE n % 100 = 0 RETURNING *$$);
SELECT same($$DELETE FROM p WHERE n % 100 = 1 RETURNING *$$);
SELECT same($$DELETE FROM p WHERE n % 100 = 2$$);
SELECT same($$DELETE FROM p WHERE time >= '2024-03-20' AND time < now()$$);
SELECT same($$DELETE FROM p USING generate_series(3, 2000, 100) AS g WHERE n = g$$);

-- Rows move in, even into a partition that is being updated, but not out.
SELECT same($$UPDATE p SET time = CASE WHEN n < 1000 THEN timestamptz '2024-01-15' ELSE '2024-03-15' END WHERE n % 10 = 4 RETURNING *$$);
UPDATE p SET time = '2024-02-15' WHERE n = 5;

SELECT same($$SELECT * FROM p ORDER BY time DESC, n LIMIT 3$$);
SELECT same($$SELECT DISTINCT ON (device) * FROM p ORDER BY device, time DESC, n$$);
SELECT same($$SELECT time, count(*) FROM p GROUP BY 1$$);
SELECT same($$SELECT device, count(*), avg(n) FROM p GROUP BY 1$$);
SELECT same($$SELECT device, count(*), avg(n) FROM p WHERE time < '2024-02-01' GROUP BY 1$$);
SET enable_partitionwise_aggregate = on;
SELECT same($$SELECT time, count(*) FROM p GROUP BY 1$$);
SELECT same($$SELECT device, count(*), avg(n) FROM p GROUP BY 1$$);
EXPLAIN (COSTS OFF) SELECT date_trunc('year', time), avg(n) FROM p GROUP BY 1 HAVING max(n) > 0;
SELECT same($$SELECT date_trunc('year', time), avg(n), sum(n), min(time) FROM p GROUP BY 1 HAVING max(n) > 0$$);
SELECT same($$SELECT count(*), avg(n::float8), round(stddev(n::float8)::numeric, 9), avg(n::bigint) FROM p$$);
SELECT same($$SELECT count(n), avg(n), avg(n::float8), round(var_pop(n::float8)::numeric, 6) FROM p$$);
SELECT same($$SELECT count(n), avg(n), avg(n::float8), max(n) FROM p WHERE n < -1$$);
RESET enable_partitionwise_aggregate;

-- Changes to the parent reach the rows of its partitions.
SELECT same($$ALTER TABLE p ADD site text DEFAULT 'north'$$);
SELECT same($$ALTER TABLE p ADD CHECK (n <> 5)$$);
SELECT same($$INSERT INTO p VALUES ('2024-03-02', NULL, 1)$$);
SELECT same($$ALTER TABLE p ALTER device SET NOT NULL$$);
SELECT same($$ALTER TABLE p RENAME n TO number$$);
SELECT same($$ALTER TABLE p ALTER number TYPE bigint$$);
SELECT ced.compact('p');
SELECT relation, files, segments FROM ced.tables ORDER BY relation::text;

-- A new partition may not take a range in which the default one has rows.
SET client_min_messages = error;
CALL twins('rest', 'PARTITION OF p DEFAULT');
SELECT same($$INSERT INTO p VALUES ('2024-05-05', 'a', 1)$$);
SELECT same($$CREATE TABLE p5 PARTITION OF p FOR VALUES FROM ('2024-05-01') TO ('2024-06-01')$$);
SELECT same($$CREATE TABLE p6 PARTITION OF p FOR VALUES FROM ('2024-06-01') TO ('2024-07-01')$$);
SELECT same($$INSERT INTO rest VALUES ('2024-06-05', 'a', 1)$$);
RESET client_min_messages;

-- A trigger may not push a routed row out of its partition.
CREATE FUNCTION twins.delay() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.time := '2030-01-01'; RETURN NEW; END $$;
CREATE TRIGGER delay BEFORE INSERT ON p1 FOR EACH ROW EXECUTE FUNCTION delay();
\set VERBOSITY sqlstate
INSERT INTO p VALUES ('2024-01-05');
\set VERBOSITY default

SELECT same($$ALTER TABLE p DETACH PARTITION p3$$);
SELECT same($$INSERT INTO p3 (time) VALUES ('2030-01-01')$$);
SELECT same($$TRUNCATE p$$);
SELECT same($$SELECT count(*) FROM p3$$);

-- Plain inheritance
SELECT same($$CREATE TABLE parent (time timestamptz, number bigint)$$);
SELECT same($$ALTER TABLE p3 INHERIT parent$$);
SELECT same($$UPDATE parent SET number = 0 WHERE number < 1500 RETURNING *$$);
SELECT same($$ALTER TABLE parent ADD CHECK (number <> 0)$$);
SELECT same($$DELETE FROM parent WHERE number = 0$$);

-- A row that MERGE moves into a partition is checked as an update, and one that it adds as an insert.
CREATE ROLE regress_ced_tenant;
CREATE TABLE guarded (time timestamptz NOT NULL, tenant text) PARTITION BY RANGE (time);
CREATE TABLE guarded_new PARTITION OF guarded FOR VALUES FROM ('2026-01-01') TO (MAXVALUE);
CREATE FOREIGN TABLE guarded_old PARTITION OF guarded FOR VALUES FROM (MINVALUE) TO ('2026-01-01') SERVER edge;
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
CREATE POLICY see ON guarded FOR SELECT USING (true);
CREATE POLICY add ON guarded FOR INSERT WITH CHECK (tenant = 'added');
CREATE POLICY change ON guarded FOR UPDATE USING (true) WITH CHECK (tenant = 'changed');
GRANT ALL ON guarded TO regress_ced_tenant;
INSERT INTO guarded VALUES ('2026-06-01', 'first');
SET ROLE regress_ced_tenant;
SELECT $$MERGE INTO guarded AS g USING (VALUES (timestamptz '2026-06-01'), ('2026-07-01')) AS x (time) ON g.time = x.time AND g.time >= '2026-01-01'$$ AS merge \gset
:merge WHEN MATCHED THEN UPDATE SET time = '2025-01-01', tenant = 'added' WHEN NOT MATCHED THEN INSERT VALUES ('2025-02-01', 'added');
:merge WHEN MATCHED THEN UPDATE SET time = '2025-01-01', tenant = 'changed' WHEN NOT MATCHED THEN INSERT VALUES ('2025-02-01', 'changed');
:merge WHEN MATCHED THEN UPDATE SET time = '2025-01-01', tenant = 'changed' WHEN NOT MATCHED THEN INSERT VALUES ('2025-02-01', 'added');
RESET ROLE;
TABLE guarded_old ORDER BY time;

-- A routed row has no system column but its table's OID.
INSERT INTO guarded VALUES ('2025-03-01') RETURNING tableoid::regclass;
INSERT INTO guarded VALUES ('2025-03-01') RETURNING xmin;
INSERT INTO guarded VALUES ('2025-03-01') RETURNING ctid;
DROP TABLE guarded;
DROP ROLE regress_ced_tenant;

-- A partition collapses by the columns of a join clause that lies above an outer join.
CREATE TABLE twins.wanted AS SELECT i AS device, i % 2 AS parity FROM generate_series(0, 3) AS i;
CREATE TABLE whole (time bigint, device integer, n integer) PARTITION BY RANGE (time);
CREATE FOREIGN TABLE whole_1 PARTITION OF whole FOR VALUES FROM (0) TO (3000) SERVER edge OPTIONS (time_column 'time');
CREATE FOREIGN TABLE whole_2 PARTITION OF whole DEFAULT SERVER edge OPTIONS (time_column 'time');
CREATE TABLE heap.whole AS SELECT i::bigint AS time, i % 3 AS device, i % 7 AS n FROM generate_series(0, 5999) AS i;
INSERT INTO whole TABLE heap.whole;
ANALYZE wanted, whole;
SELECT same($$SELECT count(*) FROM wanted LEFT JOIN whole USING (device) WHERE coalesce(n, 0) % 2 <> parity$$);
