-- ced.deduplicate removes copies, and leaves the choice between versions to the user.
\i sql_tests/twins.psql
CREATE FOREIGN TABLE "T" (time bigint, a text, v numeric, extra json) SERVER edge OPTIONS (time_column 'time', series_columns 'a');
INSERT INTO "T" SELECT i / 2, nullif(i % 2, 0), i, '{}' FROM generate_series(0, 2999) AS i;
INSERT INTO "T" SELECT * FROM "T" WHERE v % 3 = 0;
ALTER TABLE "T" ADD added integer DEFAULT 1;
INSERT INTO "T" SELECT * FROM "T" WHERE v % 300 = 0;
SELECT ced.deduplicate('"T"');
SELECT count(*), count(DISTINCT v) FROM "T";

INSERT INTO "T" VALUES (1, '1', 3, '{}'), (1400, NULL, 2800.0, '{}');
SELECT ced.deduplicate('"T"');
SELECT count(*) FROM "T";
INSERT INTO "T" VALUES (2, '1', 5, NULL), (2, '1', 5, NULL), (2, '1', 5, '[]');
DO $$
DECLARE
    hint text;
BEGIN
    PERFORM ced.deduplicate('"T"');
EXCEPTION WHEN unique_violation THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    EXECUTE substring(hint FROM 'DELETE FROM .*');
END
$$;
SELECT ced.deduplicate('"T"');
ALTER TABLE "T" OPTIONS (duplicates 'error');
SELECT count(*) FROM "T";
