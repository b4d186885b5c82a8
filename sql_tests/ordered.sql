-- Queries for the newest or oldest rows read only what they need.
\i sql_tests/twins.psql
CALL load_readings();

EXPLAIN (COSTS OFF) SELECT * FROM r ORDER BY time DESC LIMIT 3;
SELECT same($$SELECT * FROM r ORDER BY time DESC LIMIT 3$$);
SELECT chunks($$SELECT * FROM r ORDER BY time DESC LIMIT 3$$);
SELECT same($$SELECT * FROM r WHERE device = 'd2' ORDER BY time LIMIT 5 OFFSET 2$$);
SELECT chunks($$SELECT * FROM r WHERE device = 'd2' ORDER BY time LIMIT 5 OFFSET 2$$);
SELECT same($$SELECT DISTINCT ON (device) * FROM r ORDER BY device, time DESC$$);
SELECT chunks($$SELECT DISTINCT ON (device) * FROM r ORDER BY device, time DESC$$);
SELECT same($$SELECT * FROM r ORDER BY time LIMIT ALL OFFSET 30000$$);
SELECT same($$SELECT * FROM r ORDER BY time LIMIT -1$$);

-- The highest or lowest values.  NULLs come first in a descending order.
EXPLAIN (COSTS OFF) SELECT * FROM r ORDER BY temp * 2 DESC NULLS LAST, time LIMIT 3;
SELECT same($$SELECT * FROM r ORDER BY temp * 2 DESC NULLS LAST, time LIMIT 3$$);
SELECT same($$SELECT temp FROM r ORDER BY temp DESC LIMIT 3 OFFSET 75$$);
SELECT chunks($$SELECT temp FROM r ORDER BY temp DESC LIMIT 1$$);
SELECT same($$SELECT * FROM r ORDER BY (temp - 50) * 0, time DESC LIMIT 100$$);
SELECT same($$SELECT * FROM r ORDER BY 1 / rpm LIMIT 1$$);

-- The newest windows
\set windows 'SELECT date_trunc(''minute'', time), max(temp) FROM r GROUP BY 1 ORDER BY 1 DESC LIMIT 5'
EXPLAIN (COSTS OFF) :windows;
SELECT same(:'windows');
SELECT chunks(:'windows');

-- More groups in a slice than fit into memory
\set seconds 'SELECT row_number() OVER (), * FROM (SELECT date_trunc(''second'', time), sum(rpm) FROM r GROUP BY 1 ORDER BY 1 DESC LIMIT 9000) AS q'
SET work_mem = '64kB';
SELECT same(:'seconds'), fields(:'seconds', 'Pushed Order');
RESET work_mem;

-- Late and duplicate times, in segments that overlap the others; and deleted newest rows
SELECT same($$INSERT INTO r SELECT time, device, -1, rpm FROM r WHERE rpm < 400$$);
SELECT same($$INSERT INTO r VALUES ('2020-01-01', 'old', 1, 1), ('2024-11-03 08:31:55Z', NULL, 2, 2)$$);
SELECT same($$DELETE FROM r WHERE time > '2024-11-03 08:31:57Z'$$);
SELECT same($$SELECT * FROM r WHERE time = '2024-11-03 00:00:01Z'$$);
SELECT same($$SELECT * FROM r ORDER BY time DESC, temp LIMIT 10$$);
SELECT same($$SELECT * FROM r ORDER BY time FETCH FIRST 2 ROWS WITH TIES$$);
SELECT same($$SELECT DISTINCT ON (device) * FROM r ORDER BY device, time DESC, temp$$);
SELECT same($$SELECT DISTINCT ON (device) * FROM r WHERE temp > 99 ORDER BY device DESC, time$$);
SELECT same($$SELECT DISTINCT device FROM r$$);

-- No row may be left out if something above the scan still drops or counts rows.
SELECT same($$SELECT * FROM r WHERE device ~ 'old' ORDER BY time DESC LIMIT 1$$);
SELECT same($$SELECT time, count(*) OVER () FROM r ORDER BY time DESC LIMIT 1$$);
SELECT same($$SELECT DISTINCT time FROM r ORDER BY time LIMIT 4$$);
SELECT same($$SELECT time, generate_series(998, rpm) FROM r ORDER BY time LIMIT 3$$);
SELECT same($$SELECT time FROM r JOIN (VALUES ('old'), ('older')) AS v (device) USING (device) ORDER BY time DESC LIMIT 1$$);
SELECT same($$SELECT time FROM (SELECT time FROM r UNION ALL SELECT time + '1 year' FROM r) AS u ORDER BY time DESC LIMIT 3$$);

