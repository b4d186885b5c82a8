-- ced.increase, ced.time_weighted_avg and ced.duration, and ced.time_bucket in a scan
\i sql_tests/twins.psql
CALL load_readings();

-- A reset, a gap, a tie, a single reading, and none
SELECT g, ced.increase(v, t), ced.time_weighted_avg(v, t), ced.duration(v > 4, t), ced.duration(v > 4, to_timestamp(t))
FROM (VALUES (1, 10, 2), (1, 0, 5), (1, 4, 8), (1, 5, NULL), (1, 20, 3), (1, NULL, 9),
             (2, 1, 7), (2, 1, 3), (2, 3, 7), (3, 1, 6), (4, 1, NULL)) AS q (g, t, v) GROUP BY 1 ORDER BY 1;
SELECT t, ced.increase(v, t) OVER (ORDER BY t DESC) FROM (VALUES (1, 1), (2, 4), (3, 2)) AS q (t, v);
SELECT ced.duration(true, t) FROM unnest('{2025-01-01, infinity}'::timestamptz[]) AS t;

-- The window-function forms
SELECT count(*), bool_and((a.growth, a.mean, a.busy) = (b.growth, b.mean, b.busy))
FROM (SELECT device, ced.increase(temp, time) AS growth, ced.time_weighted_avg(temp, time) AS mean,
             ced.duration(temp > 50, time) AS busy FROM r GROUP BY 1) AS a
JOIN (SELECT device, sum(CASE WHEN next >= temp THEN next - temp ELSE next END) AS growth,
             sum(temp * date_part('epoch', span)) / date_part('epoch', sum(span)) AS mean,
             sum(span) FILTER (WHERE temp > 50) AS busy
      FROM (SELECT *, lead(temp) OVER w AS next, lead(time) OVER w - time AS span FROM heap.r WHERE temp IS NOT NULL
            WINDOW w AS (PARTITION BY device ORDER BY time)) AS q GROUP BY 1) AS b USING (device);

\set trends 'ced.increase(rpm, time) AS a, ced.time_weighted_avg(temp, time) AS b, ced.duration(temp > 50, time) AS c, count(*)'
\set by_device 'SELECT device, ' :trends ' FROM r GROUP BY 1'
\set by_window 'SELECT ced.time_bucket(''10 min'', time), device, ' :trends ' FROM r GROUP BY 1, 2 ORDER BY 1'
\set mixed 'SELECT ' :trends ' FROM r'
SELECT same(:'by_device'), fields(:'by_device', 'Reasons');
SELECT same(:'by_window'), fields(:'by_window', 'Reasons');
SELECT same(:'mixed'), fields(:'mixed', 'Reasons');
SELECT same($$SELECT ced.increase(rpm, time) FILTER (WHERE temp < 20), ced.increase(temp, time) FROM r WHERE device = 'd1'$$);
SELECT same($$SELECT ced.increase(rpm, time) FROM r WHERE rpm % 2 > 1$$);
SELECT same($$SELECT rpm % 7, ced.increase(temp, time) FROM r GROUP BY 1$$);
SELECT same($$SELECT ced.increase(temp, rpm) FROM r$$);
SELECT same($$SELECT d, (SELECT ced.increase(rpm, time) FROM r WHERE device = d) FROM unnest('{d1, d2, x}'::text[]) AS d$$);

-- Late rows, equal times, a series without a name, deletions, and values that are no numbers
SELECT same($$INSERT INTO r SELECT time + interval '0.5 s' * (rpm % 2), nullif(device, 'd0'), temp + 1, rpm / 2
    FROM r WHERE rpm % 50 < 2$$);
SELECT same($$INSERT INTO r SELECT time - interval '0.25 s', NULL, 1, 1 FROM r WHERE rpm = 17$$);
SELECT same($$DELETE FROM r WHERE rpm BETWEEN 300 AND 400$$);
SELECT same($$UPDATE r SET temp = CASE device WHEN 'd2' THEN 'NaN'::float8 ELSE 'Infinity' END WHERE rpm IN (2, 3)$$);
SELECT same(:'by_device'), fields(:'by_device', 'Reasons');
SELECT same(:'by_window');
SET work_mem = 64;
SELECT same(:'by_device'), same(:'by_window'), same(:'mixed');
RESET work_mem;

