-- The aggregation scan: what is pushed down, and its answers in the corners.
\i sql_tests/twins.psql
CALL load_readings();

EXPLAIN (COSTS OFF) SELECT device, max(temp) FROM r WHERE rpm > 5 GROUP BY 1 HAVING count(*) > 10;
SELECT same($$SELECT count(*), count(temp), sum(rpm), avg(rpm), min(temp), max(temp) FROM r$$);
SELECT same($$SELECT device, date_bin('5 min', time, '2000-01-01'), sum(temp), avg(temp) FROM r GROUP BY 1, 2$$);
SELECT same($$SELECT count(*), sum(rpm), max(time) FROM r WHERE rpm % 2 > 1$$);
SELECT same($$SELECT count(*) FROM r WHERE rpm % 2 > 1 GROUP BY device$$);
SELECT same($$SELECT 1 FROM r HAVING min(rpm) = 0$$);

-- Grafana's buckets
SELECT same($$SELECT floor(extract(epoch from time)/300)*300, avg(temp) FROM r
    WHERE time BETWEEN '2024-11-03T01:00:00Z' AND '2024-11-03T03:00:00Z' GROUP BY 1 ORDER BY 1$$);
SELECT same($$SELECT floor(extract(epoch from time)/2.592e+06)*2.592e+06, device, max(rpm) FROM r GROUP BY 1, 2$$);
SELECT same($$SELECT floor(extract(epoch from time)/0.2)*0.2, max(rpm) FROM r WHERE rpm % 100 < 1 GROUP BY 1$$);
SELECT same($$SELECT floor((rpm)/300)*300, count(*) FROM r GROUP BY 1$$);

-- Days and hours on local clocks, which go back at 06:00 UTC in New York and at 05:00 in Havana
SET timezone = 'America/New_York';
SELECT same($$SELECT date_trunc('hour', time), count(*) FROM r GROUP BY 1$$);
SELECT same($$SELECT time::date, date_trunc('day', time), count(*) FROM r GROUP BY 1, 2$$);
SELECT same($$SELECT date_trunc('day', time, 'America/Havana'), count(*) FROM r GROUP BY 1$$);
SELECT same($$SELECT date_trunc('HOURS', time, 'Asia/Kathmandu'), date_trunc('week', time, 'MSK'), count(*) FROM r GROUP BY 1, 2$$);
SET timezone = 'UTC';
SET plan_cache_mode = force_generic_plan;
PREPARE windows(varchar, text) AS SELECT date_trunc($1, time, $2), count(*) FROM r GROUP BY 1;
SELECT same($$EXECUTE windows('minute', 'Europe/Berlin')$$);
SELECT same($$EXECUTE windows(NULL, 'UTC')$$);
SELECT same($$EXECUTE windows('fortnight', 'UTC')$$);
SELECT same($$EXECUTE windows('day', 'Mars/Olympus')$$);
RESET plan_cache_mode;
SELECT same($$SELECT date_bin('1 month', time, '2000-01-01'), count(*) FROM r GROUP BY 1$$);
SELECT same($$SELECT date_bin('0 s', time, '2000-01-01'), count(*) FROM r GROUP BY 1$$);

-- FILTER, arithmetic, spread, first and last, HAVING
SELECT same($$SELECT device, count(*) FILTER (WHERE temp > 90), sum(rpm * 2 + 1) FILTER (WHERE device <> 'd1') FROM r GROUP BY 1$$);
SELECT same($$SELECT max(temp * 1.5 - rpm), sum(1000 / rpm) FILTER (WHERE rpm > 0) FROM r$$);
SELECT same($$SELECT sum(1000 / rpm) FROM r$$);
SELECT same($$SELECT round(stddev(temp)::numeric, 6), round(var_pop(temp)::numeric, 6) FROM r$$);
SELECT same($$SELECT stddev(temp), stddev_pop(temp) FROM r WHERE time = '2024-11-03 00:00:01Z'$$);
SELECT same($$SELECT device, ced.first(temp, time), ced.last(rpm, time) FROM r GROUP BY 1$$);
SELECT same($$SELECT ced.first(temp, time), ced.last(temp, time), ced.last(rpm, time) FROM r$$);
SELECT same($$SELECT (SELECT temp FROM r ORDER BY time DESC LIMIT 1), (SELECT rpm FROM r ORDER BY time DESC LIMIT 1)$$);
SELECT same($$SELECT rpm, max(temp) - min(temp) FROM r GROUP BY rpm HAVING count(*) > 30 AND max(temp) > rpm / 10$$);

