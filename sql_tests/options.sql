-- Options are checked when they are set, and errors say what would be valid.
\i sql_tests/twins.psql

CREATE FOREIGN TABLE t (time timestamptz) SERVER edge OPTIONS (timecolumn 'time');
CREATE FOREIGN TABLE t (time timestamptz OPTIONS (sync 'all')) SERVER edge;
ALTER FOREIGN DATA WRAPPER ced_fdw OPTIONS (host 'cloud.example');

-- The time column
CREATE FOREIGN TABLE t (n bigint) SERVER edge;
CREATE FOREIGN TABLE t () SERVER edge;
CREATE FOREIGN TABLE t (time timestamptz, "Day" date) SERVER edge OPTIONS (time_column 'Day');
CREATE FOREIGN TABLE t (time timestamptz, "Day" text) SERVER edge OPTIONS (time_column '"Day"');
CREATE FOREIGN TABLE t (a timestamp, b timestamp) SERVER edge OPTIONS (time_column 'a, b');
CREATE FOREIGN TABLE t (a timestamp) SERVER edge OPTIONS (time_column '');
CREATE FOREIGN TABLE t (n bigint) SERVER edge OPTIONS (time_column 'n', retention '1 day');

-- Letter case, spaces and quotes are as in SQL.
CREATE FOREIGN TABLE t (seen timestamp, "Taken At" timestamptz, site text, "a,b" integer) SERVER edge
    OPTIONS (TIME_COLUMN ' "Taken At" ', series_columns ' SITE ,"a,b"', sync ' ALL ', chunk_rows ' 2048 ',
             retention ' 90 DAYS ', path ' root.plant.t ');
INSERT INTO t VALUES (NULL, '2024-01-01', 'x', 1);
SELECT min_time FROM ced.segments WHERE relation = 't'::regclass;

ALTER FOREIGN TABLE t OPTIONS (SET series_columns 'site, nothing');
ALTER FOREIGN TABLE t OPTIONS (SET series_columns 'site, Site');
ALTER FOREIGN TABLE t OPTIONS (SET series_columns 'site,');
ALTER FOREIGN TABLE t OPTIONS (SET series_columns '"Taken At"');
ALTER FOREIGN TABLE t OPTIONS (SET sync 'yes');
ALTER FOREIGN TABLE t OPTIONS (SET path ' ');
ALTER FOREIGN TABLE t OPTIONS (SET chunk_rows '1000');
ALTER FOREIGN TABLE t OPTIONS (SET chunk_rows '0');
ALTER FOREIGN TABLE t OPTIONS (SET chunk_rows '131072');
ALTER FOREIGN TABLE t OPTIONS (SET retention '90');
ALTER FOREIGN TABLE t OPTIONS (SET retention '-1 day');
ALTER FOREIGN TABLE t OPTIONS (SET retention '0 s');
\set SHOW_CONTEXT errors
ALTER FOREIGN TABLE t OPTIONS (SET retention 'a fortnight');
\set SHOW_CONTEXT never

-- Stored rows are timed by their column, so that stays.
ALTER FOREIGN TABLE t OPTIONS (SET time_column 'seen');
ALTER FOREIGN TABLE t OPTIONS (DROP time_column);
TRUNCATE t;
ALTER FOREIGN TABLE t OPTIONS (DROP time_column);

-- Servers, mappings and settings.  The valid names depend on libpq's version.
\set VERBOSITY terse
CREATE SERVER wrong FOREIGN DATA WRAPPER ced_fdw OPTIONS (hots 'cloud.example');
CREATE SERVER wrong FOREIGN DATA WRAPPER ced_fdw OPTIONS (password 'secret');
CREATE USER MAPPING FOR PUBLIC SERVER edge OPTIONS (host 'cloud.example');
\set VERBOSITY default
SET ced.placement = 'CLOUD';
SET ced.placement = 'fog';
SET ced.plcement = 'edge';
