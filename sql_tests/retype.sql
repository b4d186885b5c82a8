-- A column's type changes under its rows, as on a heap.
\i sql_tests/twins.psql
CREATE FUNCTION twins.rewrites(statement text, name text DEFAULT 'ours.t') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    old uuid[] := ARRAY(SELECT segment FROM ced.segments WHERE relation = name::regclass);
    outcome text := same(statement);
BEGIN
    RETURN outcome || CASE WHEN EXISTS (SELECT FROM ced.segments WHERE relation = name::regclass AND segment = ANY (old))
                           THEN '; segments stay' ELSE '; rewritten' END;
END
$$;
CALL twins('t', $$(time timestamp(3) NOT NULL, device varchar(5), gone text, n smallint CHECK (n >= 0), v real,
                   price numeric(7, 2), word text DEFAULT '7')$$, $$series_columns 'device', chunk_rows '1024'$$);
SELECT same($$INSERT INTO t SELECT timestamp '2024-01-01' + i * interval '1 s', 'd' || i % 3, 'x', i, nullif(i % 50, 0) / 10.0, i / 7.0, i
              FROM generate_series(1, 9000) AS i$$);
SELECT same($$DELETE FROM t WHERE n % 11 = 0$$);
SELECT same($$ALTER TABLE t DROP gone, ADD filled real DEFAULT 0.1, ADD label text DEFAULT '12', ADD small smallint DEFAULT -3$$);
SELECT same($$INSERT INTO t VALUES ('2023-01-01', NULL, 1, 'NaN', 'NaN', NULL, 2.3, '13', 4)$$);

-- These keep the stored values.
CREATE DOMAIN twins.free AS text;
SELECT rewrites($$ALTER TABLE t ALTER device TYPE varchar(9), ALTER time TYPE timestamp(6), ALTER price TYPE numeric(12, 2)$$);
SELECT rewrites($$ALTER TABLE t ALTER device TYPE text USING device::text, ALTER label TYPE free$$);
SELECT rewrites($$ALTER TABLE t ALTER n TYPE integer, ALTER small TYPE bigint$$);
SELECT rewrites($$ALTER TABLE t ALTER n TYPE bigint USING n::bigint, ALTER v TYPE float8, ALTER filled TYPE float8$$);
SELECT same($$INSERT INTO t (time, device, n, v, small) VALUES ('2024-01-01 01:00', 'd1', 5000000000, 0.1, 6000000000)$$);
SELECT same($$SELECT device, sum(n), max(v), min(filled), sum(small), count(*) FILTER (WHERE v = 0.1) FROM t WHERE v > 0.1 OR n > 10 GROUP BY 1$$);
SELECT same($$SELECT v, count(*) FROM t WHERE v <= 0.3 GROUP BY 1$$);
SELECT same($$SELECT n, v * 3 FROM t WHERE n IN (5, 5000000000) OR v = 0.1::real$$);
SELECT ced.compact('t');
SELECT same($$TABLE t$$);

-- These do not.
SELECT rewrites($$ALTER TABLE t ALTER price TYPE numeric(12, 1), ALTER v TYPE real$$);
SELECT rewrites($$ALTER TABLE t ALTER price TYPE numeric$$);
SELECT rewrites($$ALTER TABLE t ALTER word DROP DEFAULT, ALTER word TYPE integer USING word::integer + 1, ALTER word SET DEFAULT 8$$);
SELECT rewrites($$ALTER TABLE t ALTER v TYPE real USING filled, ALTER filled TYPE float8 USING v$$);
SELECT rewrites($$ALTER TABLE t ALTER label DROP DEFAULT, ALTER label TYPE jsonb USING jsonb_build_array(label, small, t.tableoid = 0), DROP small, ADD late integer NOT NULL DEFAULT 4$$);
SELECT rewrites($$ALTER TABLE t ALTER late TYPE text, ALTER device TYPE integer USING substr(device, 2)::integer$$);
SELECT same($$SELECT device, late, count(*), sum(word) FROM t WHERE device > 0 GROUP BY 1, 2$$);
SELECT same($$INSERT INTO t (time) VALUES ('2025-01-01') RETURNING word, late$$);

