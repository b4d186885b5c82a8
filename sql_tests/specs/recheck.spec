# A statement that has waited for a heap row runs its subqueries again, also those that the engine aggregates.

setup
{
  CREATE SERVER edge FOREIGN DATA WRAPPER ced_fdw;
  CREATE FOREIGN TABLE t (time bigint, device integer, n integer) SERVER edge OPTIONS (time_column 'time');
  INSERT INTO t SELECT i, i % 2, i * 10 FROM generate_series(1, 6) AS i;
  CREATE TABLE devices (device integer, peak numeric);
  INSERT INTO devices VALUES (0, 0);
}
teardown { DROP TABLE devices; DROP FOREIGN TABLE t; DROP SERVER edge; }

session a
setup { BEGIN; UPDATE devices SET device = 1; }
step a_commit { COMMIT; }

session b
step b_value { UPDATE devices AS d SET peak = (SELECT max(n) FROM t WHERE device = d.device) RETURNING *; }
step b_condition { UPDATE devices AS d SET peak = 1 WHERE (SELECT count(*) FROM t WHERE device = d.device) = 3 RETURNING *; }
step b_groups { SELECT ARRAY(SELECT sum(n) FROM t WHERE device = d.device GROUP BY time / 4 HAVING sum(n) > 20 ORDER BY 1) FROM devices AS d FOR UPDATE; }
step b_last { UPDATE devices AS d SET peak = (SELECT n FROM t WHERE device = d.device ORDER BY time DESC LIMIT 1) RETURNING *; }

permutation b_value a_commit
permutation b_condition a_commit
permutation b_groups a_commit
permutation b_last a_commit