-- What the engine lacks, PostgreSQL does on the scan's rows.
SELECT same($$SELECT count(DISTINCT rpm), max(device), ced.last(device, time), variance(rpm) FROM r WHERE rpm < 10$$);
SELECT same($$SELECT device, count(*) FROM r GROUP BY ROLLUP (device)$$);
SELECT same($$SELECT upper(device), count(*) FROM r GROUP BY 1$$);

-- More groups than work_mem holds
SET work_mem = '64kB';
SET ced.enable_vectorize = off;
SET temp_file_limit = 0;
SELECT summary FROM outcome('SELECT max(n) FROM (SELECT count(*) AS n FROM r GROUP BY rpm, temp, device) AS g', 'ours');
RESET temp_file_limit;
SELECT same($$SELECT rpm, temp, device, count(*), max(time) FROM r GROUP BY 1, 2, 3$$);
RESET ced.enable_vectorize;
RESET work_mem;

-- Parallel workers
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
EXPLAIN (COSTS OFF) SELECT device, avg(temp) FROM r WHERE rpm > 5 GROUP BY 1;
SELECT same($$SELECT device, avg(temp), ced.last(rpm, time) FROM r WHERE rpm > 5 GROUP BY 1$$);
SELECT same($$SELECT count(*), max(temp) FROM r WHERE rpm % 2 > 1$$);
SELECT same($$SELECT count(*) FROM r AS a JOIN r AS b USING (time) WHERE a.rpm < 100 AND b.device ~ '1'$$);
RESET parallel_setup_cost;
RESET parallel_tuple_cost;
RESET min_parallel_table_scan_size;

-- Statistics of pages must not count deleted rows.
SELECT same($$DELETE FROM r WHERE rpm = 999 OR temp < 1$$);
SELECT same($$SELECT count(*), sum(rpm), max(rpm), min(temp) FROM r$$);

-- The ends of each type's range
CALL twins('e', '(time timestamp, n bigint, x float8, y real)');
SELECT same($$INSERT INTO e VALUES ('infinity', 9223372036854775807, 1e308, 3e38), ('-infinity', 9223372036854775807, 1e308, 3e38),
    ('4714-11-24 01:00 BC', 1, '-0', 16777216), ('294276-12-31 23:59:59', 2, 'NaN', 1)$$);
SELECT same($$SELECT sum(n), avg(n), max(x), min(x) FROM e$$);
SELECT same($$SELECT sum(x) FROM e WHERE n > 2$$);
SELECT same($$SELECT sum(y) FROM e$$);
SELECT same($$SELECT sum(x), avg(x) FROM e WHERE n = 1$$);
SELECT same($$SELECT date_trunc('day', time), count(*) FROM e GROUP BY 1$$);
SELECT same($$SELECT count(*) FROM e GROUP BY date_trunc('year', time)$$);
SELECT same($$SELECT count(*) FROM e GROUP BY date_bin('1000 days', time, '2000-01-01')$$);
SELECT same($$SELECT floor(extract(epoch from time)/2.592e+06), count(*) FROM e GROUP BY 1$$);

-- Where PostgreSQL's arithmetic is less exact than it could be
SELECT same($$TRUNCATE e$$);
SELECT same($$INSERT INTO e VALUES ('2700-01-01 00:03:19.999999', 1, 1e200, 16777216), ('2700-01-01 00:03:20', 1, 0, 1),
    ('2700-01-01 00:03:20', 1, 0, 1)$$);
SELECT same($$SELECT avg(x) FROM e$$);
SELECT same($$SELECT sum(y) FROM e$$);
SELECT same($$INSERT INTO e (time) SELECT start - micros * interval '1 us'
    FROM unnest('{2400-01-01, 2700-01-01, 10000-01-01, 100000-01-01, 294270-01-01, 0001-01-01, 4000-01-01 BC}'::timestamp[]) AS start,
         generate_series(0, 600) AS micros$$);
SELECT width, same(format('SELECT floor(extract(epoch from time) / %s), count(*) FROM e GROUP BY 1', width))
FROM unnest('{0.001, 1, 2, 20, 60, 200, 200.000000000, 3600, 9600, 86400}'::text[]) AS width;
