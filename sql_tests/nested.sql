-- Values inside arrays, rows and ranges come back as they were written.
\i sql_tests/twins.psql
CREATE DOMAIN twins.level AS integer;
CREATE DOMAIN twins.word AS varchar(5);
CREATE DOMAIN twins.levels AS level[];
CREATE TYPE twins.span AS RANGE (subtype = level, multirange_type_name = twins.spans);
CREATE TYPE twins.pair AS (gone integer, word word, price numeric(5, 2), query tsquery, levels levels);
ALTER TYPE pair DROP ATTRIBUTE gone;
CALL twins('t', '(time date, grid level[], span span, spans spans, pairs pair[], vector int2vector, vectors oidvector[])');
SET client_min_messages = warning;
SELECT same($$INSERT INTO t VALUES
    ('2024-01-01', '[0:1][-1:0]={{-1,NULL},{2,3}}', '[-3,4)', '{(,-5],[-1,1)}', ARRAY[('word', 1.5, '', '{-2}')::pair, NULL], '', '{"","1 2"}'),
    ('2024-01-02', '{}', 'empty', '{}', ARRAY[(NULL, NULL, 'a & b', NULL)::pair], '1 2', '{}'),
    ('2024-01-03', NULL, '(-1,)', NULL, NULL, NULL, NULL)$$);
RESET client_min_messages;
SELECT same($$ALTER TABLE t ADD filled level[] DEFAULT '{-7}'$$);

-- A domain's checks are not asked again.
ALTER DOMAIN level ADD CHECK (VALUE >= 0) NOT VALID;
ALTER DOMAIN word ADD CHECK (VALUE = 'none') NOT VALID;
SELECT same($$TABLE t$$), same($$UPDATE t SET time = time + 1$$);
SELECT same($$INSERT INTO t (time, grid) VALUES ('2024-01-01', '{-1}')$$);
SELECT grid, span, spans, filled FROM t ORDER BY time;

-- The stored form is core's binary one, as in earlier releases.
SELECT value = array_send(filled)
FROM ced.fill, (SELECT filled FROM heap.t LIMIT 1) AS h WHERE relid = 't'::regclass;

-- An xml value keeps its declaration, and need not be a document.  Where PostgreSQL lacks libxml, nothing is stored.
CREATE TYPE twins.page AS (body xml);
CALL twins('x', '(time date, bodies xml[], page page)');
SELECT same($$INSERT INTO x SELECT '2024-01-01', ARRAY[b], ROW(b)::page
              FROM unnest(ARRAY['<?xml version="1.0" encoding="UTF-8"?><a/>', 'a<b/>']::xml[]) AS b$$) LIKE '  same%';
SET xmloption = document;
SELECT same($$SELECT bodies[1]::text, (page).body::text FROM x$$) LIKE '  same%';

-- A value that its own type could not read again is refused, wherever it stands.
CREATE DOMAIN twins.disc AS circle;
CALL twins('u', '(time date, one circle, discs disc[], clocks timetz[])');
SELECT same($$INSERT INTO u VALUES ('2024-01-01', '<(0,0),1>', '{"<(0,0),1>"}', '{12:00+15}')$$);
\set VERBOSITY sqlstate
INSERT INTO ours.u (time, one) VALUES ('2024-01-02', circle(point(0, 0), -1));
INSERT INTO ours.u (time, discs) VALUES ('2024-01-02', ARRAY[circle(point(0, 0), -1)]);
UPDATE ours.u SET clocks = ARRAY[timetz '12:00+00' AT TIME ZONE interval '20 hours'];
ALTER TABLE ours.u ADD filled circle DEFAULT circle(point(0, 0), -1);
ALTER TABLE ours.u ALTER one TYPE circle USING circle(point(0, 0), -1);
SELECT same($$SELECT u::text FROM u$$);
