-- What the planner relies on, and what it must not leave out.
\i sql_tests/twins.psql
CALL load_readings();
CREATE TABLE twins.devices AS SELECT 'd1' AS device;
ANALYZE devices;

-- A prepared conflict target is checked again when a partition's key changes, at any depth.
CREATE TABLE p (time timestamptz NOT NULL, device text, site int) PARTITION BY RANGE (time);
CREATE TABLE p1 PARTITION OF p DEFAULT PARTITION BY LIST (device);
CREATE FOREIGN TABLE p1a PARTITION OF p1 FOR VALUES IN ('a') SERVER edge OPTIONS (series_columns 'device', duplicates 'error');
SET plan_cache_mode = force_generic_plan;
PREPARE upsert(int) AS INSERT INTO p VALUES ('2025-01-01', 'a', $1) ON CONFLICT (device, time) DO UPDATE SET site = excluded.site;
EXECUTE upsert(1);
BEGIN;
ALTER FOREIGN TABLE p1a OPTIONS (SET series_columns 'device, site');
EXECUTE upsert(2);
ROLLBACK;
EXECUTE upsert(3);
BEGIN;
CREATE FOREIGN TABLE p1b PARTITION OF p1 FOR VALUES IN ('b') SERVER edge;
EXECUTE upsert(4);
ROLLBACK;
TABLE p;

-- TABLESAMPLE is refused for our partitions and children, unless they are pruned.
CREATE TABLE p0 PARTITION OF p FOR VALUES FROM (MINVALUE) TO ('2000-01-01');
SELECT count(*) FROM p TABLESAMPLE BERNOULLI (1);
SELECT count(*) FROM p TABLESAMPLE BERNOULLI (1) WHERE time < '1999-01-01';
CREATE TABLE parent (time timestamptz NOT NULL);
CREATE FOREIGN TABLE child () INHERITS (parent) SERVER edge;
SELECT * FROM parent TABLESAMPLE SYSTEM (1);

-- Planning locks no heap partition that it prunes.
CREATE TABLE shops (year int, shop int) PARTITION BY LIST (year);
CREATE TABLE shops_24 PARTITION OF shops FOR VALUES IN (2024) PARTITION BY LIST (shop);
CREATE TABLE shops_25 PARTITION OF shops FOR VALUES IN (2025);
BEGIN;
SELECT count(*) FROM shops WHERE year = 2025;
SELECT relation::regclass::text FROM pg_locks WHERE pid = pg_backend_pid() AND relation::regclass::text ~ 'shops' ORDER BY 1;
COMMIT;

-- A cached plan outlasts a change in the meaning of a zone's abbreviation.
PREPARE ours AS SELECT count(*) FROM ours.r WHERE time AT TIME ZONE 'KST' > '2024-11-03 12:00';
EXECUTE ours;
SET timezone = 'Asia/Seoul';
EXECUTE ours;
SET timezone = 'UTC';
SELECT same(format($$SELECT count(*) FROM r WHERE time AT TIME ZONE %L > '2024-11-03 06:00'$$, zone))
FROM unnest('{KST, UTC, Asia/Seoul}'::text[]) AS zone;

-- A branch that no row takes does not fail, even if it has no columns.
CREATE TABLE twins.zero AS SELECT 0 AS zero;
SELECT same(format('SELECT (SELECT max(%s) FROM r) FROM zero', e))
FROM unnest(ARRAY['CASE WHEN rpm > 5000 THEN 1 / zero ELSE 1 END', 'CASE WHEN rpm > 500 THEN 1 / zero END', 'coalesce(rpm + 0, 1 / zero)',
                  'CASE WHEN rpm > 5000 THEN (SELECT 1 / zero FROM zero) END', 'CASE WHEN zero > 0 THEN (SELECT 1 / zero FROM zero) ELSE rpm END',
                  $$CASE WHEN rpm > 5 THEN 1 WHEN time > now() - interval '1 h' THEN 2 END$$]) AS e;

-- Sums of reals are PostgreSQL's, and so is the overflow of a mean.
CALL twins('f', '(time timestamptz NOT NULL, device text, tenth real, huge float8, even float8)');
SELECT same($$INSERT INTO f SELECT time, 'd1', 0.1, 1e200 * (row_number() OVER (ORDER BY time) % 2 * 2 - 1), 2 ^ 600 FROM r$$);
ANALYZE f;
SELECT same(format('SELECT %s FROM f %s', e, j))
FROM unnest(ARRAY['sum(tenth)', 'avg(huge)', 'avg(huge + even)', 'avg(even)', 'avg(-0.0::float8 * even)', 'sum(abs(sign(huge)) * even)']) AS e,
     unnest(ARRAY['', 'JOIN devices USING (device)']) AS j;