-- A failure leaves the table as it was.
CREATE DOMAIN twins.little AS bigint CHECK (VALUE < 100);
SELECT rewrites($$ALTER TABLE t ALTER n TYPE integer$$);
SELECT rewrites($$ALTER TABLE t ALTER n TYPE little$$);
SELECT rewrites($$ALTER TABLE t ALTER n TYPE date$$);
SELECT rewrites($$ALTER TABLE t ALTER n TYPE bigint USING n - 5$$);
SELECT rewrites($$ALTER TABLE t ALTER n TYPE bigint USING (SELECT 1)$$);
SELECT rewrites($$ALTER TABLE t ALTER n TYPE bigint USING missing$$);
SELECT rewrites($$ALTER TABLE t ALTER missing TYPE bigint$$);
SELECT rewrites($$ALTER TABLE t ALTER late TYPE text USING nullif(late, '4')$$);
SELECT rewrites($$ALTER TABLE t ALTER late TYPE date USING late::date$$);
SELECT rewrites($$ALTER TABLE t ALTER word TYPE varchar(2)$$);
SELECT same($$ALTER TABLE IF EXISTS missing ALTER n TYPE text USING n$$);
ALTER TABLE t ALTER v TYPE regclass USING 1;
ALTER TABLE t ALTER time TYPE text;
ALTER TABLE t DROP time, ALTER late TYPE name;
CREATE VIEW w AS SELECT n FROM t;
\set VERBOSITY terse
ALTER TABLE t ALTER n TYPE text;
\set VERBOSITY default
DROP VIEW w;

-- Rows of the same transaction, and rollbacks
BEGIN;
SELECT same($$INSERT INTO t (time, n) VALUES ('2022-01-01', 3)$$);
SELECT same($$DELETE FROM t WHERE n BETWEEN 100 AND 200$$);
SELECT rewrites($$ALTER TABLE t ALTER word TYPE text$$);
SAVEPOINT s;
SELECT rewrites($$ALTER TABLE t ALTER word TYPE numeric USING length(word), ALTER word DROP DEFAULT$$);
SELECT same($$UPDATE t SET word = word + 0.5 WHERE n < 50$$);
ROLLBACK TO s;
SELECT same($$SELECT max(word) FROM t$$);
DECLARE c CURSOR FOR TABLE t;
ALTER TABLE t ALTER n TYPE text;
ROLLBACK;
SELECT same($$SELECT max(word) FROM t$$);

-- The time column stays the time column.
CALL twins('e', '(noted text, time timestamp, device text)', $$series_columns 'device', duplicates 'replace'$$);
ALTER TABLE heap.e ADD UNIQUE (device, time);
SELECT same($$INSERT INTO e SELECT '2020-01-01', timestamp '2024-01-01' + i * interval '7 h', 'Dd' || i % 2 FROM generate_series(1, 99) AS i$$);
SELECT same($$ALTER TABLE e ALTER time TYPE timestamptz USING time AT TIME ZONE 'Asia/Tokyo'$$);
SELECT ftoptions FROM pg_foreign_table WHERE ftrelid = 'e'::regclass;
SELECT same($$ALTER TABLE e ALTER noted TYPE timestamptz USING noted::timestamptz$$);
SELECT same($$ALTER TABLE e ALTER time TYPE integer USING extract(epoch FROM time)$$);
SELECT same($$ALTER TABLE e ALTER time TYPE bigint$$);
SELECT ftoptions FROM pg_foreign_table WHERE ftrelid = 'e'::regclass;
SELECT same($$SELECT count(*) FROM e WHERE time > 1705000000$$);
ALTER TABLE e ALTER time TYPE bigint USING NULL;

