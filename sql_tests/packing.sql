-- The option "compression"
\i sql_tests/twins.psql
CREATE FUNCTION bytes() RETURNS numeric LANGUAGE sql RETURN (SELECT sum(bytes) FROM ced.segments WHERE relation::text = 'r');
CALL twins('r', '(time timestamptz NOT NULL, device text, wind float8, rpm int)', $$compression 'quick', series_columns 'device'$$);
SELECT same($$INSERT INTO r SELECT timestamptz '2025-01-01' + i * interval '1 s', 'press-' || i % 3,
                                nullif(abs((hashint4(i) % 4) * (hashint4(-i) % 3)), 2) * 1.1507794480235425, i * 7919 % 60 * 1000
           FROM generate_series(1, 20000) AS i$$);
SELECT ced.compact('r');
SELECT bytes() AS quick \gset

-- ced.compact() repacks in either direction, and then leaves the files alone.
ALTER FOREIGN TABLE r OPTIONS (SET compression 'tight');
SELECT ced.compact('r');
SELECT bytes() AS tight, segment FROM ced.segments WHERE relation = 'r'::regclass \gset
SELECT :tight < :quick * 0.8 AS smaller;
SELECT same('TABLE r');
SELECT ced.compact('r');
SELECT segment = :'segment' AS kept FROM ced.segments WHERE relation = 'r'::regclass;
ALTER FOREIGN TABLE r OPTIONS (SET compression 'quick');
SELECT ced.compact('r');
SELECT bytes() = :quick AS quick_again;

-- By default, a small table is packed tightly, and no longer once it has grown.
ALTER FOREIGN TABLE r OPTIONS (DROP compression);
SELECT ced.compact('r');
SELECT bytes() = :tight AS tight_again;
SELECT same($$INSERT INTO r SELECT time + n * interval '20000 s', device, wind, rpm FROM r, generate_series(1, 13) AS n$$);
SELECT ced.compact('r');
SELECT bytes() > 14 * :tight / 0.8 AS quick_again;
SELECT same('SELECT device, count(wind), max(wind), sum(rpm) FROM r GROUP BY 1');

-- A load needs no ced.compact().
ALTER FOREIGN TABLE r OPTIONS (ADD compression 'tight');
TRUNCATE r;
INSERT INTO r SELECT * FROM heap.r ORDER BY time LIMIT 20000;
SELECT bytes() = :tight AS tight_at_once;

ALTER FOREIGN TABLE r OPTIONS (SET compression 'zstd');
