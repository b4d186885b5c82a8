-- Values of every type come back as they went in, also after a merge and as an added column.
\i sql_tests/twins.psql

CREATE TYPE twins.mood AS ENUM ('up', 'dówn');
CREATE TYPE twins.pair AS (n integer, word text);
CREATE DOMAIN twins.positive AS integer CHECK (VALUE > 0);
CREATE DOMAIN twins.word AS varchar(5);
CREATE DOMAIN twins.price AS numeric(7, 2);
CREATE TYPE twins.span AS RANGE (subtype = float8);

CREATE TABLE twins.samples (type, texts) AS VALUES
    ('boolean', ARRAY['t', 'f']),
    ('smallint', ARRAY['-32768', '32767', '0']),
    ('integer', ARRAY['-2147483648', '2147483647', '0']),
    ('bigint', ARRAY['-9223372036854775808', '9223372036854775807', '0']),
    ('real', ARRAY['0.1', '-0', 'NaN', 'Infinity', '-Infinity', '1e-45', '3.4028235e38']),
    ('float8', ARRAY['0.1', '-0', 'NaN', 'Infinity', '-Infinity', '5e-324', '1.7976931348623157e308']),
    ('numeric', ARRAY['1.500', '-0.00', 'NaN', 'Infinity', '1e1000', '1e-1000']),
    ('numeric(5, 2)', ARRAY['999.99', '1']),
    ('numeric(18, 0)', ARRAY['-999999999999999999', '999999999999999999', 'NaN', '0', '10000']),
    ('numeric(18, 18)', ARRAY['NaN', '-.999999999999999999', '1e-18', '0', '.0001']),
    ('numeric(19, 1)', ARRAY['999999999999999999.9', 'NaN']),
    ('numeric(2, 5)', ARRAY['0.00099', '-0.00001']),
    ('numeric(3, -2)', ARRAY['99900', '149']),
    ('price', ARRAY['12345.675', 'NaN', '-0.004']),
    ('money', ARRAY['-12.34', '0']),
    ('text', ARRAY['', ' ', 'été', repeat('long ', 100000)]),
    ('varchar(3)', ARRAY['', 'été']),
    ('char(4)', ARRAY['', 'é ']),
    ('"char"', ARRAY['', 'x', '\377']),
    ('name', ARRAY['', 'été']),
    ('bytea', ARRAY['', '\x00ff00']),
    ('date', ARRAY['4714-11-24 BC', '5874897-12-31', 'infinity', '-infinity']),
    ('timestamp(0)', ARRAY['4714-11-24 BC', '294276-12-31 23:59:59', 'infinity', '-infinity']),
    ('timestamptz', ARRAY['4714-11-24 00:00Z BC', '294276-12-31 23:59:59.999999Z', 'infinity', '-infinity']),
    ('time', ARRAY['24:00', '00:00:00.000001']),
    ('timetz', ARRAY['12:00+15:59', '00:00-03:30']),
    ('interval', ARRAY['1 mon -30 days', '0', '178000000 years']),
    ('uuid', ARRAY['a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11']),
    ('json', ARRAY['{"é":  1, "é": 2}', 'null']),
    ('jsonb', ARRAY['{"é": [1.50, null, "\n"]}', 'null']),
    ('xml', ARRAY[E'<?xml version="1.0"?>\n\n<été/>', '']),
    ('jsonpath', ARRAY['$.a[*] ? (@ > 1)']),
    ('inet', ARRAY['192.0.2.1/24', '2001:db8::1']),
    ('cidr', ARRAY['192.0.2.0/24']),
    ('macaddr', ARRAY['08:00:2b:01:02:03']),
    ('macaddr8', ARRAY['08:00:2b:01:02:03:04:05']),
    ('bit(3)', ARRAY['101']),
    ('varbit', ARRAY['', '100000001']),
    ('point', ARRAY['(0.1,NaN)']),
    ('line', ARRAY['{1,2,3}']),
    ('lseg', ARRAY['[(0,0),(1,1)]']),
    ('box', ARRAY['(1,1),(0,0)']),
    ('path', ARRAY['[(0,0),(1,1)]', '((0,0),(1,1))']),
    ('polygon', ARRAY['((0,0),(1,1),(1,0))']),
    ('circle', ARRAY['<(0,0),1>']),
    ('tsvector', ARRAY['', 'été:1A,2 b']),
    ('tsquery', ARRAY['été:* & !(b <2> c)', '']),
    ('oid', ARRAY['0', '4294967295']),
    ('tid', ARRAY['(1,2)']),
    ('xid8', ARRAY['12345678901']),
    ('pg_lsn', ARRAY['16/B374D848']),
    ('pg_snapshot', ARRAY['10:20:10,14']),
    ('int2vector', ARRAY['1 2']),
    ('integer[]', ARRAY['{}', '{{1,NULL},{3,4}}', '[-1:0]={1,2}']),
    ('text[]', ARRAY['{"",NULL,été}']),
    ('tstzrange', ARRAY['empty', '[2024-01-01,)']),
    ('int4multirange', ARRAY['{}', '{[1,3),[5,7)}']),
    ('mood', ARRAY['up', 'dówn']),
    ('mood[]', ARRAY['{up,NULL,dówn}']),
    ('pair', ARRAY['(,)', '(1,été)']),
    ('pair[]', ARRAY['{"(1,a)",NULL}']),
    ('positive', ARRAY['1']),
    ('positive[]', ARRAY['{1,NULL}']),
    ('word', ARRAY['été']),
    ('span', ARRAY['(0.5,1]']);

