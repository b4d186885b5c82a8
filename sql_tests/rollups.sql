-- Rollups: what they accept, what they recompute, and whose rights they have.
\i sql_tests/twins.psql
CALL load_readings();

-- The rows in which a rollup and its query differ
CREATE FUNCTION wrong(name text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    count bigint;
BEGIN
    EXECUTE format('SELECT count(*) FROM ((TABLE %1$I EXCEPT ALL TABLE %2$I) UNION ALL (TABLE %2$I EXCEPT ALL TABLE %1$I)) AS q',
                   name, name || '_query') INTO count;
    RETURN count;
END
$$;

SELECT ced.create_rollup('hourly', $$
    SELECT date_trunc('hour', time) AS time, device, count(*) AS n, avg(temp), ced.increase(rpm, time),
           percentile_disc(0.5) WITHIN GROUP (ORDER BY rpm) AS median
    FROM r WHERE rpm <> 5 GROUP BY 1, 2; -- done$$);
SELECT ftoptions FROM pg_foreign_table WHERE ftrelid = 'hourly'::regclass;
SELECT ced.create_rollup('ours."Daily"', $$SELECT sum(n) AS n, time::date AS day FROM hourly GROUP BY 2 HAVING sum(n) > 1$$);
SELECT count(*), wrong('hourly'), wrong('Daily'), ced.refresh('hourly') FROM hourly;

-- One batch with a late row, a current one and one for next year recomputes three windows.
INSERT INTO r VALUES ('2024-09-01 10:30Z', 'd1', 1, 1), ('2024-11-03 08:10Z', 'd1', 1, 1), ('2025-11-03 00:00Z', 'd1', 1, 1);
SELECT relation, source, definition, zone, lag > '0', last_error FROM ced.rollups ORDER BY relation::text;
SELECT ced.refresh('hourly'), wrong('hourly');
SELECT ced.compact('r');
SELECT ced.refresh('hourly');
UPDATE r SET time = time + interval '6 hours' WHERE time = '2024-11-03 00:00:07Z';
SELECT ced.refresh('hourly'), wrong('hourly');
DELETE FROM r WHERE time < '2024-10-01Z' OR time = '2024-11-03 03:00:01Z';
SELECT ced.refresh('hourly'), wrong('hourly');
INSERT INTO r VALUES ('infinity', 'd1', 1, 1), ('-infinity', NULL, 1, 1);
SELECT ced.refresh('"Daily"'), wrong('hourly'), wrong('Daily');
SELECT max(lag) FROM ced.rollups;
DELETE FROM r WHERE NOT isfinite(time);
BEGIN;
TRUNCATE r;
SELECT ced.refresh('"Daily"');
SELECT count(*) FROM hourly;
ROLLBACK;

-- A rollup keeps the zone of its creation, also where the clocks go back.
SET timezone = 'America/New_York';
SELECT ced.create_rollup('shifts', $$SELECT date_trunc('day', time - interval '6 hours') + interval '6 hours' AS t, count(*) FROM r GROUP BY 1$$),
       ced.create_rollup('clock', $$SELECT date_bin('10 min', time::timestamp, '2000-01-01') AS t, count(*) FROM r GROUP BY 1, rpm / 100.0$$);
SET timezone = 'Asia/Tokyo';
DELETE FROM r WHERE time BETWEEN '2024-11-03 05:45Z' AND '2024-11-03 06:52Z' AND rpm < 500;
SELECT ced.refresh('shifts'), ced.refresh('clock');
SET timezone = 'America/New_York';
SELECT wrong('shifts'), wrong('clock');
SET timezone = 'UTC';

CREATE FOREIGN TABLE n (ts integer, v int) SERVER edge OPTIONS (time_column 'ts');
SELECT ced.create_rollup('n1', 'SELECT ts / 60 * 60 AS ts, sum(v) FROM n GROUP BY 1'),
       ced.create_rollup('n2', 'SELECT ced.time_bucket(60, ts) AS ts, sum(v) FROM n GROUP BY 1');
INSERT INTO n SELECT i * 7, i FROM generate_series(-100, 100) AS i;
SELECT ced.refresh('n1'), wrong('n1'), ced.refresh('n2'), wrong('n2');
DROP FOREIGN TABLE n1, n2;

-- Other ways to write a window.  Integer labels inherit the unit, if they have it.
ALTER FOREIGN TABLE n OPTIONS (time_unit 's');
CREATE FOREIGN TABLE b (ts bigint, v int) SERVER edge OPTIONS (time_column 'ts', time_unit 'ms');
CREATE FOREIGN TABLE z (time timestamptz, v int) SERVER edge;
CREATE TABLE forms AS SELECT 'form' || row_number() OVER () AS name, * FROM (VALUES
    ('n', 'ts - ts % 60'), ('n', 'ts / 60'), ('n', 'to_timestamp(ts / 60 * 60)'), ('n', 'ced.time_bucket(60, ts)'),
    ('b', 'ts - ts % 60000'), ('b', 'to_timestamp(ts / 60000 * 60)'),
    ('z', 'to_timestamp(floor(extract(epoch FROM time) / 300) * 300)'),
    ('z', '(floor(extract(epoch FROM time) / 300) * 300)::bigint'),
    ('z', $$date_trunc('day', time) + interval '1 day'$$), ('z', $$date_trunc('month', time) + interval '1 month'$$),
    ('z', $$date_trunc('hour', time)$$),
    ('z', $$date_trunc('day', time AT TIME ZONE 'America/Havana') AT TIME ZONE 'America/Havana'$$),
    ('z', $$date_trunc('hour', time AT TIME ZONE 'America/Chicago') AT TIME ZONE 'America/Chicago'$$)) AS f (source, label);
SET timezone = 'America/New_York';
SELECT count(ced.create_rollup(name, format('SELECT %s AS t, sum(v) FROM %s GROUP BY 1', label, source))) FROM forms;
INSERT INTO n SELECT i * 11, i FROM generate_series(-100, 100) AS i;
INSERT INTO b SELECT 1700000000000 + i * 7000, i FROM generate_series(-100, 100) AS i;
INSERT INTO z SELECT timestamptz '2024-11-01Z' + i * interval '97 min', i FROM generate_series(-100, 100) AS i;
SELECT sum(ced.refresh(name)) FROM forms;
DELETE FROM n WHERE v = -50;
DELETE FROM b WHERE v = 50;
DELETE FROM z WHERE v = 50;
SELECT label, ced.refresh(name), wrong(name), ftoptions[2] FROM forms JOIN pg_foreign_table ON ftrelid = name::regclass ORDER BY source, label COLLATE "C";
-- Both zones have an hour twice on this day, and Havana's is the first.
DO $$
BEGIN
    FOR i IN 0 .. 12 LOOP
        INSERT INTO z VALUES (timestamptz '2024-11-03 03:10Z' + i * 5 % 13 * interval '30 min', 1000);
        ASSERT ced.refresh('form12') > 0 AND ced.refresh('form13') > 0 AND wrong('form12') + wrong('form13') = 0;
    END LOOP;
END
$$;
INSERT INTO z VALUES ('294276-12-31 23:30Z', 1), ('4713-01-01Z BC', 1);
SELECT ced.refresh('form11'), wrong('form11');
SET timezone = 'UTC';

-- A unit that a rollup shares changes there first.
ALTER FOREIGN TABLE b OPTIONS (SET time_unit 'us');
ALTER FOREIGN TABLE b OPTIONS (DROP time_unit);
ALTER FOREIGN TABLE form5 OPTIONS (SET time_unit 'us');
ALTER FOREIGN TABLE b OPTIONS (SET time_unit 'us');
SET client_min_messages = warning;
SELECT 'DROP FOREIGN TABLE n, b, z, ' || string_agg(name, ', ') FROM forms \gexec
RESET client_min_messages;

-- Imported history is frozen against stragglers.  A range can be computed again, and thawed.
CREATE FOREIGN TABLE s (time timestamptz, v int) SERVER edge;
SELECT ced.create_rollup('h', $$SELECT date_trunc('hour', time) AS time, sum(v) FROM s GROUP BY 1$$);
INSERT INTO h VALUES ('2020-01-01 10:00Z', 1000), ('2020-01-01 11:00Z', 2000);
SELECT ced.freeze('h', NULL, '2020-01-01 11:30Z');
INSERT INTO s VALUES ('2020-01-01 10:10Z', 1), ('2020-01-01 11:50Z', 2), ('2020-01-01 12:00Z', 3), ('2020-01-01 13:00Z', 4);
SELECT ced.refresh('h');
SELECT frozen::tstzmultirange FROM ced.rollups WHERE relation = 'h'::regclass;
CREATE VIEW sums AS SELECT array_agg(sum ORDER BY time) FROM h;
TABLE sums;
CREATE OR REPLACE VIEW h_query AS SELECT date_trunc('hour', time) AS time, sum(10 * v) FROM s GROUP BY 1;
SELECT ced.refresh('h', NULL, timestamptz '2020-01-01 13:00Z');
TABLE sums;
SELECT ced.refresh('h', '2020-01-01 11:55Z', NULL, thaw => true);
TABLE sums;
BEGIN;
TRUNCATE h;
SELECT ced.refresh('h', NULL, NULL);
TABLE sums;
ROLLBACK;

-- A table and a view become a rollup again.
DROP VIEW h_query;
CREATE VIEW h_query AS SELECT date_trunc('hour', time) AS time, sum(v) FROM s GROUP BY 1;
CREATE VIEW unfit AS SELECT date_trunc('hour', time) AS time, avg(v) FROM s GROUP BY 1;
SELECT ced.attach_rollup('h', 'unfit', now());
SELECT ced.attach_rollup('h', 'h_query');
SELECT ced.attach_rollup('h', 'h_query', '2020-01-01 12:00Z');
INSERT INTO s VALUES ('2020-01-01 11:59Z', 100), ('2020-01-01 13:59Z', 100);
SELECT ced.refresh('h');
TABLE sums;
SELECT ced.refresh('h', 1, 2);
SELECT ced.freeze('h', now(), now());
SELECT ced.freeze('s', NULL, NULL);
CREATE TABLE child () INHERITS (s);
CREATE TABLE child (LIKE s);
ALTER TABLE child INHERIT s;
CREATE OR REPLACE VIEW h_query AS SELECT date_trunc('hour', time) AS time, sum(v) FROM ONLY s GROUP BY 1;
ALTER TABLE child INHERIT s;
TRUNCATE s;
ALTER FOREIGN TABLE s OPTIONS (time_column 'v');
DROP TABLE child;
DROP VIEW sums, unfit;
DROP FOREIGN TABLE h, s;

-- History that is written freezes by itself, and a stray row is reported.
CREATE FOREIGN TABLE s (time timestamptz, tag int) SERVER edge;
SELECT ced.create_rollup('h', $$SELECT date_trunc('hour', time) AS time, tag, count(*) AS n FROM s GROUP BY 1, 2$$);
INSERT INTO h SELECT '2019-06-01 10:00Z', tag, 3600 FROM generate_series(1, 100) AS tag;
INSERT INTO s VALUES ('2019-06-01 10:30Z', 1), ('2019-06-01 11:00Z', 1);
SELECT ced.refresh('h');
SELECT count(*), sum(n) FROM h;
SELECT frozen, uncounted FROM ced.rollups WHERE relation = 'h'::regclass;

-- A time keeps its meaning, though this session prints it with a zone that it would read as Israel's.
SET timezone = 'Asia/Kolkata';
SET datestyle = 'SQL, DMY';
SELECT ced.freeze('h', timestamptz '2020-02-01 10:00Z', timestamptz '2020-02-01 14:00Z');
SELECT ced.refresh('h', timestamptz '2020-02-01 11:00Z', timestamptz '2020-02-01 13:00Z', thaw => true);
SET timezone = 'UTC';
SET datestyle = 'ISO';
SELECT unnest(frozen::tstzmultirange) FROM ced.rollups WHERE relation = 'h'::regclass;

-- A function finds others as it did where the rollup was created.  An aggregate can be added.
CREATE FUNCTION twice(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 2 * n; END';
CREATE FUNCTION band(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN twice(n) / 5; END';
SELECT ced.create_rollup('bands', $$SELECT time::date, band(tag), count(*) FROM s GROUP BY 1, 2$$);
CREATE OR REPLACE VIEW bands_query AS SELECT time::date, band(tag), count(*), max(tag) FROM s GROUP BY 1, 2;
INSERT INTO s VALUES ('2021-01-01Z', 9);
BEGIN;
SET LOCAL search_path = '';
SELECT ced.refresh('ours.bands');
COMMIT;
SELECT * FROM bands ORDER BY 1;
-- But no key, no other windows over a history, and not in the place of the owner's own column.
CREATE OR REPLACE VIEW h_query AS SELECT date_trunc('hour', time) AS time, tag, count(*) AS n, tag + 1 AS k FROM s GROUP BY 1, 2, 4;
CREATE OR REPLACE VIEW h_query AS SELECT date_trunc('minute', time) AS time, tag, count(*) AS n FROM s GROUP BY 1, 2;
ALTER FOREIGN TABLE h ADD note int;
CREATE OR REPLACE VIEW h_query AS SELECT date_trunc('hour', time) AS time, tag, count(*) AS n, max(tag) FROM s GROUP BY 1, 2;
DROP FOREIGN TABLE bands, h, s;

-- Refusals
SELECT ced.create_rollup('bad', $$SELECT device, count(*) FROM r GROUP BY 1$$);
CREATE FOREIGN TABLE days (day date, clock integer) SERVER edge;
SELECT ced.create_rollup('bad', $$SELECT date_trunc('month', day), count(*) FROM days GROUP BY 1$$);
ALTER FOREIGN TABLE days OPTIONS (time_column 'clock');
SELECT ced.create_rollup('bad', $$SELECT date_trunc('hour', to_timestamp(clock)), count(*) FROM days GROUP BY 1$$);
DROP TABLE days;
\set VERBOSITY terse
SELECT ced.create_rollup('bad', $$SELECT time, count(*) FROM r GROUP BY 1$$);
SELECT ced.create_rollup('bad', $$SELECT extract(hour FROM time)::int, count(*) FROM r GROUP BY 1$$);
SELECT ced.create_rollup('bad', $$SELECT count(*) FROM r GROUP BY time::date$$);
SELECT ced.create_rollup('bad', $$SELECT time::date, sum(random()) FROM r GROUP BY 1$$);
SELECT ced.create_rollup('bad', $$SELECT time::date, max(r::text) FROM r GROUP BY 1$$);
SELECT ced.create_rollup('bad', $$SELECT time::date, count(*) FROM r WHERE time < now() GROUP BY 1$$);
SELECT ced.create_rollup('bad', $$SELECT time::date FROM r GROUP BY 1 HAVING max(time) < current_date$$);
SELECT ced.create_rollup('bad', $$SELECT time::date FROM r WHERE device = current_setting('role') GROUP BY 1$$);
SELECT ced.create_rollup('bad', $$SELECT time::date FROM r JOIN heap.r AS h USING (time) GROUP BY 1$$);
SELECT ced.create_rollup('bad', $$SELECT time::date FROM r WHERE rpm IN (SELECT 1) GROUP BY 1$$);
SELECT ced.create_rollup('bad', $$SELECT time::date, rank() OVER () FROM r GROUP BY 1$$);
SELECT ced.create_rollup('bad', $$SELECT time::date FROM r GROUP BY 1 LIMIT 3$$);
SELECT ced.create_rollup('bad', $$SELECT time::date FROM heap.r GROUP BY 1$$);
SELECT ced.create_rollup('bad', $$SELECT time::date, pg_tablespace_location(0) FROM r GROUP BY 1$$);
SELECT ced.create_rollup('bad', $$SELECT date_trunc('hour', time) + interval '1 month' FROM r GROUP BY 1$$);
SELECT ced.create_rollup('bad', $$SELECT 1; DROP TABLE heap.r$$);
SELECT ced.create_rollup('bad', $$SELECT ced.time_bucket('1 day', time, 'Mars') FROM r GROUP BY 1$$);
SELECT ced.create_rollup('bad', $$SELECT ced.time_bucket('0', time) FROM r GROUP BY 1$$);
SELECT ced.create_rollup('hourly', $$SELECT time::date FROM r GROUP BY 1$$);
SELECT ced.refresh('r');
ALTER FOREIGN TABLE r DROP temp;
ALTER FOREIGN TABLE r ALTER rpm TYPE bigint;
ALTER FOREIGN TABLE hourly DROP median;
DROP FOREIGN TABLE hourly;
ALTER FOREIGN TABLE r OPTIONS (max_size '20');
ALTER FOREIGN TABLE r OPTIONS (max_size '20 gigs');
ALTER FOREIGN TABLE r OPTIONS (time_unit 's');
ALTER SERVER edge OPTIONS (max_size '-1GB');

-- Names may change.
ALTER FOREIGN TABLE r RENAME temp TO heat;
ALTER FOREIGN TABLE hourly RENAME time TO hour;
DELETE FROM r WHERE rpm = 6;
SELECT ced.refresh('hourly'), wrong('hourly');

-- A refresh has the owner's rights, whoever asks for it.
CREATE ROLE regress_analyst;
GRANT CREATE ON SCHEMA ours TO regress_analyst;
GRANT USAGE ON FOREIGN SERVER edge TO regress_analyst;
SET ROLE regress_analyst;
CREATE FUNCTION who() RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RETURN current_user || ' ' || current_setting('search_path'); END $$;
SELECT ced.create_rollup('mine', $$SELECT time::date, who() FROM r GROUP BY 1$$);
SELECT ced.refresh('hourly');
SELECT count(*) FROM ced.rollups;
RESET ROLE;
GRANT SELECT ON r TO regress_analyst;
SET ROLE regress_analyst;
SELECT ced.create_rollup('mine', $$SELECT time::date, who() FROM r GROUP BY 1$$);
RESET ROLE;
GRANT TRIGGER ON r TO regress_analyst;
SET ROLE regress_analyst;
SELECT ced.create_rollup('mine', $$SELECT time::date, who() FROM r GROUP BY 1$$);
RESET ROLE;
DELETE FROM r WHERE rpm = 7;
SELECT ced.refresh('mine');
SELECT DISTINCT who FROM mine;
REVOKE SELECT ON r FROM regress_analyst;
DELETE FROM r WHERE rpm = 8;
SELECT ced.refresh('mine');
ALTER FOREIGN TABLE mine OWNER TO CURRENT_USER;
SELECT ced.refresh('mine');
SET client_min_messages = warning;
DROP OWNED BY regress_analyst CASCADE;
DROP ROLE regress_analyst;

-- Without its source, a rollup is an ordinary table with all its rows.
DROP FOREIGN TABLE r CASCADE;
SELECT count(*), (SELECT array_agg(relation) FROM ced.rollups) FROM hourly;
DROP FOREIGN TABLE "Daily";
SELECT (SELECT count(*) FROM ced.rollup), (SELECT count(*) FROM ced.change), to_regclass('"Daily_query"');
