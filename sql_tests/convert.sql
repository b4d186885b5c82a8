-- ced.convert carries a heap table's traits over, or refuses.
\i sql_tests/twins.psql
CREATE ROLE regress_owner;
CREATE ROLE regress_reader;
GRANT CREATE ON SCHEMA ours TO regress_owner;
CREATE FUNCTION twins.stamp() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.note := TG_NAME; RETURN NEW; END$$;
CREATE FUNCTION twins.traits(t regclass) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT concat_ws(' ', relowner::regrole, obj_description(t, 'pg_class'), pg_get_expr(relpartbound, t)) FROM pg_class WHERE oid = t
    UNION ALL SELECT concat_ws(' ', relname, aclexplode(coalesce(relacl, acldefault('r', relowner)))) FROM pg_class
              WHERE oid = t OR (relkind = 'S' AND relacl IS NOT NULL)
    UNION ALL SELECT concat_ws(' ', row_number() OVER (ORDER BY attnum), attname, atttypid, atttypmod, attcollation, attnotnull, attidentity,
                               attgenerated, attacl, attstattarget, col_description(t, attnum), pg_get_expr(adbin, t), pg_get_serial_sequence(t::text, attname))
              FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (t, attnum) WHERE attrelid = t AND attnum > 0 AND NOT attisdropped
    UNION ALL SELECT concat_ws(' ', conname, pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint')) FROM pg_constraint
              WHERE conrelid = t AND contype IN ('c', 'n')
    UNION ALL SELECT concat_ws(' ', pg_get_triggerdef(oid), tgenabled, obj_description(oid, 'pg_trigger')) FROM pg_trigger WHERE tgrelid = t
    UNION ALL SELECT s::text FROM pg_sequences AS s WHERE schemaname = 'ours'
$$;

-- Says whether the traits and the rows are still the same, and gives the options.
CREATE FUNCTION twins.converted(name text, VARIADIC options text[] DEFAULT '{}') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    query text := format('SELECT array_agg(x ORDER BY x) FROM (SELECT traits(%L) UNION ALL SELECT q::text FROM %1$s AS q) AS u (x)', name);
    old text[];
    new text[];
    result regclass;
BEGIN
    EXECUTE query INTO old;
    result := ced.convert(name::regclass, 'edge', VARIADIC options);
    EXECUTE query INTO new;
    RETURN concat_ws(' ', result, CASE WHEN old = new THEN 'is the same' ELSE 'DIFFERS' END,
                     (SELECT string_agg(x, '; ') FROM (SELECT unnest(old) EXCEPT SELECT unnest(new)) AS d (x)),
                     (SELECT ftoptions FROM pg_foreign_table WHERE ftrelid = result));
END
$$;

CREATE TABLE "My T" (
    id bigint GENERATED ALWAYS AS IDENTITY (START 10 INCREMENT 5), number serial, created timestamptz DEFAULT now(), gone integer,
    "Taken At" timestamptz, "a,b" varchar(8) COLLATE "C", v float8 NOT NULL DEFAULT 0.30000000000000004::float8 CHECK (v >= 0),
    twice float8 GENERATED ALWAYS AS (v * 2) STORED, note text DEFAULT 'it''s', PRIMARY KEY ("a,b", "Taken At") INCLUDE (v),
    UNIQUE (id, "Taken At", "a,b"));
ALTER TABLE "My T" DROP gone, ALTER v SET STATISTICS 7, OWNER TO regress_owner;
INSERT INTO "My T" ("Taken At", "a,b", v) SELECT to_timestamp(-i), 'd' || i % 3, i FROM generate_series(1, 9000) AS i;
ALTER TABLE "My T" ADD CONSTRAINT small CHECK (v < 100) NOT VALID;
CREATE INDEX ON "My T" (v);
CREATE TRIGGER first BEFORE INSERT ON "My T" FOR EACH ROW WHEN (NEW.v < 5) EXECUTE FUNCTION stamp();
CREATE TRIGGER second BEFORE INSERT ON "My T" FOR EACH ROW EXECUTE FUNCTION stamp();
ALTER TABLE "My T" DISABLE TRIGGER second;
COMMENT ON TABLE "My T" IS 'a ''table''';
COMMENT ON COLUMN "My T".note IS 'a column';
COMMENT ON CONSTRAINT small ON "My T" IS 'a check';
COMMENT ON TRIGGER first ON "My T" IS 'a trigger';
GRANT SELECT, UPDATE (note) ON "My T" TO regress_reader WITH GRANT OPTION;
GRANT INSERT ON "My T" TO PUBLIC;
GRANT USAGE ON "My T_id_seq", "My T_number_seq" TO regress_reader;
REVOKE TRUNCATE ON "My T" FROM regress_owner;
ALTER DEFAULT PRIVILEGES IN SCHEMA ours GRANT DELETE ON TABLES TO regress_reader;

SET ROLE regress_reader;
SELECT ced.convert('"My T"', 'edge');
SET ROLE regress_owner;
SELECT ced.convert('"My T"', 'edge');
RESET ROLE;
GRANT USAGE ON FOREIGN SERVER edge TO regress_owner;
BEGIN;
SET LOCAL ROLE regress_owner;
SELECT converted('"My T"');
ROLLBACK;
SET extra_float_digits = 0;
SELECT converted('"My T"', 'duplicates', 'replace', 'chunk_rows', '1024');
RESET extra_float_digits;
INSERT INTO "My T" ("Taken At", "a,b") VALUES (to_timestamp(-1), 'd1') RETURNING id, number, v, twice, note;
SELECT count(*), pushed('SELECT count(*) FROM "My T"') FROM "My T";
DROP TABLE "My T";
SELECT count(*) FROM pg_class WHERE relnamespace = 'ours'::regnamespace;

-- Keys
CREATE TABLE a (item integer, clock integer, UNIQUE (item, clock));
INSERT INTO a VALUES (1, 1), (NULL, 1);
SELECT converted('a');
SELECT converted('a', 'time_column', 'clocks');
ALTER TABLE a ALTER item SET (n_distinct = 5);
SELECT converted('a', 'time_column', 'clock');
CREATE UNIQUE INDEX ON a (item, clock) NULLS NOT DISTINCT;
SELECT converted('a', 'time_column', 'clock', 'duplicates', 'keep');
SELECT converted('a', 'time_column', 'clock', 'series_columns', 'item');
SELECT 'n_distinct=5' = ANY (attoptions) FROM pg_attribute WHERE (attrelid, attname) = ('a'::regclass, 'item');
CREATE TABLE nulls (time date, tag text, n integer, UNIQUE (tag, time), UNIQUE NULLS NOT DISTINCT (n, tag, time));
INSERT INTO nulls VALUES ('2024-01-01', NULL, 1), ('2024-01-01', NULL, 2);
SELECT converted('nulls', 'duplicates', 'ignore');
ALTER TABLE nulls DROP CONSTRAINT nulls_tag_time_key;
SELECT converted('nulls');
CREATE TABLE b (day date PRIMARY KEY, n integer);
SELECT converted('b', 'series_columns', 'n');
SELECT converted('b');
CREATE TABLE c (time timestamp, n integer);
INSERT INTO c VALUES ('2024-01-01', 1), ('2024-01-01', 2), (NULL, 3);
SELECT converted('c');
DELETE FROM c WHERE time IS NULL;
SELECT converted('c', 'duplicates', 'Replace');

-- Bad arguments
SELECT ced.convert('c', 'missing');
SELECT ced.convert('c', 'edge', 'sync');
SELECT ced.convert('c', 'edge', 'sync', NULL);
SELECT ced.convert('c', 'edge', 'paths', 'root.*');
\set VERBOSITY sqlstate
SELECT ced.convert('c', 'edge', 'sync', $$off'); SELECT 1; --$$);
\set VERBOSITY default
SELECT ced.convert('b', 'edge');
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT ced.convert('c', 'edge');
ROLLBACK;
SELECT converted('c');

-- Everything in the way is named at once.
CREATE TABLE d (id integer PRIMARY KEY, time timestamp, up integer REFERENCES d, UNIQUE (time) DEFERRABLE);
CREATE UNIQUE INDEX partial ON d (time) WHERE id > 0;
CREATE TABLE d_child () INHERITS (d);
CREATE VIEW d_view AS TABLE d;
CREATE POLICY d_policy ON d USING (true);
CREATE TRIGGER d_trigger AFTER INSERT ON d REFERENCING NEW TABLE AS added EXECUTE FUNCTION stamp();
CREATE FUNCTION d_function(d) RETURNS integer RETURN 1;
ALTER TABLE d ENABLE ROW LEVEL SECURITY;
GRANT SELECT ON d TO regress_owner WITH GRANT OPTION;
SET ROLE regress_owner;
GRANT SELECT ON d TO PUBLIC;
RESET ROLE;
SELECT ced.convert('d', 'edge');
SELECT ced.convert('d_child', 'edge');
SELECT relkind FROM pg_class WHERE oid = 'd'::regclass;

-- No stored value changes, and no default, whatever the settings.
CREATE FUNCTION calibrated(integer) RETURNS numeric IMMUTABLE RETURN $1 * 1.11;
CREATE TABLE g (time date, raw integer, value numeric(5, 1) GENERATED ALWAYS AS (calibrated(raw)) STORED, tags text[] DEFAULT '{NULL}');
INSERT INTO g VALUES ('2024-01-01', 1), ('2024-01-02', NULL);
CREATE OR REPLACE FUNCTION calibrated(integer) RETURNS numeric IMMUTABLE RETURN $1 * 2.22;
SELECT ced.convert('g', 'edge');
UPDATE g SET raw = raw;
SET array_nulls = off;
SELECT ced.convert('g', 'edge');
RESET array_nulls;
INSERT INTO g VALUES ('2024-01-03', 2);
SELECT raw, value, tags[1] IS NULL AS has_null FROM g ORDER BY time;

-- A partition stays one.
CREATE TABLE p (time date NOT NULL, note text CHECK (note <> '')) PARTITION BY RANGE (time);
CREATE TABLE p1 PARTITION OF p FOR VALUES FROM ('2024-01-01') TO ('2024-02-01');
CREATE INDEX ON p (time);
CREATE TRIGGER cloned BEFORE INSERT ON p FOR EACH ROW EXECUTE FUNCTION stamp();
INSERT INTO p VALUES ('2024-01-05');
SELECT ced.convert('p', 'edge');
ALTER TABLE p ADD PRIMARY KEY (time);
SELECT converted('p1');
ALTER TABLE p DROP CONSTRAINT p_pkey;
SELECT converted('p1');
TABLE p;

SET client_min_messages = warning;
DROP SCHEMA ours CASCADE;
DROP OWNED BY regress_owner, regress_reader;
DROP ROLE regress_owner, regress_reader;
