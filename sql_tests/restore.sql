-- Replays what pg_dump writes, for rows that are later than their schema and for partitioned indexes.
SET client_min_messages = warning;
CREATE SERVER restored FOREIGN DATA WRAPPER ced_fdw;
CREATE SCHEMA dumped;
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET check_function_bodies = off;
SET row_security = off;

-- The schema, from when the source had three rows and the rollup one
CREATE PROCEDURE dumped.schema() LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE IF EXISTS dumped.daily, dumped.raw CASCADE;
    CREATE TABLE dumped.raw (day date) WITH (ced_server=restored);
    CREATE VIEW dumped.query AS SELECT day, count(*) AS n FROM dumped.raw GROUP BY 1;
    CREATE TABLE dumped.daily (day date, n bigint) WITH (ced_server=restored, ced_rollup='dumped.query', ced_query='',
        ced_zone='UTC', ced_search_path='public ', ced_shortest=1, ced_longest=1, ced_history='\x000000000000000000000000', ced_changed='\x',
        ced_latest=9132, ced_rows=1, ced_source_rows=3, ced_columns='day,n,');
END
$$;

-- The rows of the same dump, in several statements
CALL dumped.schema();
INSERT INTO dumped.daily VALUES ('2025-01-01', 3);
INSERT INTO dumped.raw VALUES ('2025-01-01');
INSERT INTO dumped.raw VALUES ('2025-01-01'), ('2025-01-01');
RESET check_function_bodies;
INSERT INTO dumped.raw VALUES ('2025-01-01');
SELECT ced.refresh('dumped.daily');
TABLE dumped.daily;
SET check_function_bodies = off;

-- The window has frozen since, and lost two of its raw rows.
CALL dumped.schema();
COPY dumped.daily FROM stdin;
2025-01-01	3
\.
COPY dumped.raw FROM stdin;
2025-01-01
\.
SELECT ced.refresh('dumped.daily');
SELECT ced.attach_rollup('dumped.daily', 'dumped.query', since => date '2025-01-02');
SELECT ced.refresh('dumped.daily');
TABLE dumped.daily;

-- The source has as many rows as before, but the rollup has grown.  Its new window was computed before it came.
CALL dumped.schema();
INSERT INTO dumped.raw VALUES ('2025-01-01'), ('2025-01-02'), ('2025-01-02');
SELECT ced.refresh('dumped.daily');
INSERT INTO dumped.daily VALUES ('2025-01-01', 3);
INSERT INTO dumped.daily VALUES ('2025-01-02', 5);
SELECT ced.refresh('dumped.daily');
SELECT ced.attach_rollup('dumped.daily', 'dumped.query', since => date '2025-01-03');
TABLE dumped.daily ORDER BY 1;

-- A dump of the whole database says what is frozen, here nothing, after the rows or before them.
CALL dumped.schema();
INSERT INTO dumped.daily VALUES ('2025-01-01', 3);
INSERT INTO dumped.raw SELECT '2025-01-01' FROM generate_series(1, 4);
INSERT INTO ced.dump_state VALUES ('windows', '{dumped.daily,000000000000000000000000}', '');
SELECT ced.refresh('dumped.daily');
CALL dumped.schema();
INSERT INTO ced.dump_state VALUES ('windows', '{dumped.daily,000000000000000000000000}', '');
INSERT INTO dumped.daily VALUES ('2025-01-01', 3);
INSERT INTO dumped.raw SELECT '2025-01-01' FROM generate_series(1, 4);
SELECT ced.refresh('dumped.daily');

-- An index is valid once all partitions but ours have theirs.
CREATE TABLE dumped.top (day date, k integer) PARTITION BY LIST (k);
CREATE TABLE dumped.mixed PARTITION OF dumped.top FOR VALUES IN (1, 2) PARTITION BY LIST (k);
CREATE TABLE dumped.heap PARTITION OF dumped.mixed FOR VALUES IN (1);
CREATE FOREIGN TABLE dumped.two PARTITION OF dumped.mixed FOR VALUES IN (2) SERVER restored;
CREATE TABLE dumped.ours PARTITION OF dumped.top FOR VALUES IN (3) PARTITION BY LIST (k);
CREATE FOREIGN TABLE dumped.three PARTITION OF dumped.ours FOR VALUES IN (3) SERVER restored;
CREATE FOREIGN TABLE dumped.four PARTITION OF dumped.top FOR VALUES IN (4) SERVER restored;
CREATE VIEW dumped.invalid AS
    SELECT indexrelid::regclass::text FROM pg_index WHERE NOT indisvalid AND indrelid::regclass::text ~ '^dumped' ORDER BY 1;
CREATE INDEX top_day ON ONLY dumped.top (day);
CREATE INDEX mixed_day ON ONLY dumped.mixed (day);
CREATE INDEX ours_day ON ONLY dumped.ours (day);
CREATE INDEX heap_day ON dumped.heap (day);
CREATE UNIQUE INDEX ours_key ON ONLY dumped.ours (k);
ALTER INDEX dumped.top_day ATTACH PARTITION dumped.mixed_day;
ALTER INDEX dumped.top_day ATTACH PARTITION dumped.ours_day;
TABLE dumped.invalid;
ALTER INDEX dumped.mixed_day ATTACH PARTITION dumped.heap_day;
TABLE dumped.invalid;

RESET check_function_bodies;
DROP SCHEMA dumped CASCADE;
DROP SERVER restored;