-- Series that alternate, from many loads, with times that are bunched, equal, or far from the others
CALL twins('u', '(time timestamptz, device text, v int)');
SELECT same(format($$INSERT INTO u SELECT CASE WHEN i < 50 THEN 'epoch' WHEN i < 999 THEN to_timestamp(1e9 + i / 1000.0)
    ELSE to_timestamp(1e9 + i) END, nullif('d' || (i + i / 5000) %% 5, 'd0'), nullif(i * 31 %% 97, 0)
    FROM generate_series(%s, 20000, 3) AS i$$, load)) FROM generate_series(0, 2) AS load;
SELECT same($$SELECT device, ced.increase(v, time), ced.duration(v > 9, time) FROM u GROUP BY 1$$),
       same($$SELECT date_trunc('hour', time), device, ced.increase(v, time) FROM u GROUP BY 1, 2$$);
SELECT device, growth, growth = (SELECT ced.increase(v, time) FROM u WHERE device = q.device)
FROM (SELECT device, sum(CASE WHEN v >= before THEN v - before WHEN v < before THEN v END) AS growth
      FROM (SELECT *, lag(v) OVER (PARTITION BY device ORDER BY time, v) AS before FROM heap.u WHERE v > 0) AS steps
      WHERE device IS NOT NULL GROUP BY 1) AS q ORDER BY 1;

-- With the steps between them, the windows add up to the whole.
SELECT count(*), sum(growth) = (SELECT ced.increase(rpm, time) FROM r WHERE device = 'd1')
FROM (SELECT growth + CASE WHEN first >= lag(last) OVER w THEN first - lag(last) OVER w
                           WHEN first < lag(last) OVER w THEN first ELSE 0 END AS growth
      FROM (SELECT ced.time_bucket('1 hour', time) AS hour, ced.increase(rpm, time) AS growth,
                   ced.first(rpm, time), ced.last(rpm, time) FROM r WHERE device = 'd1' GROUP BY 1) AS q
      WINDOW w AS (ORDER BY hour)) AS q;

-- Late rows in two loads, before, among and after the others.  Groups are read again in several
-- batches, whose scans can skip the other groups if those are series, and otherwise cannot.
CALL twins('l', '(time timestamptz, tag int, v int)', $$series_columns 'tag'$$);
SELECT same(format($$INSERT INTO l SELECT to_timestamp(i / 10), i %% 10, i * 31 %% 97 FROM generate_series(%s) AS i$$, load))
FROM unnest(ARRAY['0, 149999', '-70, 150100, 77', '-80, 150200, 91']) AS load;
SELECT tag, growth = ours, growth = other
FROM (SELECT tag, sum(CASE WHEN v >= before THEN v - before WHEN v < before THEN v END) AS growth
      FROM (SELECT *, lag(v) OVER (PARTITION BY tag ORDER BY time, v) AS before FROM heap.l) AS steps GROUP BY 1) AS q
JOIN (SELECT tag, ced.increase(v, time) AS ours FROM l GROUP BY 1) AS a USING (tag)
JOIN (SELECT tag + 0 AS tag, ced.increase(v, time) AS other FROM l GROUP BY 1) AS b USING (tag) ORDER BY 1;

-- Integer times
CALL twins('n', '(time bigint, v numeric(8, 2))', $$time_column 'time'$$);
SELECT same($$INSERT INTO n SELECT i * 7919 % 5000 - 2500, i % 100 / 4.0 FROM generate_series(1, 5000) AS i$$);
SELECT same($$SELECT ced.time_bucket(300, time), ced.increase(v, time), ced.duration(v > 3, time) FROM n GROUP BY 1$$);

-- What Grafana sends to TimescaleDB
SET search_path = ours, twins, ced;
EXPLAIN (COSTS OFF) SELECT time_bucket('300.000s', "time") AS "time", last(temp, time) FROM r
WHERE "time" BETWEEN '2024-11-03T01:00:00Z' AND '2024-11-03T03:00:00Z' GROUP BY 1;
SELECT same(format($$SELECT ced.time_bucket(%L, time, %L), count(*) FROM r GROUP BY 1$$, width, zone))
FROM unnest('{45 min, 1 day, 1 month}'::text[]) AS width, unnest('{America/New_York, America/Havana}'::text[]) AS zone;
SELECT same($$SELECT count(*) FROM r WHERE ced.time_bucket('2 hours', time, 'America/New_York') = '2024-11-03 04:00Z'$$);
SELECT same($$SELECT ced.time_bucket('-1 day', time), count(*) FROM r GROUP BY 1$$);
