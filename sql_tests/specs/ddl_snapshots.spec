# A snapshot from before a change sees what it would see in a heap table, or fails.
setup
{
    CREATE EXTENSION IF NOT EXISTS ced_fdw;
    CREATE SERVER snapshots FOREIGN DATA WRAPPER ced_fdw;
    CREATE DOMAIN level AS integer;
    CREATE TYPE pair AS (n integer);
    CREATE TYPE state AS ENUM ('on');
    CREATE TABLE heap (time date, seen date, level level, pair pair, state state, n numeric(5, 1));
    CREATE FOREIGN TABLE ours (time date, seen date, level level, pair pair, state state, n numeric(5, 1)) SERVER snapshots;
    INSERT INTO heap VALUES ('2024-01-01', '2024-01-02', -1, ROW(1), 'on', 1);
    INSERT INTO ours TABLE heap;
}
teardown
{
    SET client_min_messages = warning;
    DROP TABLE heap, ours;
    DROP SERVER snapshots;
    DROP TYPE level, pair, state;
}

session old
setup { BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$BEGIN PERFORM 1; END$$; }
step heap { SELECT count(*) FROM heap; }
step ours { SELECT count(*) FROM ours; }
teardown { ROLLBACK; }

session new
step empty { DELETE FROM heap; DELETE FROM ours; }
step domain { ALTER DOMAIN level ADD CHECK (VALUE > 0); }
step volatile { ALTER TABLE heap ADD r float8 DEFAULT random(); ALTER TABLE ours ADD r float8 DEFAULT random(); }
step to_text { ALTER TABLE heap ALTER n TYPE text; ALTER TABLE ours ALTER n TYPE text; }
step unbounded { ALTER TABLE heap ALTER n TYPE numeric; ALTER TABLE ours ALTER n TYPE numeric; }
step field { ALTER TYPE pair ADD ATTRIBUTE m integer; }
step label { ALTER TYPE state RENAME VALUE 'on' TO 'running'; }
step retime { ALTER TABLE ours OPTIONS (time_column 'seen'); }
step late_default { ALTER TABLE ours ADD d integer DEFAULT 1, ALTER d SET DEFAULT 2; }

permutation empty domain heap ours
permutation empty volatile heap ours
permutation empty to_text heap ours
permutation empty unbounded heap ours
permutation empty field heap ours
permutation empty label heap ours
permutation empty retime heap ours
permutation empty late_default ours
