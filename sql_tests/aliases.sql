-- Statements that say TABLE accept a ced_fdw table.
\i sql_tests/twins.psql
CREATE FOREIGN TABLE t (time date, gone integer, "A b" text, n integer, twice integer GENERATED ALWAYS AS (n * 2) STORED) SERVER edge;
ALTER TABLE t DROP gone;
CREATE FOREIGN TABLE child () INHERITS (t) SERVER edge;
INSERT INTO t VALUES ('2024-01-01', 'x,y', 1), ('2024-01-02', NULL, 2);
INSERT INTO child (time) VALUES ('2024-01-03');

COMMENT ON TABLE t IS 'readings';
SELECT obj_description('t'::regclass, 'pg_class');
COPY t TO STDOUT;
COPY ours.t (n, "A b") TO STDOUT (FORMAT csv, HEADER, NULL 'none', FORCE_QUOTE (n));
COPY t (n, n) TO STDOUT;
COPY t (missing) TO STDOUT;
COPY t (twice) TO STDOUT;

-- The table's own privileges apply, as they do to a heap.
CREATE ROLE regress_guest;
GRANT SELECT (n) ON t TO regress_guest;
CREATE TABLE p (time date, n integer) PARTITION BY RANGE (time);
CREATE FOREIGN TABLE p1 PARTITION OF p DEFAULT SERVER edge;
INSERT INTO p VALUES ('2024-01-01', 1), ('2024-01-01', 2);
ALTER TABLE p ENABLE ROW LEVEL SECURITY;
CREATE POLICY odd ON p USING (n = 1);
GRANT SELECT ON p TO regress_guest;
CREATE TABLE own ();
ALTER TABLE own OWNER TO regress_guest;
SET ROLE regress_guest;
COPY t (n) TO STDOUT;
COPY t TO STDOUT;
COPY p1 TO STDOUT;
COPY (TABLE p) TO STDOUT;
COMMENT ON TABLE t IS NULL;
DROP TABLE child;
DROP TABLE own, child;
RESET ROLE;
DROP OWNED BY regress_guest;
DROP ROLE regress_guest;

-- Other wrappers' tables are left to core.
CREATE FOREIGN DATA WRAPPER other;
CREATE SERVER other FOREIGN DATA WRAPPER other;
CREATE FOREIGN TABLE remote () SERVER other;
DROP TABLE remote;
DROP TABLE child, remote;
DROP FOREIGN DATA WRAPPER other CASCADE;

-- Lists of both kinds, with dependencies either way
CREATE TABLE heir () INHERITS (t);
CREATE VIEW v AS TABLE child;
CREATE FUNCTION twins.left_over() RETURNS text LANGUAGE sql AS
$$SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_class WHERE relnamespace = 'ours'::regnamespace$$;
DROP TABLE t;
DROP TABLE t, heir, child;
DROP TABLE heir, child, v;
DROP TABLE p1, heir, missing;
BEGIN READ ONLY;
DROP TABLE p1, heir;
ROLLBACK;
BEGIN;
DROP TABLE IF EXISTS missing, t, heir, t CASCADE;
SELECT left_over();
ROLLBACK;
DROP VIEW v;
DROP TABLE p, t, heir, p1, child;
SELECT left_over();
SELECT count(*) FROM ced.segment WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = relid);

-- A statement that is kept for the next call, and a rollup with its view
CREATE PROCEDURE twins.drop_t() LANGUAGE plpgsql AS $$BEGIN DROP TABLE IF EXISTS t; END$$;
CREATE FOREIGN TABLE t (time timestamptz) SERVER edge;
CREATE TABLE plain ();
SELECT ced.create_rollup('daily', $$SELECT date_trunc('day', time) AS time, count(*) FROM t GROUP BY 1$$);
DROP TABLE plain, daily;
CALL drop_t();
CREATE TABLE t ();
CALL drop_t();
SELECT left_over();
