# A snapshot from before ced.convert does not take the new table for empty.
setup
{
    CREATE EXTENSION IF NOT EXISTS ced_fdw;
    CREATE SERVER converted FOREIGN DATA WRAPPER ced_fdw;
    CREATE TABLE readings (time date, n integer);
    INSERT INTO readings VALUES ('2024-01-01', 1);
}
teardown
{
    DROP TABLE readings;
    DROP SERVER converted;
}

session reader
step begin { BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$BEGIN PERFORM 1; END$$; }
step insert { INSERT INTO readings VALUES ('2024-01-02', 2); }
step count { SELECT count(*) FROM readings; }
step count_none { SELECT count(*) FROM readings WHERE time > '2030-01-01'; }
teardown { ROLLBACK; }

session converter
step convert { SELECT ced.convert('readings', 'converted'); }
step retype { ALTER TABLE readings ALTER n TYPE text; }

permutation begin convert count
permutation begin convert retype insert count
permutation convert begin count count_none
