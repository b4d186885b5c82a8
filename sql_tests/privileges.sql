-- Nobody reads or changes what they may not.
\i sql_tests/twins.psql
CREATE ROLE regress_ced_user;
SELECT same($$CREATE TABLE p (time timestamptz, tenant text, secret integer) PARTITION BY RANGE (time)$$);
CALL twins('t', 'PARTITION OF p DEFAULT');
SELECT same($$INSERT INTO p SELECT to_timestamp(i), CASE WHEN i % 2 = 0 THEN 'mine' ELSE 'theirs' END, i FROM generate_series(1, 100) AS i$$);
ANALYZE t;

SET ROLE regress_ced_user;
SELECT same($$SELECT count(*) FROM t$$);
SELECT same($$DELETE FROM t$$);
SELECT same($$TRUNCATE t$$);
SELECT ced.compact('t');
SELECT ced.compact('p');
SELECT ced.sync('t');
SELECT ced.verify('t');
SELECT ced.drop_segment('t', gen_random_uuid());
SELECT ced.restore_segment('t', gen_random_uuid());
TABLE ced.segment;
TABLE ced.deletion;
TABLE ced.fill;
TABLE ced.awaited;
RESET ROLE;

-- Some columns are not enough to see the table's ranges and sizes.
SELECT same($$GRANT SELECT (tenant), UPDATE (tenant) ON t TO regress_ced_user$$);
SET ROLE regress_ced_user;
SELECT same($$SELECT tenant, count(*) FROM t GROUP BY 1$$);
SELECT same($$SELECT max(secret) FROM t$$);
SELECT same($$SELECT tenant FROM t WHERE secret = 1$$);
SELECT same($$SELECT tenant FROM t ORDER BY time DESC LIMIT 1$$);
SELECT same($$UPDATE t SET tenant = tenant$$);
SELECT same($$UPDATE t SET secret = 0$$);
SELECT (SELECT count(*) FROM ced.segments), (SELECT count(*) FROM ced.tables), (SELECT count(*) FROM ced.list_segments('t'));
RESET ROLE;
SELECT same($$REVOKE ALL ON t FROM regress_ced_user$$);

-- The parent's policies
SELECT same($$GRANT ALL ON p TO regress_ced_user$$);
SELECT same($$ALTER TABLE p ENABLE ROW LEVEL SECURITY$$);
SELECT same($$CREATE POLICY own ON p USING (tenant ~ '^mine')$$);
SET ROLE regress_ced_user;
SELECT same($$SELECT count(*), max(secret) FROM p WHERE secret < 10$$);
SELECT same($$SELECT secret FROM p WHERE time < to_timestamp(100) ORDER BY time DESC LIMIT 1$$);
SELECT same($$SELECT count(*) FROM p WHERE 100 / (secret - 51) > 0$$);
SELECT same($$INSERT INTO p VALUES (now(), 'theirs', 0)$$);
SELECT same($$INSERT INTO p VALUES ('2024-01-01', 'mine', 0)$$);
SELECT same($$UPDATE p SET tenant = 'theirs'$$);
SELECT same($$UPDATE p SET secret = secret + 1000$$);
RESET ROLE;
SELECT same($$ALTER POLICY own ON p USING (tenant = 'mine')$$);
SET ROLE regress_ced_user;
SELECT same($$SELECT count(*) FROM p WHERE 100 / (secret - 51) >= 0$$);
SELECT same($$DELETE FROM p WHERE time < '2000-01-01'$$);
RESET ROLE;
SELECT same($$SELECT tenant, count(*) FROM p GROUP BY 1$$);

-- A barrier view hides rows from conditions that could fail.
SELECT same($$CREATE VIEW mine WITH (security_barrier) AS SELECT * FROM t WHERE tenant ~ '^mine'$$);
SELECT same($$GRANT SELECT ON mine TO regress_ced_user$$);
SET ROLE regress_ced_user;
SELECT same($$SELECT count(*) FROM mine WHERE 100 / (secret - 51) < 0$$);
RESET ROLE;

-- An owner needs no rights on the manifest.
ALTER TABLE t OWNER TO regress_ced_user;
SET ROLE regress_ced_user;
ALTER TABLE t ADD CHECK (secret > 0);
SELECT ced.compact('t');
SELECT rows, files FROM ced.tables;
RESET ROLE;
SET client_min_messages = warning;
DROP OWNED BY regress_ced_user CASCADE;
DROP ROLE regress_ced_user;
