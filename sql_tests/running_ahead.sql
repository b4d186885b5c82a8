-- Sieves and collapsed scans compute before PostgreSQL would.  Nobody can tell.
\i sql_tests/twins.psql
CALL load_readings();
CREATE ROLE regress_viewer;
GRANT SELECT ON ours.r, heap.r TO regress_viewer;

-- An error in a sieve is the query's, and leaves the session as it was.
CREATE FUNCTION twins.number_of(id text) RETURNS int LANGUAGE sql STABLE SECURITY DEFINER AS 'SELECT id::int';
SET ROLE regress_viewer;
\set query 'SELECT device FROM r WHERE device ~ (SELECT ''d'' || max(number_of(id)) FROM (VALUES (''3''), (:id)) AS v (id))'
SELECT fields(replace(:'query', ':id', $$'1'$$), 'Sieved By');
SELECT same(replace(:'query', ':id', $$'oops'$$)), current_user;
RESET ROLE;

-- A sieve's conditions keep their hashed lists and their subqueries' results between passes.
SELECT same(q), fields(q, 'Sieved By')
FROM unnest(ARRAY[$$upper(device) IN ('D1', 'D2', 'a', 'b', 'c', 'd', 'e', 'f', 'g', 'h')$$,
                  $$device ~ (SELECT max(device) || '$' FROM heap.r)$$]) AS c,
     format('SELECT g, cardinality(ARRAY(SELECT temp FROM r WHERE rpm > g * 100 AND %s)) FROM generate_series(1, 4) AS g', c) AS q;

-- Each kind of failure counts only if the join keeps its row.
CALL twins('odd', '(time timestamptz NOT NULL, device text, n int, x float8, f real, s text)');
SELECT same($$INSERT INTO odd SELECT time, 'good', 1, 1, 1, '1' FROM r WHERE rpm < 100
              UNION ALL SELECT '294276-12-31 23:00Z', 'bad', 0, x, 1e30, '1x' FROM unnest('{1e308, 1e308, -1e-300}'::float8[]) AS x$$);
CREATE TABLE twins.good AS SELECT 'good' AS device;
ANALYZE odd, good;
SET enable_nestloop = off;
SELECT e, same(q), fields(q, 'Not Collapsed') <> '[]' AS gave_up, same(format('SELECT %s FROM odd', e))
FROM unnest(ARRAY['max(1 / n)', 'max(1 / n::float8)', 'max((n - 2) * 2000000000)', 'max(x * 2)', 'max(f * f)', 'max(1e-300 * x)',
                  'max(sqrt(x))', 'max(x::int)', 'max(x::real)', 'sum(x)', 'var_pop(x)', 'max(s::int)', 'max(s::float8)',
                  $$max(time + '2 h')$$, $$max(date_trunc('day', time, 'Asia/Tokyo'))$$, $$count(*) FILTER (WHERE s LIKE '1\')$$]) AS e,
     format('SELECT %s FROM odd JOIN good USING (device)', e) AS q;
RESET enable_nestloop;
SELECT same($$SELECT count(*) FROM odd WHERE device <> 'bad' AND s NOT LIKE '1\'$$);

-- Nothing is computed of a row before its policy has been tested.
CREATE TABLE p (time timestamptz NOT NULL, device text, n int, s text) PARTITION BY RANGE (time);
CREATE FOREIGN TABLE p1 PARTITION OF p DEFAULT SERVER edge;
INSERT INTO p SELECT time, device, n, s FROM odd;
ANALYZE p;
GRANT SELECT ON p, good TO regress_viewer;
ALTER TABLE p ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON p USING (device IN (TABLE good));
\set query 'SELECT sum(1 / n), count(*) FILTER (WHERE s::int > 0) FROM p'
SET ROLE regress_viewer;
SELECT fields(:'query', 'Collapsed By'), fields(:'query', 'Not Collapsed');
:query;
RESET ROLE;

-- A policy that the scan tests itself comes first, and so allows collapsing.
ALTER POLICY own ON p USING (device = 'good');
SET ROLE regress_viewer;
SELECT fields(:'query', 'Collapsed By'), fields(:'query', 'Not Collapsed');
:query;
RESET ROLE;

CREATE VIEW barred WITH (security_barrier) AS SELECT * FROM odd WHERE device ~ 'good';
SELECT fields('SELECT sum(1 / n) FROM barred WHERE 1 / n > 0', 'Not Collapsed');

SET client_min_messages = warning;
DROP OWNED BY regress_viewer;
DROP ROLE regress_viewer;