-- As-of look-ups and joins
SELECT same($$CREATE TABLE events AS
    SELECT timestamptz '2024-11-03 00:00Z' + n * interval '47 min' AS at, 'd' || n % 6 AS device FROM generate_series(-1, 8) AS n$$);
ANALYZE r, events;
\set as_of 'SELECT at, temp FROM events AS e LEFT JOIN LATERAL (SELECT temp FROM r WHERE device = e.device AND time <= e.at ORDER BY time DESC, temp LIMIT 1) AS r ON true'
SELECT same(:'as_of');
SELECT chunks(:'as_of');
SELECT chunks($$SELECT at, temp FROM events JOIN r ON time = at$$);
SELECT same($$SELECT at, temp FROM events JOIN r ON time = at$$);
SELECT same($$SELECT at, count(r) FROM events AS e LEFT JOIN r ON r.device = e.device AND time BETWEEN at AND at + '1 min' GROUP BY 1$$);

-- Segments keep the order and chunks that they were written with.
ALTER FOREIGN TABLE r OPTIONS (SET series_columns 'rpm', SET chunk_rows '2048');
SELECT same($$INSERT INTO r SELECT time + '1 day', device, temp, rpm FROM r WHERE device = 'd1'$$);
SELECT same($$SELECT DISTINCT ON (device) * FROM r ORDER BY device, time DESC, temp$$);
SELECT same($$SELECT DISTINCT ON (rpm) * FROM r ORDER BY rpm, time DESC, temp$$);

-- Stray times stretch a segment over decades, and must not spoil the estimate for an hour of it.
CREATE FUNCTION estimate(query text) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    plan json;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    RETURN plan -> 0 -> 'Plan' ->> 'Plan Rows';
END
$$;
CREATE FOREIGN TABLE stray (time timestamptz NOT NULL, device integer) SERVER edge;
CREATE PROCEDURE add_day(day timestamptz) LANGUAGE sql AS $$
    INSERT INTO stray SELECT CASE i WHEN 7 THEN 'epoch' WHEN 8 THEN '2106-02-07' ELSE day + i * interval '10 s' END, i % 9
    FROM generate_series(0, 8639) AS i $$;
CALL add_day('2025-01-01');
SELECT estimate($$SELECT * FROM stray WHERE time BETWEEN '2025-01-01 12:00' AND '2025-01-01 13:00'$$) > 36 AS without_statistics;
ANALYZE stray;
CALL add_day('2025-01-02');
SELECT day, round(estimate(format($$SELECT * FROM stray WHERE time BETWEEN '%s 12:00' AND '%1$s 13:00'$$, day)), -1)
FROM unnest('{2024-12-01, 2025-01-01, 2025-01-02}'::date[]) AS day;

-- Neighbouring rows, for a few devices that another table chooses
CALL twins('w', '(time bigint NOT NULL, device integer, n integer, note text)', $$time_column 'time', series_columns 'device'$$);
SELECT same($$INSERT INTO w SELECT i / 20, nullif(i % 20, 0), nullif(i % 7, 0), 'n' || i % 3000 FROM generate_series(0, 99999) AS i$$);
CREATE TABLE twins.chosen (device integer PRIMARY KEY);
INSERT INTO chosen VALUES (17), (3), (99);
ANALYZE w, chosen;
\set joined 'SELECT time, lag(n) OVER o, lead(note, 3, device::text) OVER o FROM w JOIN chosen USING (device) WINDOW o AS (PARTITION BY device ORDER BY time)'
SELECT fields(:'joined', 'Node Type');
SELECT same(q), fields(q, 'Custom Plan Provider'), fields(q, 'Output') <> '[]'
FROM unnest(ARRAY[:'joined',
    $$SELECT time, lag(note || n, 2) OVER (PARTITION BY device ORDER BY time), lead(time) OVER (ORDER BY time, device) FROM w ORDER BY 2$$,
    $$SELECT lag(n) OVER (ORDER BY device, time), rank() OVER (ORDER BY time) FROM w$$,
    $$SELECT * FROM (SELECT lag(n) OVER (ORDER BY device, time), row_number() OVER (ORDER BY time, device) AS i FROM w) AS x WHERE i < 9$$,
    $$SELECT device, (SELECT sum(d) FROM (SELECT n - lag(n) OVER (ORDER BY time) AS d FROM w WHERE device = c.device) AS x) FROM chosen AS c$$,
    $$SELECT lag(n, n) OVER (ORDER BY time, device) FROM w$$]) AS q;

-- With a device twice, its look-ups would not be in order.
ALTER TABLE chosen DROP CONSTRAINT chosen_pkey;
INSERT INTO chosen VALUES (3);
SELECT same($$SELECT time - lag(time) OVER (PARTITION BY device ORDER BY time) FROM w JOIN chosen USING (device)$$);