CREATE FUNCTION twins.round_trip(type text, texts text[]) RETURNS SETOF text
LANGUAGE plpgsql SET client_min_messages = warning AS $body$
BEGIN
    CALL twins('t', format('(time timestamp, v %s)', type), $$series_columns 'v'$$);
    RETURN NEXT same(format($$INSERT INTO t SELECT 'epoch', v::%s FROM unnest(%L::text[]) AS v$$, type, texts));
    RETURN NEXT same(format('ALTER TABLE t ADD w %s DEFAULT %L', type, texts[1]));
    RETURN NEXT same($$INSERT INTO t VALUES ('epoch', NULL, NULL)$$);
    PERFORM ced.compact('t');
    RETURN NEXT same('UPDATE t SET v = w, w = v');
    RETURN NEXT same('SELECT count(v), count(*) FILTER (WHERE w IS NULL) FROM t');
    DROP FOREIGN TABLE ours.t;
    DROP TABLE heap.t;
END
$body$;
CREATE VIEW twins.verdict AS
SELECT count(DISTINCT type) AS types, count(*) AS steps,
       string_agg(type || ': ' || step, E'\n') FILTER (WHERE step !~ '^  same' OR step ~ 'error') AS failures
FROM samples, round_trip(type, texts) AS step;

TABLE verdict;

-- Binary forms hold text, which must not follow the client's encoding.
SET client_encoding = LATIN1;
TABLE verdict;
RESET client_encoding;

-- A numeric that is stored as digits keeps its bits, whichever groups of digits it has.
SELECT twins.round_trip(format('numeric(18, %s)', scale),
                        ARRAY(SELECT (left(digits, n) || 'e' || zeros - scale)::numeric * sign
                              FROM unnest(ARRAY['123456789012345678', '100000000000000001']) AS digits,
                                   generate_series(1, 18) AS n, generate_series(0, 18 - n) AS zeros,
                                   unnest(ARRAY[1, -1]) AS sign)::text[]) AS step
FROM generate_series(0, 18) AS scale GROUP BY 1 ORDER BY 1;
CALL twins('n', '(time timestamp, v price)');
SELECT same($$INSERT INTO n SELECT 'epoch', nullif(i % 3000, 7) * 12.5 - 900 FROM generate_series(1, 5000) AS i$$);
SELECT count(*) FROM (TABLE ours.n EXCEPT ALL TABLE heap.n) AS surplus;
SELECT same('SELECT numeric_send(v) FROM n');
SELECT same('SELECT count(v) FROM n WHERE v IS NOT NULL');
SELECT chunks('SELECT time FROM n WHERE v IS NULL');
CREATE FOREIGN TABLE t (time numeric(18, 0)) SERVER edge OPTIONS (time_column 'time');

-- Release 0.1 stored such a column as strings, just as a numeric without a precision still is.
CALL twins('o', '(time timestamp, few numeric, many numeric)', $$series_columns 'few'$$);
SELECT same($$INSERT INTO o SELECT 'epoch', (ARRAY[-0.05, 'NaN', NULL, 10000.00])[i % 4 + 1],
                                   CASE WHEN i > 9000 THEN round(i * -1.37, 2) END
              FROM generate_series(1, 40000) AS i$$);
SELECT same('ALTER TABLE o ADD filled numeric DEFAULT 1.50');
UPDATE pg_attribute SET atttypmod = (7 << 16) + 2 + 4
WHERE attrelid IN ('ours.o'::regclass, 'heap.o'::regclass) AND attnum > 1;
SELECT same($$INSERT INTO o VALUES ('epoch', 10000, 2.345, 7)$$);
SELECT same('TABLE o');
SELECT same('SELECT count(few), count(many), count(filled) FROM o WHERE few IS NOT NULL');
SELECT same('SELECT few, sum(many), min(filled) FROM o WHERE few > 0 GROUP BY 1');

SELECT ced.compact('o');
SELECT same('TABLE o');
DROP FOREIGN TABLE ours.n, ours.o;
DROP TABLE heap.n, heap.o;

-- Types without a lasting binary form are refused, however deeply they are nested.
CREATE FOREIGN TABLE t (time timestamp, v regclass) SERVER edge;
CREATE FOREIGN TABLE t (time timestamp, v aclitem[]) SERVER edge;
CALL twins('t', '(time timestamp, m mood, p pair, n positive)');
ALTER TABLE t ADD v regtype[];
ALTER TYPE pair ADD ATTRIBUTE v regrole;

-- A type's fields and rules cannot change under its stored values.
SELECT same($$INSERT INTO t VALUES ('epoch', 'up', (1, 'a'), 5)$$);
ALTER TYPE mood RENAME VALUE 'up' TO 'high';
ALTER TYPE mood ADD VALUE 'idle' BEFORE 'high';
ALTER TYPE pair RENAME ATTRIBUTE n TO number;
SELECT same($$SELECT m, (p).number FROM t WHERE m > 'idle'$$);
DROP TABLE heap.t;
ALTER TYPE pair ADD ATTRIBUTE extra integer;
ALTER TYPE pair DROP ATTRIBUTE word;
\set VERBOSITY sqlstate
ALTER TYPE pair ALTER ATTRIBUTE number TYPE real;
\set VERBOSITY default
ALTER DOMAIN positive ADD CHECK (VALUE > 10);
TABLE t;
