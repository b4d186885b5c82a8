-- Joins, sorts, groups and windows that run a batch at a time.  t/016_differential.pl tries them at random.
\i sql_tests/twins.psql
CALL load_readings();
CREATE TABLE twins.devices AS SELECT 'd' || i AS device, 'line ' || i % 2 AS line, i * 10 AS alarm FROM generate_series(1, 7) AS i;
ANALYZE devices;
SET ced.enable_join_pushdown = off;
SET max_parallel_workers_per_gather = 0;
CREATE FUNCTION twins.run(query text) RETURNS text LANGUAGE sql
    RETURN concat(same(query), '; ', translate(fields(query, 'Operators')::text, '[]"', ''),
                  '; handed over ' || nullif(translate(fields(query, 'Handed Over')::text, '[]"', ''), ''));

-- Each operator, with room to spare and then without
CREATE TABLE twins.queries (query text);
INSERT INTO queries VALUES
    ($$SELECT line, max(jump) FROM (SELECT line, rpm - lag(rpm) OVER (PARTITION BY device ORDER BY time) AS jump
       FROM r JOIN devices USING (device) WHERE temp > alarm) AS q GROUP BY 1$$),
    ($$SELECT time, avg(temp) OVER (PARTITION BY device ORDER BY time RANGE '1 min' PRECEDING), ntile(7) OVER (ORDER BY rpm, time) FROM r$$),
    ($$SELECT device, percentile_cont(0.9) WITHIN GROUP (ORDER BY temp), count(DISTINCT rpm), md5(string_agg(rpm::text, '' ORDER BY time)) FROM r GROUP BY 1$$),
    ($$SELECT to_char(time, 'HH24:MI:SS'), max(device), count(*) FROM r GROUP BY 1$$),
    ($$SELECT count(*), sum(a.rpm * b.rpm), count(b.time) FROM r AS a LEFT JOIN r AS b ON b.time = a.time + interval '1 min' AND b.temp > a.temp$$),
    ($$SELECT lower(device), sum(rpm) FROM (SELECT device, rpm FROM r WHERE temp < 9 UNION ALL SELECT 'D1', -rpm FROM r) AS q GROUP BY 1$$),
    ($$SELECT time, ln(rpm + 1) FROM r JOIN devices USING (device) ORDER BY 2 DESC, 1 LIMIT 5000$$);
SET work_mem = '16MB';
SELECT run(query) FROM queries;
SET work_mem = '64kB';
SELECT run(query) FROM queries;
RESET work_mem;

-- A join reads only the series that its other side has.
SELECT chunks($$SELECT max(rpm + alarm) FROM r JOIN devices USING (device) WHERE alarm = 20$$);

-- An expression fails for the rows that reach it, and for no others.
SELECT same(format('SELECT sum(%s) FROM r JOIN devices USING (device)', e))
FROM unnest(ARRAY['rpm / (alarm - 10)', 'rpm / (alarm - 70)', 'CASE WHEN rpm > 0 THEN sign(ln(rpm)) END', 'sign(ln(rpm))', $$sign(ln(nullif(device, 'd0')::float8))$$]) AS e;
SELECT same($$SELECT 1 / (row_number() OVER (ORDER BY time) - 10) FROM r ORDER BY time LIMIT 5$$);

-- Row security comes first.
CREATE ROLE regress_vectorized;
CREATE TABLE ours.guarded (LIKE heap.r) PARTITION BY RANGE (time);
CREATE FOREIGN TABLE ours.guarded_all PARTITION OF ours.guarded DEFAULT SERVER edge OPTIONS (series_columns 'device');
CREATE TABLE heap.guarded AS TABLE heap.r;
INSERT INTO ours.guarded TABLE heap.r;
ANALYZE ours.guarded;
SELECT same($$ALTER TABLE guarded ENABLE ROW LEVEL SECURITY$$), same($$CREATE POLICY p ON guarded USING (sign(rpm::numeric) > 0)$$);
GRANT SELECT ON ours.guarded, heap.guarded, devices TO regress_vectorized;
SET ROLE regress_vectorized;
SELECT run($$SELECT line, sum(1000 / rpm) FROM guarded JOIN devices USING (device) WHERE ln(rpm) > 1 GROUP BY 1$$);
RESET ROLE;
DROP OWNED BY regress_vectorized;
DROP ROLE regress_vectorized;

-- Cursors go back, and outlive their transaction.
BEGIN;
DECLARE held CURSOR WITH HOLD FOR SELECT line, sum(rpm + alarm) FROM r JOIN devices USING (device) GROUP BY 1 ORDER BY 1;
DECLARE scrolled SCROLL CURSOR FOR SELECT rpm, rank() OVER (ORDER BY rpm) FROM r;
FETCH held;
FETCH LAST scrolled;
FETCH ABSOLUTE 40 scrolled;
COMMIT;
FETCH ALL held;
CLOSE held;

-- Subqueries that run again with other values
SELECT same($$SELECT (SELECT max(step) FROM (SELECT rpm - lag(rpm) OVER (ORDER BY time) AS step FROM r WHERE temp > alarm) AS q) FROM devices$$);
SELECT same($$SELECT alarm, q.* FROM devices AS d, LATERAL (SELECT count(DISTINCT rpm / alarm) FROM r WHERE r.device = d.device) AS q$$);

-- In parallel workers
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
ALTER TABLE devices SET (parallel_workers = 0);
CREATE TABLE twins.shared AS SELECT line, count(*), avg(ln(temp + alarm))::numeric(9, 6) FROM r JOIN devices USING (device) GROUP BY 1;
TABLE shared EXCEPT SELECT line, count(*), avg(ln(temp + alarm))::numeric(9, 6) FROM heap.r JOIN devices USING (device) GROUP BY 1;
EXPLAIN (COSTS OFF) SELECT line, count(*), avg(ln(temp + alarm)) FROM r JOIN devices USING (device) GROUP BY 1;
