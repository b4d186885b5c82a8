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
SELECT run($$SELECT alarm, q.* FROM devices AS d, LATERAL (SELECT max(step) FROM (SELECT rpm - lag(rpm) OVER (ORDER BY time) AS step FROM r WHERE temp > alarm) AS q) AS q$$);

-- Subqueries in an expression run for the rows that reach them.  A volatile one runs for each.
SELECT run($$SELECT sum(rpm + (SELECT alarm FROM devices AS d WHERE d.device = r.device)) FROM r$$);
SELECT run($$SELECT count(*) FROM r WHERE rpm = 3 OR device NOT IN (SELECT device FROM devices WHERE alarm > 20)$$);
SELECT same(format('SELECT sum(CASE WHEN %s THEN (SELECT 10 / (alarm - 10) FROM devices AS d WHERE d.device = r.device) END) FROM r', c))
FROM unnest(ARRAY['rpm > 0', $$device <> 'd1'$$]) AS c;
CREATE SEQUENCE twins.calls;
SELECT count(DISTINCT (SELECT nextval('calls') WHERE device <> '')) FROM r;

-- A WITH query that is read twice is scanned twice, but a reader's condition meets only its rows.
CREATE FUNCTION twins.shared(query text) RETURNS text LANGUAGE sql
    RETURN concat(same(query), '; readers of stored rows: ', jsonb_array_length(fields(query, 'CTE Name')));
SELECT shared(format($$WITH c AS %s SELECT (SELECT sum(1000 / rpm) FROM c WHERE 1000 / rpm > 5), (SELECT max(rpm) FROM c)$$, c))
FROM unnest(ARRAY['(SELECT * FROM r WHERE sign(rpm::numeric) > 0)', '(SELECT * FROM r JOIN devices USING (device) WHERE rpm > alarm)',
                  'MATERIALIZED (SELECT * FROM r WHERE rpm > 0)', '(SELECT * FROM r WHERE rpm > random() * 0)',
                  '(SELECT * FROM r ORDER BY rpm DESC, time LIMIT 2000)']) AS c;
SELECT shared($$SELECT alarm, (WITH c AS (SELECT rpm FROM r WHERE temp > alarm)
                               SELECT max(rpm) + (WITH c AS (SELECT min(rpm) AS rpm FROM c) SELECT sum(rpm) FROM c) FROM c) FROM devices$$);

-- Letters change their case as in PostgreSQL, also beyond ASCII.
CALL twins('notes', '(time integer NOT NULL, note text)', $$time_column 'time'$$);
SELECT same($$INSERT INTO notes SELECT i, (ARRAY['Pump @[`{ Zz', 'ÜBER Öl', 'İi_%\', '', NULL])[i % 5 + 1] || i % 700 FROM generate_series(1, 5000) AS i$$);
ANALYZE notes;
SET ced.enable_sieve = off;
SELECT run(format('SELECT %s, count(*) FROM notes GROUP BY 1', e))
FROM unnest(ARRAY['lower(note)', 'upper(note)', 'upper(note COLLATE "C")', $$note ILIKE 'pUMP%z_'$$, $$note NOT ILIKE '_ber%'$$, $$note ILIKE '%\%\\1%'$$]) AS e;
SELECT same($$SELECT note ILIKE 'p\', count(*) FROM notes GROUP BY 1$$);
RESET ced.enable_sieve;

-- Regressions in the scan and above it, also of no rows, one row, and values that are constant or not finite
SELECT same(format($$SELECT device, regr_count(%1$s), regr_avgx(%1$s)::real, regr_avgy(%1$s)::real, regr_sxx(%1$s)::real, regr_sxy(%1$s)::real,
                            regr_syy(%1$s)::real, regr_slope(%1$s)::real, regr_intercept(%1$s)::real, regr_r2(%1$s)::real, corr(%1$s)::real,
                            covar_pop(%1$s)::real, covar_samp(%1$s)::real FROM %2$s GROUP BY 1$$, pair, source))
FROM unnest(ARRAY['temp, rpm', 'temp, 2.5::float8', 'temp, CASE WHEN rpm < 0 THEN 1 END', $$temp, CASE WHEN time < '2024-11-03 00:00:05Z' THEN rpm END$$,
                  $$CASE WHEN rpm = 7 THEN 'Infinity' ELSE temp END, rpm$$, $$rpm, CASE WHEN rpm = 7 THEN 'NaN' ELSE temp END$$, 'temp * 1e200, rpm']) AS pair,
     unnest(ARRAY['r', 'r JOIN devices USING (device)']) AS source ORDER BY source;

-- In parallel workers
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
ALTER TABLE devices SET (parallel_workers = 0);
CREATE TABLE twins.shared AS SELECT line, count(*), avg(ln(temp + alarm))::numeric(9, 6) FROM r JOIN devices USING (device) GROUP BY 1;
TABLE shared EXCEPT SELECT line, count(*), avg(ln(temp + alarm))::numeric(9, 6) FROM heap.r JOIN devices USING (device) GROUP BY 1;
EXPLAIN (COSTS OFF) SELECT line, count(*), avg(ln(temp + alarm)) FROM r JOIN devices USING (device) GROUP BY 1;
