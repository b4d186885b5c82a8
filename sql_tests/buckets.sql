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
