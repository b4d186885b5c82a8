# A parent is locked before its partition, nothing before the right to it is checked,
# and a statement on other tables waits for nothing of ours.
setup
{
    CREATE EXTENSION IF NOT EXISTS ced_fdw;
    CREATE SERVER locks FOREIGN DATA WRAPPER ced_fdw;
    CREATE TYPE state AS ENUM ('on');
    CREATE TABLE p (time date, state state) PARTITION BY RANGE (time);
    CREATE TABLE p_heap PARTITION OF p FOR VALUES FROM ('2024-01-01') TO ('2025-01-01');
    CREATE FOREIGN TABLE p_ours PARTITION OF p FOR VALUES FROM ('2025-01-01') TO ('2026-01-01') SERVER locks;
    INSERT INTO p VALUES ('2024-01-01', 'on'), ('2025-01-01', 'on');
    CREATE TABLE shape (n integer);
    CREATE FOREIGN TABLE shapes (time date, shape shape) SERVER locks;
    CREATE TABLE plain ();
    CREATE ROLE regress_locker;
    ALTER TABLE p_heap OWNER TO regress_locker;
    GRANT USAGE ON FOREIGN SERVER locks TO regress_locker;
    GRANT CREATE ON SCHEMA public TO regress_locker;
}
teardown
{
    SET client_min_messages = warning;
    DROP SERVER locks CASCADE;
    DROP TABLE IF EXISTS p, shape, plain;
    DROP TYPE state;
    DROP FUNCTION IF EXISTS idle CASCADE;
    DROP OWNED BY regress_locker;
    DROP ROLE regress_locker;
}

session reader
step r_parent { BEGIN; LOCK TABLE ONLY p IN ACCESS SHARE MODE; }
step r_shape { BEGIN; LOCK TABLE shape; }
step r_convert
{
    CREATE FUNCTION idle() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';
    CREATE EVENT TRIGGER idle ON ddl_command_end EXECUTE FUNCTION idle();
    ALTER TABLE plain ADD time date;
    COMMIT;
    BEGIN;
    SELECT ced.convert('plain', 'locks');
}
step r_read { SELECT count(*) FROM p; COMMIT; }

session changer
step c_convert { SELECT ced.convert('p_heap', 'locks'); }
step c_drop { DROP TABLE plain, p_ours; }
step c_relabel { ALTER TYPE state RENAME VALUE 'on' TO 'running'; }
step c_role { SET ROLE regress_locker; }
step c_plain { ALTER TABLE plain ADD n integer; }
teardown { RESET ROLE; }

permutation r_parent c_convert r_read
permutation r_parent c_drop r_read
permutation r_parent c_relabel r_read
permutation r_parent c_role c_convert c_drop r_read
permutation r_shape c_plain r_read

# End triggers have then run before the new column was filled.
permutation r_parent r_convert c_plain r_read