ALTER TABLE e ALTER device TYPE varchar(9), OPTIONS (DROP time_column);
CREATE FOREIGN TABLE filled (noted text, day date, n integer) SERVER edge OPTIONS (retention '1000 years');
CREATE FOREIGN TABLE bare (noted text, day date, n integer) SERVER edge;
CREATE FOREIGN TABLE bare_clock (time timestamp, seen timestamp) SERVER edge;
INSERT INTO filled VALUES ('2020-01-01', '2024-01-01', 1);
ALTER TABLE filled ADD other date;
SELECT ftoptions FROM pg_foreign_table WHERE ftrelid = 'filled'::regclass;
ALTER TABLE filled ADD updated timestamp DEFAULT '1000-01-01';
ALTER TABLE bare ADD updated timestamp;
ALTER TABLE bare_clock ALTER time TYPE bigint USING extract(epoch FROM time);
SELECT ftrelid::regclass::text, ftoptions FROM pg_foreign_table WHERE ftrelid::regclass::text ~ '^(filled|bare)' ORDER BY 1;
SELECT min_time::date = day, updated < day FROM ced.segments, filled WHERE relation = 'filled'::regclass;
DROP TABLE filled, bare, bare_clock;

-- Rows whose keys become equal are not merged, whatever "duplicates" says.
SELECT same($$ALTER TABLE e ALTER time TYPE bigint USING time / 86400$$);
SELECT same($$ALTER TABLE e ALTER device TYPE text USING lower(device)$$);
SELECT same($$INSERT INTO e SELECT NULL, time, device FROM e ON CONFLICT (device, time) DO UPDATE SET noted = NULL$$);
ALTER TABLE e ALTER device TYPE float8 USING 1;

-- Options that need a kind of time hold it to that kind.
CALL twins('k', '(time date, n integer, twice integer GENERATED ALWAYS AS (n * 2) STORED)', $$retention '1000 years', chunk_rows '1024'$$);
SELECT same($$INSERT INTO k SELECT date '2024-01-01' + i / 10, i FROM generate_series(1, 3000) AS i$$);
SELECT same($$SELECT time, sum(n) FROM k WHERE time > '2024-09-01' GROUP BY 1$$), chunks($$TABLE k$$), chunks($$SELECT n FROM k WHERE time > '2024-09-01'$$);
ALTER TABLE k ALTER time TYPE integer USING extract(epoch FROM time);
ALTER TABLE k ALTER time TYPE integer USING extract(epoch FROM time), OPTIONS (time_unit 's');
ALTER TABLE heap.k ALTER time TYPE integer USING extract(epoch FROM time);
SELECT same($$SELECT time / 604800, sum(n) FROM k WHERE time > 1725148800 GROUP BY 1$$), chunks($$SELECT n FROM k WHERE time > 1725148800$$);
ALTER TABLE k ALTER time TYPE timestamptz USING to_timestamp(time);
ALTER TABLE k OPTIONS (DROP time_unit), ALTER time TYPE timestamptz USING to_timestamp(time);
ALTER TABLE heap.k ALTER time TYPE timestamptz USING to_timestamp(time);

-- A generated column
SELECT rewrites($$ALTER TABLE k ALTER twice TYPE bigint$$, 'k');
SELECT rewrites($$ALTER TABLE k ALTER twice TYPE numeric(9, 1)$$, 'k');
SELECT rewrites($$ALTER TABLE k ALTER n TYPE bigint$$, 'k');
SELECT same($$INSERT INTO k VALUES ('2025-01-01', 4) RETURNING twice$$);
DROP TABLE k, heap.k;

-- Partitions of both kinds, with columns in another order
CREATE TABLE heap.p (time date NOT NULL, n text CHECK (n IS NOT NULL), v real) PARTITION BY RANGE (time);
CREATE TABLE twins.rest PARTITION OF heap.p DEFAULT;
CREATE TABLE p (LIKE heap.p INCLUDING ALL) PARTITION BY RANGE (time);
CREATE TABLE p_rest PARTITION OF p DEFAULT;
CREATE FOREIGN TABLE p_old (v real, n text CONSTRAINT p_n_check CHECK (n IS NOT NULL), time date NOT NULL) SERVER edge;
ALTER TABLE p ATTACH PARTITION p_old FOR VALUES FROM (MINVALUE) TO ('2024-02-01');
CREATE TRIGGER quiet BEFORE UPDATE ON p FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
ALTER TABLE p_old DISABLE TRIGGER quiet;
SELECT same($$INSERT INTO p SELECT date '2024-01-01' + i, i, i / 3.0 FROM generate_series(1, 60) AS i$$);
SELECT rewrites($$ALTER TABLE p ALTER v TYPE numeric$$, 'p_old');
SELECT rewrites($$ALTER TABLE p ALTER n TYPE integer USING n::integer + v, ALTER n SET DEFAULT 1$$, 'p_old');
SELECT rewrites($$ALTER TABLE p ALTER n TYPE integer USING 1 / (n - 60)$$, 'p_old');
SELECT pg_get_expr(relpartbound, tgrelid), tgenabled FROM pg_trigger JOIN pg_class AS c ON c.oid = tgrelid WHERE relname = 'p_old';
ALTER TABLE p ALTER n TYPE text USING n, ADD other integer;
\set VERBOSITY sqlstate
ALTER TABLE p_old ALTER n TYPE text USING n;
\set VERBOSITY default