-- The planner puts in no function that the user may not run, and skips the check of none.
CREATE ROLE regress_planner;
GRANT SELECT ON ours.r, heap.r, devices TO regress_planner;
BEGIN;
REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA ced FROM PUBLIC;
PREPARE spread AS SELECT round(stddev(rpm), 3) FROM r JOIN devices USING (device);
SELECT pushed('EXECUTE spread');
SET LOCAL ROLE regress_planner;
EXECUTE spread;
SELECT same(format('SELECT %s FROM r JOIN devices USING (device)', e))
FROM unnest(ARRAY['avg(temp)', 'round(stddev(temp))', 'percentile_disc(0.5) WITHIN GROUP (ORDER BY rpm)']) AS e;
SELECT same($$SELECT ced.last(temp, time) FROM r$$);
SELECT same($$SELECT count(*) FROM r GROUP BY ced.time_bucket('1 h', time)$$);
ROLLBACK;
DROP OWNED BY regress_planner;
DROP ROLE regress_planner;

-- Each pass shows in the plan of its query, until it is turned off.  No answer depends on any of them.
INSERT INTO devices VALUES ('d0'), ('d2'), ('d9');
ANALYZE devices;
CREATE TABLE twins.passes (pass text, sign text, query text);
INSERT INTO passes VALUES
    ('limit_pushdown', 'Pushed Limit', $$SELECT time, rpm FROM r ORDER BY time DESC LIMIT 3$$),
    ('sieve', 'Sieved By', $$SELECT rpm FROM r WHERE device ~* '^D1' AND rpm < 20$$),
    ('ordered_scan', 'Pushed Order', $$SELECT time, sum(rpm) OVER (ORDER BY time) FROM r WHERE rpm < 200$$),
    ('lookup', 'Pushed Filter', $$SELECT rpm FROM moments JOIN r ON time = at$$),
    ('join_pushdown', 'Collapsed By', $$SELECT device, count(*), max(rpm) FROM r JOIN devices USING (device) GROUP BY 1$$),
    ('aggregate_pushdown', 'Pushed Groups', $$SELECT device, sum(rpm) FROM r GROUP BY 1$$),
    ('window_pushdown', '"Window"', $$SELECT time, lag(rpm) OVER (PARTITION BY device ORDER BY time) FROM r WHERE rpm < 200$$),
    ('vectorize', 'Vectorized', $$SELECT device, string_agg(rpm::text, '' ORDER BY time) FROM r GROUP BY 1$$);
CREATE TABLE twins.moments AS SELECT timestamptz '2024-11-03 01:00Z' AS at;
ANALYZE moments;
CREATE FUNCTION twins.shows(query text, sign text, turned_off text[], OUT shown boolean, OUT rows text[])
LANGUAGE plpgsql AS $$
DECLARE
    plan text;
BEGIN
    PERFORM set_config('ced.enable_' || pass, (pass <> ALL (turned_off))::text, true) FROM passes;
    EXECUTE 'EXPLAIN (COSTS OFF, FORMAT YAML) ' || query INTO plan;
    shown := plan ~ sign;
    rows := (outcome(query, 'ours')).rows;
END
$$;
SELECT pass, cardinality(heap.rows), usual.shown, off.shown, heap.rows = ALL (VALUES (usual.rows), (off.rows), (alone.rows), (bare.rows))
FROM passes AS p, outcome(query, 'heap') AS heap, shows(query, sign, '{}') AS usual, shows(query, sign, ARRAY[pass]) AS off,
     shows(query, sign, ARRAY(SELECT pass FROM passes WHERE pass <> p.pass)) AS alone,
     shows(query, sign, ARRAY(SELECT pass FROM passes)) AS bare;
SELECT name FROM pg_settings WHERE name LIKE 'ced.enable%' EXCEPT SELECT 'ced.enable_' || pass FROM passes;

-- Statements that are planned, and fail, while another is being planned
CREATE FUNCTION twins.folded(divisor integer) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS $$
DECLARE
    result bigint;
BEGIN
    EXECUTE format('SELECT sum(rpm * n) / 1000000 FROM r, (SELECT 1 / %s AS n OFFSET 0) AS later', divisor) INTO result;
    RETURN result;
