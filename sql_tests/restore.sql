-- Replays what pg_dump writes, for rows that are later than their schema and for partitioned indexes.
SET client_min_messages = warning;
CREATE SERVER restored FOREIGN DATA WRAPPER ced_fdw;
CREATE SCHEMA dumped;
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET check_function_bodies = off;
SET row_security = off;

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
