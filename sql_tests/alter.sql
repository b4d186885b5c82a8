-- Columns come, go and change their names without a rewrite.
\i sql_tests/twins.psql
CALL twins('t', '(time timestamptz, device varchar(5), n integer, gone text)', $$time_column 'time', series_columns 'device, gone'$$);
SELECT same($$INSERT INTO t SELECT to_timestamp(i), 'd' || i % 3, i, 'x' FROM generate_series(1, 3000) AS i$$);
SELECT ced.compact('t');
SELECT segment FROM ced.segments WHERE relation = 't'::regclass \gset

SELECT same($$ALTER TABLE t ADD plain integer, ADD filled float8 NOT NULL DEFAULT 2.5, ADD tags jsonb DEFAULT '{"a": 1}'$$);
SELECT same($$ALTER TABLE t ADD COLUMN IF NOT EXISTS filled float8 DEFAULT 9$$);
SELECT same($$ALTER TABLE t ADD added timestamptz DEFAULT now()$$);
SELECT same($$ALTER TABLE t ALTER filled SET DEFAULT 4$$);
SELECT same($$INSERT INTO t (time, plain) VALUES ('2024-01-01', 1)$$);
SELECT same($$SELECT filled, count(*), count(plain), sum(filled) FROM t WHERE filled < 3 GROUP BY 1$$);
SELECT same($$ALTER TABLE t DROP gone$$);
SELECT same($$ALTER TABLE t ADD gone integer$$);
SELECT same($$ALTER TABLE t RENAME time TO "Taken At"$$);
SELECT same($$ALTER TABLE t RENAME device TO time$$);
SELECT same($$ALTER TABLE t RENAME TO u$$);
SELECT ftoptions FROM pg_foreign_table WHERE ftrelid = 'u'::regclass;
SELECT same($$ALTER TABLE u ALTER time TYPE varchar(10)$$);
SELECT same($$ALTER TABLE u ALTER time TYPE text COLLATE "C"$$);
SELECT rows FROM ced.segments WHERE segment = :'segment';

BEGIN;
SELECT same($$ALTER TABLE u DROP filled, ADD other integer DEFAULT 1$$);
ROLLBACK;
SELECT same($$ALTER TABLE u ADD other text$$);
SELECT same($$UPDATE u SET plain = 2 WHERE n < 10 RETURNING *$$);

-- A domain's default and rules apply to the old rows.
CREATE DOMAIN twins.level AS integer NOT NULL DEFAULT 3;
SELECT same($$ALTER TABLE u ADD level level DEFAULT NULL$$);
SELECT same($$ALTER TABLE u ADD level level$$);
SELECT same($$ALTER TABLE u ADD broken integer DEFAULT 1 / 0$$);
DROP DOMAIN level CASCADE;
SELECT same($$TABLE u$$);

-- A new value for each row is refused while there are rows.
ALTER TABLE u ADD luck float8 DEFAULT random();
ALTER TABLE u ADD twice integer GENERATED ALWAYS AS (n * 2) STORED;
ALTER TABLE u ADD id serial;
ALTER TABLE u ADD z integer DEFAULT 1, ALTER z SET DEFAULT 2;
ALTER TABLE u DROP "Taken At";
SELECT same($$TABLE u$$);

SELECT same($$DELETE FROM u$$);
SELECT same($$ALTER TABLE u ALTER n TYPE bigint, ALTER filled TYPE numeric, ADD twice bigint GENERATED ALWAYS AS (plain * 2) STORED$$);
SELECT same($$INSERT INTO u ("Taken At", n, plain) VALUES ('2024-01-01', 5000000000, 4) RETURNING n, filled, twice$$);
