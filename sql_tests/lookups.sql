-- Finding a few rows through the series index and the locators.  A chunk is one page here.
\i sql_tests/twins.psql

-- 200 devices that arrive in no order, with a serial number, a random key and rare strings
CALL twins('e', '(time timestamptz NOT NULL, device integer, channel smallint, id bigint, key bigint,
                  event uuid, lot text)', $$series_columns 'device, channel', chunk_rows '1024'$$);
SELECT same($$INSERT INTO e
    SELECT timestamptz '2025-01-01Z' + i * interval '1 s', nullif(i * 7919 % 200, 77),
           i * 7919 % 200 * 37 % 101, nullif(i, 5), hashint8extended(i, 0), md5(i::text)::uuid,
           md5(i % 200 || '/' || i / 4000)
    FROM generate_series(1, 40960) AS i$$);

CREATE FUNCTION found(condition text) RETURNS text
RETURN same('SELECT * FROM e WHERE ' || condition) || chunks('SELECT * FROM e WHERE ' || condition);

SELECT found('device = 150');
SELECT found('device IN (3, 150, 199, 1000)');
SELECT found('device IS NULL OR device = 0');
SELECT found('channel = 50');
SELECT found('channel = 50 AND device > 100');
SELECT found('channel = ANY (ARRAY(SELECT generate_series(0, 100, 4)))');
SELECT found('channel > 0');
SELECT found('id = 20000');
SELECT found('id BETWEEN 3 AND 7');
SELECT found('id > 40958');
SELECT found('id > 100');
SELECT found('id IS NULL');
SELECT found('key = hashint8extended(777, 0)');
SELECT found($$event = md5('777')::uuid$$);
SELECT found($$event IN (md5('1')::uuid, md5('40960')::uuid) OR id = 9$$);
SELECT found($$event = md5('absent')::uuid$$);
SELECT found($$event <> md5('777')::uuid$$);
SELECT found($$event = md5('777')::uuid OR key % 10000 = 0$$);
SELECT found($$lot = md5('7/3')$$);
SELECT same($$SELECT count(*), min(id) FROM e WHERE lot = md5('7/3')$$);

-- Rescans ask again, and a deleted row stays deleted.
CREATE INDEX ON heap.e (event);
CREATE INDEX ON heap.e (lot);
SELECT same($$DELETE FROM e WHERE event = md5('777')::uuid$$);
SELECT same($$SELECT i, (SELECT id FROM e WHERE event = md5(i::text)::uuid) FROM generate_series(700, 800) AS i$$);
SELECT same($$SELECT i, (SELECT count(*) FROM e WHERE lot = md5(i || '/0')) FROM generate_series(170, 210) AS i$$);

-- Too many names for one dictionary
DROP FUNCTION found;
CALL twins('d', '(time bigint NOT NULL, device text, value integer)',
           $$time_column 'time', series_columns 'device', chunk_rows '1024'$$);
SELECT same($$INSERT INTO d SELECT i, md5((i % 10000)::text), i FROM generate_series(1, 20480) AS i$$);
SELECT same($$SELECT * FROM d WHERE device = md5('4321')$$);
SELECT chunks($$SELECT * FROM d WHERE device = md5('4321')$$);
SELECT same($$SELECT DISTINCT ON (device) * FROM d ORDER BY device, time DESC$$);
SELECT same($$SELECT device, sum(value) FROM d WHERE device LIKE 'ab%' GROUP BY 1$$);

-- Gaps are found by look-ups, not by comparing each row with its whole series.
CALL twins('g', '(time bigint NOT NULL, device integer)', $$time_column 'time', series_columns 'device'$$);
SELECT same($$INSERT INTO g SELECT i / 4, i % 4 FROM generate_series(1, 40000) AS i WHERE i % 97 > 9$$);
CREATE INDEX ON heap.g (device, time);
ANALYZE g, heap.g;
SELECT same(q), fields(q, 'Node Type')
FROM unnest(ARRAY['EXISTS', 'NOT EXISTS']) AS test, format($$SELECT * FROM g AS a WHERE time < 100 AND %s
    (SELECT FROM g AS b WHERE b.device = a.device AND b.time > a.time AND b.time < a.time + 3)$$, test) AS q;

-- With an open end, a hash join finds its match at once.
SELECT same(q), fields(q, 'Node Type') ? 'Nested Loop'
FROM format('SELECT * FROM heap.g AS a WHERE time < 1000 AND EXISTS (SELECT FROM g AS b WHERE b.device = a.device AND b.time > a.time)') AS q;