-- Inheritance
CALL twins('parent', '(time date, n text)');
CALL twins('child', '(extra integer) INHERITS (parent)');
SELECT same($$INSERT INTO parent VALUES ('2024-01-01', '1')$$), same($$INSERT INTO child VALUES ('2024-01-02', '2', 3)$$);
SELECT same($$ALTER TABLE parent ALTER n TYPE integer USING n::integer * 2$$);
CREATE TABLE plain () INHERITS (parent);
ALTER TABLE parent ALTER n TYPE text USING n || '!';
SELECT same($$ALTER TABLE parent ALTER n TYPE text$$);

-- A rollup holds the columns that it reads, and is not disturbed by the others.
SELECT ced.create_rollup('daily', $$SELECT date_trunc('day', time) AS time, max(n) FROM t GROUP BY 1$$);
\set VERBOSITY sqlstate
ALTER TABLE t ALTER n TYPE numeric;
ALTER TABLE daily ALTER max TYPE numeric;
\set VERBOSITY default
SELECT rewrites($$ALTER TABLE t ALTER word TYPE text$$);
SELECT count(*) FROM ced.change;
DROP TABLE daily;

-- Only the owner may wait for the table, or have it read.
CREATE ROLE regress_retyper;
SET ROLE regress_retyper;
ALTER TABLE t ALTER n TYPE integer USING 1 / 0;
RESET ROLE;
DROP ROLE regress_retyper;

-- An enum's label, wherever it is stored
CREATE TYPE twins.state AS ENUM ('on', 'off', 'broken');
CREATE TYPE twins.event AS (state state, n integer);
CREATE DOMAIN twins.known AS state NOT NULL;
CALL twins('s', '(time timestamptz, state state, history state[], event event, n integer)', $$series_columns 'state', duplicates 'error'$$);
SELECT same($$INSERT INTO s SELECT to_timestamp(i), s, ARRAY[s, NULL, 'off'], (s, i)::event, i
              FROM generate_series(1, 9000) AS i, LATERAL (SELECT (enum_range(NULL::state))[i % 4]) AS e (s)$$);
SELECT same($$DELETE FROM s WHERE n % 7 = 0$$), same($$ALTER TABLE s ADD known known DEFAULT 'off'$$);
SELECT same($$INSERT INTO s VALUES ('2024-01-01', 'off', NULL, NULL, 0, 'on')$$);
ALTER TYPE state RENAME VALUE 'off' TO 'idle';
SELECT same($$SELECT state, known, count(*) FROM s WHERE state = 'idle' GROUP BY 1, 2$$), same($$TABLE s$$);
BEGIN;
ALTER TYPE state RENAME VALUE 'on' TO 'off';
SELECT same($$TABLE s$$);
ROLLBACK;
ALTER TYPE state RENAME VALUE 'missing' TO 'other';
SELECT same($$TABLE s$$);
CREATE TYPE twins.next_state AS ENUM ('broken', 'idle', 'on');
SELECT same($$ALTER TABLE s ALTER state TYPE next_state USING state::text::next_state$$);

-- A rollup follows the label, also where it has made text of it.
SELECT ced.create_rollup('states', $$SELECT date_trunc('year', time) AS time, state, state::text AS label, count(*) FROM s GROUP BY 1, 2$$);
ALTER TYPE next_state RENAME VALUE 'idle' TO 'resting';
SELECT ced.refresh('states') > 0;
SELECT * FROM states ORDER BY 1, 2;
DROP TABLE states;