EXCEPTION WHEN division_by_zero THEN
    RETURN 7;
END
$$;
SELECT same($$SELECT device, sum(rpm) + folded(1), n FROM r JOIN devices USING (device),
    (SELECT count(*) + folded(0) AS n FROM r JOIN devices USING (device) WHERE rpm < folded(1)) AS q GROUP BY 1, 3$$);

-- Aggregates in sort keys, outer joins that may change places, and an ordinary table that is sized before ours
SET ced.enable_vectorize = off;
SELECT same($$SELECT device, count(*), rank() OVER (ORDER BY avg(rpm), device) FROM r JOIN devices USING (device)
    GROUP BY 1 ORDER BY sum(rpm) + rank() OVER (ORDER BY count(*)) DESC, count(DISTINCT rpm), 1 LIMIT 2$$);
RESET ced.enable_vectorize;
SELECT same($$SELECT DISTINCT count(*), variance(rpm), var_samp(rpm) FROM r JOIN devices USING (device) GROUP BY device ORDER BY 3, 2$$);
SELECT same($$SELECT a.device, count(*), sum(rpm) FROM devices AS a
    LEFT JOIN (devices AS b LEFT JOIN r ON r.device = b.device) ON a.device < b.device GROUP BY 1$$);
SELECT same($$SELECT a.device, count(*), sum(rpm) FROM devices AS a
    LEFT JOIN devices AS b ON a.device < b.device LEFT JOIN r ON r.device = b.device GROUP BY 1$$);
CREATE TABLE ours.mixed (LIKE heap.r) PARTITION BY RANGE (rpm);
CREATE TABLE ours.mixed_low PARTITION OF ours.mixed FOR VALUES FROM (0) TO (10) PARTITION BY RANGE (rpm);
CREATE TABLE ours.mixed_heap PARTITION OF ours.mixed_low DEFAULT;
CREATE FOREIGN TABLE ours.mixed_ours PARTITION OF ours.mixed FOR VALUES FROM (10) TO (990) SERVER edge OPTIONS (series_columns 'device');
CREATE TABLE ours.mixed_high PARTITION OF ours.mixed DEFAULT;
CREATE TABLE heap.mixed AS TABLE heap.r;
INSERT INTO ours.mixed TABLE heap.r;
ANALYZE ours.mixed;
SELECT same($$SELECT device, count(*), avg(rpm) FROM devices LEFT JOIN mixed USING (device) GROUP BY 1 ORDER BY sum(rpm), 1 LIMIT 3$$);

-- Collapsing below inheritance: a parent of either kind, and children with other columns in another order
CREATE TABLE ours.elder (LIKE heap.r);
CREATE FOREIGN TABLE ours.middle (extra integer, rpm integer, temp float8, device text, time timestamptz NOT NULL)
    SERVER edge OPTIONS (series_columns 'device');
ALTER TABLE ours.middle INHERIT ours.elder;
CREATE TABLE ours.younger (more text) INHERITS (ours.middle);
INSERT INTO ours.elder SELECT * FROM heap.r WHERE rpm < 10;
INSERT INTO ours.middle (time, device, temp, rpm) SELECT * FROM heap.r WHERE rpm BETWEEN 10 AND 989;
INSERT INTO ours.younger (time, device, temp, rpm) SELECT * FROM heap.r WHERE rpm > 989;
CREATE VIEW heap.elder AS TABLE heap.r;
CREATE VIEW heap.middle AS SELECT * FROM heap.r WHERE rpm >= 10;
ANALYZE ours.elder, ours.middle, ours.younger;
SELECT same($$SELECT device, count(*), avg(rpm), max(temp) FROM devices LEFT JOIN elder USING (device) GROUP BY 1$$);
SELECT same($$SELECT device, count(*), avg(rpm), max(temp) FROM devices FULL JOIN middle USING (device) GROUP BY 1$$);

-- A field of the local time has few values, so its groups are made in the scan.
SELECT same(format($$SELECT %s, device, sum(rpm) FROM r GROUP BY 1, 2$$, key))
FROM unnest(ARRAY[$$(time AT TIME ZONE 'Europe/Vienna')::date$$, $$extract(hour FROM time AT TIME ZONE 'Europe/Vienna')$$,
                  $$date_trunc('day', time AT TIME ZONE 'Europe/Vienna') + interval '6 h'$$]) AS key;
