-- ced.time_bucket, ced.buckets, ced.locf and ced.interpolate
\i sql_tests/twins.psql

-- Weeks start on Monday, and months count from a January.
SELECT width, ced.time_bucket(width, timestamptz '2025-08-17 13:47:31.75Z'),
       ced.time_bucket(width, timestamp '1969-08-17 13:47:31.75'), ced.time_bucket(width, date '2025-08-17')
FROM unnest('{0.200s, 5 min, 1 day, 1 week, 1 month, 3 months, 1 year}'::interval[]) AS width;
SELECT zone, ced.time_bucket('1 day', '2025-08-17 23:47Z', zone), ced.time_bucket('1 hour', '2025-08-17 23:47Z', zone)
FROM unnest('{UTC, Europe/Vienna, Asia/Kathmandu, EST, NULL}'::text[]) AS zone;
SELECT ced.time_bucket('1 month', 'infinity', 'Europe/Vienna'), ced.time_bucket('1 day', timestamp '-infinity');

\set VERBOSITY sqlstate
SELECT ced.time_bucket('0', now());
SELECT ced.time_bucket('-1 month', now());
SELECT ced.time_bucket('1 month 1 day', now());
SELECT ced.time_bucket('2000000000 days', now());
SELECT ced.time_bucket('1 day', now(), 'Mars/Olympus');
SELECT ced.time_bucket('1000 years', timestamp '4700-01-01 BC');
SELECT ced.buckets('1 day', now(), 'infinity');
\set VERBOSITY default

SELECT ced.buckets('1 hour', '2025-01-01 00:30Z', '2025-01-01 02:00Z');
SELECT count(*) FROM ced.buckets('1 hour', '2025-01-01 00:30Z', '2025-01-01 00:30Z');

-- Both changes of the clocks
SET timezone = 'Europe/Vienna';
SELECT width, array_agg(to_char(b, 'DD HH24:MI OF'))
FROM unnest('{1 hour, 2 hours, 6 hours, 1 day}'::interval[]) AS width,
     unnest('{2025-03-30 01:00, 2025-10-26 01:00}'::timestamptz[]) AS start,
     ced.buckets(width, start, start + 3 * width, 'Europe/Vienna') AS b
GROUP BY start, width ORDER BY start, width;
SET timezone = 'UTC';

-- Filled and real windows coincide, also where midnight is skipped or repeated, the change is
-- half an hour, or a whole day is missing.  Each time is in the last window that has begun.
SELECT count(*) AS cases, count(*) FILTER (WHERE real = filled AND begun) AS agree
FROM (VALUES ('Europe/Vienna', timestamptz '2025-03-30Z'), ('Europe/Vienna', '2025-10-26Z'),
             ('America/Havana', '2024-03-10Z'), ('America/Havana', '2024-11-03Z'),
             ('America/Sao_Paulo', '2018-02-18Z'), ('America/St_Johns', '2006-10-29Z'),
             ('Australia/Lord_Howe', '2025-04-06Z'), ('Australia/Lord_Howe', '2025-10-05Z'),
             ('Pacific/Apia', '2011-12-30Z')) AS change (zone, day),
     unnest('{15 min, 45 min, 1 hour, 2 hours, 6 hours, 1 day, 36 hours, 1 week, 1 month}'::interval[]) AS width,
     LATERAL (SELECT array_agg(DISTINCT b) AS real, bool_and(b <= t AND b >= coalesce(previous, b)) AS begun
              FROM (SELECT t, b, lag(b) OVER (ORDER BY t) AS previous
                    FROM generate_series(day - interval '1 day', day + interval '47:59', '5 min') AS t,
                         ced.time_bucket(width, t, zone) AS b) AS q) AS r,
     LATERAL (SELECT array_agg(b) AS filled
              FROM ced.buckets(width, day - interval '1 day', day + interval '47:56', zone) AS b) AS f;

-- Elsewhere they are date_trunc's.
SELECT count(*), count(*) FILTER (WHERE ced.time_bucket(('1 ' || unit)::interval, t, zone) = date_trunc(unit, t, zone))
FROM unnest('{hour, day, week, month, year}'::text[]) AS unit, unnest('{Europe/Vienna, America/New_York}'::text[]) AS zone,
     generate_series(timestamptz '2024-01-01Z', '2025-01-01Z', '317 min') AS t;

-- Filling, in either direction and anew in each partition
SELECT g, t, v, ced.locf(v) OVER up, ced.locf(v::text) OVER down, ced.interpolate(v, t) OVER up, ced.interpolate(v, t) OVER down
FROM (VALUES (1, 0, NULL), (1, 1, 10), (1, 2, NULL), (1, 4, NULL), (1, 5, 50), (1, 6, NULL), (1, 7, 0), (1, 8, NULL),
             (1, NULL, 3), (2, 9, NULL), (2, 10, 1), (3, 1, NULL)) AS q (g, t, v)
WINDOW up AS (PARTITION BY g ORDER BY t), down AS (PARTITION BY g ORDER BY t DESC) ORDER BY g, t;

