-- Pushed-down WHERE clauses, parameters, rescans and skipping.
\i sql_tests/twins.psql
CALL load_readings();

EXPLAIN (COSTS OFF) SELECT time FROM r WHERE rpm < 10 AND device IN ('d1', 'd2') AND device ~ '1';
SELECT same($$SELECT time FROM r WHERE rpm < 10 AND device IN ('d1', 'd2') AND device ~ '1'$$);
SELECT same($$SELECT * FROM r WHERE temp IS NULL OR NOT (rpm BETWEEN 2 AND 997)$$);
SELECT same($$SELECT * FROM r WHERE (temp > 1) IS NOT TRUE AND device LIKE '_3'$$);
SELECT same($$SELECT * FROM r WHERE rpm NOT IN (1, NULL)$$);
SELECT same($$SELECT * FROM r WHERE rpm > 997.5 AND temp * 2 < rpm / 10$$);
SELECT same($$SELECT * FROM r WHERE device > 'd3' AND device ILIKE 'D%' AND random() < 2$$);

-- A range keeps the rows on the first and last timestamps of a segment.
SELECT same($$SELECT * FROM r WHERE time BETWEEN '2024-11-03 02:50:39Z' AND '2024-11-03 02:50:40Z'$$);
SELECT chunks($$SELECT * FROM r WHERE time BETWEEN '2024-11-03 02:50:39Z' AND '2024-11-03 02:50:40Z'$$);
SELECT chunks($$SELECT * FROM r WHERE time > now()$$);
SELECT chunks($$SELECT * FROM r WHERE device = 'd1'$$);
SELECT chunks($$SELECT * FROM r WHERE rpm > 1000$$);
SELECT chunks($$SELECT * FROM r WHERE rpm = 5$$);

-- Errors are the heap's, and a guard protects what follows it.
SELECT same($$SELECT * FROM r WHERE 1000 / rpm > 500$$);
SELECT same($$SELECT * FROM r WHERE rpm <> 0 AND 1000 / rpm > 500$$);
SELECT same($$SELECT * FROM r WHERE rpm = 0 OR 1000 / rpm > 500$$);
SELECT same($$SELECT * FROM r WHERE rpm::text <> '0' AND sign(rpm) > 0 AND 1000 / rpm / 1 / 1 / 1 > 500$$);
SELECT same($$SELECT * FROM r WHERE rpm * 3000000 < 0$$);
SELECT same($$SELECT * FROM r WHERE device LIKE 'd\'$$);

-- Parameters of other types than the column, in an hour that New York's clocks repeat
SET plan_cache_mode = force_generic_plan;
SET timezone = 'America/New_York';
PREPARE between_clocks(timestamp, date, smallint, varchar) AS
    SELECT count(*) FROM r WHERE time < $1 AND time >= $2 AND rpm > $3 AND device = $4;
SELECT same($$EXECUTE between_clocks('2024-11-03 01:30', '2024-11-03', 100, 'd1')$$);
SELECT same($$EXECUTE between_clocks('infinity', '-infinity', -32768, 'd4')$$);
SELECT same($$EXECUTE between_clocks(NULL, '2024-11-03', 100, 'd1')$$);
SET timezone = 'UTC';

-- A parameter that a test has ruled out is not converted or computed with.
PREPARE optional(text) AS SELECT * FROM r WHERE $1 = '' OR time > $1::timestamptz;
SELECT same($$EXECUTE optional('')$$);
SELECT same($$EXECUTE optional('2024-11-03 08:31:00')$$);
SELECT same($$EXECUTE optional('soon')$$);
PREPARE guarded(integer) AS SELECT count(*) FROM r WHERE $1 <> 0 AND rpm < 100 / $1;
SELECT same($$EXECUTE guarded(0)$$);
SELECT same($$EXECUTE guarded(10)$$);
SELECT same($$SELECT n, (SELECT count(*) FROM r WHERE device = 'd0' OR (n <> 0 AND rpm < 100 / n)) FROM generate_series(0, 2) AS n$$);
SELECT same($$SELECT n, (SELECT count(*) FILTER (WHERE n = 0 OR rpm < 100 / n) FROM r) FROM generate_series(0, 2) AS n$$);

-- A cached plan sees later writes, merges and columns.
SELECT same($$INSERT INTO r VALUES ('2025-01-01', 'd9', 1, 1)$$);
SELECT same($$EXECUTE guarded(10)$$);
SELECT ced.compact('r');
SELECT same($$ALTER TABLE r ADD site text DEFAULT 'north'$$);
SELECT same($$EXECUTE guarded(10)$$);
RESET plan_cache_mode;

-- Rescans, finished or not, and a cursor that goes back
SELECT same($$SELECT n, ARRAY(SELECT time FROM r WHERE rpm = n AND temp < 50 ORDER BY 1) FROM generate_series(1, 20) AS n$$);
SELECT same($$SELECT n FROM generate_series(995, 1005) AS n WHERE EXISTS (SELECT FROM r WHERE rpm >= n OFFSET 0)$$);
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT time FROM r WHERE rpm = 7 AND time < '2024-11-03 01:00Z';
FETCH 2 FROM c;
FETCH BACKWARD 1 FROM c;
FETCH LAST FROM c;
COMMIT;

-- Conditions that are too long or too deep for the cloud run on the edge.
SELECT same($$SELECT count(*) FROM r WHERE time < '2024-11-03 00:00:30Z' AND rpm = ANY (ARRAY(SELECT generate_series(2, 210000, 2)))$$);
SELECT same('SELECT count(*) FROM r WHERE ' || string_agg(format('(rpm = %s AND temp > 50)', n), ' OR '))
FROM generate_series(1, 100) AS n;
SELECT same('SELECT count(*) FROM r WHERE rpm' || repeat(' + 1', 100) || ' > 1000');

-- The scan's tuple may have only the wanted columns, in the order in which they are wanted.
EXPLAIN (COSTS OFF, VERBOSE) SELECT temp, device FROM r WHERE rpm = 7;
SELECT same($$SELECT temp, device FROM r WHERE rpm = 7$$);
SELECT same($$SELECT rpm, time, rpm, temp + rpm FROM r$$);
SELECT same($$SELECT site, rpm FROM r WHERE temp > 99 UNION ALL SELECT device, rpm FROM r WHERE rpm < 3$$);
SELECT same($$SELECT n, q.* FROM generate_series(1, 3) AS n
              LEFT JOIN LATERAL (SELECT n AS again, temp, coalesce(device, '?') FROM r WHERE rpm = n) AS q ON true$$);

-- Whole rows and tableoid exist; the other system columns do not.
SELECT same($$SELECT r, tableoid::regclass FROM r WHERE rpm = 7$$);
SELECT ctid FROM r;
SELECT ctid FROM r FOR UPDATE;
SELECT time FROM r ORDER BY ctid FOR SHARE;
SELECT count(*) FROM r WHERE xmin = '1';
DELETE FROM r WHERE ctid = '(0,1)';
UPDATE r SET device = ctid;
DELETE FROM r USING (VALUES (tid '(0,1)'), ('(0,2)')) AS v (id) WHERE ctid = id;
UPDATE r SET rpm = 1 WHERE rpm = 7 AND time < '2024-11-03 00:20Z' RETURNING ctid;
INSERT INTO r VALUES ('2025-01-01') RETURNING ctid;
