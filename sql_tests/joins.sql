-- Scans collapse their rows below joins, and below groupings that they cannot do themselves.
\i sql_tests/twins.psql
CALL load_readings();
CREATE TABLE twins.devices (device text, line text, hi float8, factor integer);
INSERT INTO devices VALUES ('d0', 'A', 90, 1), ('d1', 'A', 50, 2), ('d1', 'B', NULL, 3), ('d9', 'C', 1, 4), (NULL, 'D', 1, 5);
CREATE TABLE twins.shifts AS
SELECT i AS shift, t AS starts, t + interval '3 h' AS ends
FROM generate_series(0, 3) AS i, LATERAL (SELECT timestamptz '2024-11-03 00:00Z' + i * interval '3 h') AS x (t);
ANALYZE devices, shifts;

-- Otherwise the planner leaves groups of few rows to the operators above the scan.
SET ced.enable_vectorize = off;

-- Duplicate, NULL and unmatched keys, on either side of each kind of join
SELECT same($$SELECT line, count(*), count(temp), sum(rpm), avg(rpm), avg(temp), min(time) FROM r JOIN devices USING (device) GROUP BY 1$$);
SELECT same($$SELECT line, count(*), count(rpm), sum(coalesce(rpm, 7)), max(temp) FROM devices LEFT JOIN r USING (device) GROUP BY 1$$);
SELECT same($$SELECT line, count(*), sum(factor), sum(rpm * factor) FROM r FULL JOIN devices USING (device) GROUP BY ROLLUP (1)$$);
SELECT same($$SELECT date_trunc('hour', time), ced.first(temp, time), ced.last(device, time) FROM r WHERE device IN (SELECT device FROM devices) GROUP BY 1$$);
SELECT same($$SELECT count(*), sum(rpm) FILTER (WHERE temp > 5) FROM r WHERE NOT EXISTS (SELECT FROM devices AS d WHERE d.device = r.device)$$);
SELECT same($$SELECT line, count(*) FROM r, devices WHERE rpm % 2 = 5 GROUP BY 1$$);
SELECT same($$SELECT line, rank() OVER (ORDER BY sum(rpm)) FROM r JOIN devices USING (device) GROUP BY 1 HAVING count(*) > 1$$);

-- The other side's columns in conditions and in aggregates
SELECT same($$SELECT line, count(*) FROM r JOIN devices USING (device) WHERE temp > hi GROUP BY 1$$);
SELECT same($$SELECT shift, device, sum(rpm) FROM r JOIN shifts ON time >= starts AND time < ends GROUP BY 1, 2$$);
SELECT same($$SELECT line, count(*) FILTER (WHERE temp > hi), sum(temp * factor) FROM r JOIN devices USING (device) GROUP BY 1$$);

-- Without a join
SELECT same($$SELECT upper(device), count(*), count(DISTINCT rpm), max(device) FROM r WHERE device ~* '^D[12]' GROUP BY 1$$);
SELECT same($$SELECT DISTINCT device, temp > 50 FROM r$$);
SELECT same($$SELECT variance(rpm), stddev(rpm), var_pop(rpm::bigint), stddev_pop(rpm / 7) FROM r$$);
SELECT fields($$SELECT device, variance(rpm) FROM r GROUP BY 1$$, 'Collapsed By');
SELECT same($$SELECT device, variance(rpm * 4000000000), variance(rpm * 1.5) FROM r GROUP BY 1$$);
SELECT fields($$SELECT device, variance(rpm * 4000000000) FROM r GROUP BY 1$$, 'Not Collapsed');
SELECT same($$SELECT line, round(stddev(temp)::numeric, 6), stddev(rpm * 0) FROM devices LEFT JOIN r USING (device) GROUP BY 1$$);
SELECT same($$SELECT device, percentile_cont(0.37) WITHIN GROUP (ORDER BY rpm), percentile_disc(ARRAY[1, NULL, 0, 0.5]) WITHIN GROUP (ORDER BY rpm DESC),
    percentile_cont('{{0.9, 0.1}, {0, 1}}'::float8[]) WITHIN GROUP (ORDER BY rpm) FILTER (WHERE temp > 99.5), percentile_disc(0.5) WITHIN GROUP (ORDER BY device) FROM r GROUP BY 1$$);
SELECT same($$SELECT percentile_cont(0.37) WITHIN GROUP (ORDER BY temp) FROM r$$);
SELECT same($$SELECT percentile_cont(1.5) WITHIN GROUP (ORDER BY temp) FROM r$$);
SELECT same($$SELECT generate_series(1, 2), count(*) FROM r GROUP BY 1$$);

-- An error counts only if the join keeps its row.  Some rows of d2 have 62 rpm, and some of d1 have 31.
SET enable_nestloop = off;
SELECT same($$SELECT sum(1000 / (rpm - 62)) FROM r JOIN devices USING (device)$$);
SELECT same($$SELECT sum(1000 / (rpm - 31)) FROM r JOIN devices USING (device)$$);
SELECT fields($$SELECT sum(1000 / (rpm - 62)) FROM r JOIN devices USING (device)$$, 'Not Collapsed');
RESET enable_nestloop;
RESET ced.enable_vectorize;

-- What needs every row
SELECT same($$SELECT line, cardinality(array_agg(rpm)) FROM r JOIN devices USING (device) GROUP BY 1$$);
SELECT same($$SELECT line, count(*) FROM r JOIN devices USING (device) WHERE random() < 2 GROUP BY 1$$);
SET ced.enable_join_pushdown = off;
SELECT same($$SELECT line, count(*) FROM r JOIN devices USING (device) GROUP BY 1$$);
RESET ced.enable_join_pushdown;

SELECT fields($$SELECT md5(device), bit_or(rpm) FROM r WHERE sin(temp) > 0 AND device ~ 'd' GROUP BY 1$$, 'Not Pushed');

-- A condition on the few values of a column becomes a list of them, unless it fails for one.
SELECT same(q), fields(q, 'Sieved By'), chunks(q)
FROM unnest(ARRAY[$$SELECT * FROM r WHERE device ILIKE 'D1%' AND rpm < 500$$, $$SELECT * FROM r WHERE device > 'd9'$$,
                  $$SELECT * FROM r WHERE coalesce(upper(device), 'D3') ~ '3' ORDER BY device, time$$]) AS q;
SELECT same($$SELECT * FROM r WHERE 1 / (right(device, 1)::int - 2) > 0$$);

-- Members of jsonb values, and other values that have none
CALL twins('j', '(time timestamptz NOT NULL, device text, data jsonb)');
SELECT same($$INSERT INTO j SELECT time, device, CASE rpm % 7 WHEN 0 THEN NULL WHEN 1 THEN '[1]' WHEN 2 THEN '{"a": null}'
              ELSE jsonb_build_object('a', rpm % 3, 'b"', ARRAY[rpm % 2], 'c', time) END FROM r$$);
ANALYZE j;
SELECT same($$SELECT line, data ->> 'a', data -> 'a', data -> 'b"' ->> 0, count(*) FROM j JOIN devices USING (device) GROUP BY 1, 2, 3, 4$$);