-- Gaps that do not fit in memory
SET work_mem = 64;
SELECT count(*) FILTER (WHERE carried = (i / 16384 * 16384)::text), count(*) FILTER (WHERE line = i), count(line)
FROM (SELECT i, ced.locf(v::text) OVER w AS carried, ced.interpolate(v, to_timestamp(i)) OVER w AS line
      FROM generate_series(0, 39999) AS i, LATERAL (SELECT CASE WHEN i % 16384 = 0 THEN i END) AS q (v)
      WINDOW w AS (ORDER BY i)) AS q;
RESET work_mem;

-- With an origin, shifts keep to the clock, and so the night has seven or nine hours.
SET timezone = 'Europe/Vienna';
SELECT s.* FROM unnest('{2025-03-29 21:00, 2025-10-25 21:00}'::timestamptz[]) AS start,
     ced.spans('8 hours', start, start + '12 hours', 'Europe/Vienna', '2030-07-01 06:00') AS s;
SELECT * FROM ced.spans('1 day', '2025-10-25 12:00', '2025-10-27 12:00', 'Europe/Vienna');
SELECT ced.buckets('1 month', '2024-01-31 05:00', '2024-05-01', 'Europe/Vienna', '1999-12-31 06:00');
SELECT ced.buckets('1 year', '2024-01-01', '2025-01-01', 'Europe/Vienna', '2000-04-06');
SET timezone = 'UTC';

-- Spans have the minutes that ced.time_bucket gives each window, also if the origin is skipped or repeated.
SELECT count(*) AS cases, count(*) FILTER (WHERE counted = cut) AS agree
FROM (VALUES ('Europe/Vienna', timestamptz '2025-03-30Z'), ('Europe/Vienna', '2025-10-26Z'),
             ('Australia/Lord_Howe', '2025-04-06Z'), ('Pacific/Apia', '2011-12-30Z')) AS change (zone, day),
     unnest('{45 min, 8 hours, 1 day, 1 month}'::interval[]) AS width,
     unnest('{2001-01-30 02:30, 2040-05-26 02:30, 1960-01-06 06:00}'::timestamp[]) AS origin,
     LATERAL (SELECT array_agg((b, n * interval '15 min') ORDER BY b) AS counted
              FROM (SELECT ced.time_bucket(width, t, zone, origin) AS b, count(*) AS n
                    FROM generate_series(day - interval '1 day', day + interval '47:59', '15 min') AS t GROUP BY 1) AS q) AS c,
     LATERAL (SELECT array_agg((bucket, duration)) AS cut
              FROM ced.spans(width, day - interval '1 day', day + interval '2 days', zone, origin)) AS s;

-- No end, an empty range and a reversed one give no rows.  A set that is given up leaves nothing behind.
SELECT count(*) FROM unnest('{NULL, 2025-01-01, 2024-01-01}'::timestamp[]) AS stop, ced.spans('1 day', timestamp '2025-01-01', stop);
SELECT (SELECT ced.spans('1 day', start, '2026-01-01') LIMIT 1) FROM unnest('{2025-01-01 18:00, 2025-06-01}'::timestamp[]) AS start;

-- Steps: with a reset, with noise, with noise around a roll-over, and anew in each partition
SELECT name, array_agg(round(step::numeric, 6)::float8 ORDER BY n)
FROM (SELECT name, n, ced.step(value, tolerance, wrap) OVER (PARTITION BY name ORDER BY n)
      FROM (VALUES ('gaps', '{NULL, 5, NULL, 7, NaN, Infinity, 8}'::float8[], NULL::float8, NULL::float8),
                   ('reset', '{5, 9, 9, 2, 3}', 0, NULL),
                   ('noise', '{1000000.3, 1000000.2, 1000000.3, 1000000.2, 1000000.1, 1000000.5, -0.1, 1}', 0.1, NULL),
                   ('roll-over', '{65530, 65535, 4, 3}', 0, 65536),
                   ('roll-over with noise', '{998, 997, 999.5, 0.25, 999.75, 0.5, 2}', 1, 1000),
                   ('signed', '{32760, -32766}', 0, 65536),
                   ('too far to roll over', '{5000, 3}', 0, 1000)) AS c (name, readings, tolerance, wrap),
           unnest(readings) WITH ORDINALITY AS r (value, n)) AS q
GROUP BY 1 ORDER BY name COLLATE "C";
SELECT ced.step(v) OVER w, ced.step(v, wrap => 10) OVER w FROM (VALUES (1, 8), (2, 1)) AS q (t, v) WINDOW w AS (ORDER BY t);

\set VERBOSITY sqlstate
SELECT ced.time_bucket('1 day', now(), 'UTC', 'infinity');
SELECT ced.spans('1 day', now(), 'infinity');
SELECT ced.spans('0', now(), now());
SELECT ced.step(1, -1) OVER ();
SELECT ced.step(1, 'NaN') OVER ();
SELECT ced.step(1, 0, 0) OVER ();
SELECT ced.step(1, 5, 10) OVER ();
\set VERBOSITY default
