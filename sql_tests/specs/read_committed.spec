# No update is lost under READ COMMITTED, and INSERT waits for nobody.

setup
{
  CREATE SERVER edge FOREIGN DATA WRAPPER ced_fdw;
  CREATE FOREIGN TABLE t (time bigint, n integer) SERVER edge OPTIONS (time_column 'time');
  INSERT INTO t VALUES (1, 10);
  INSERT INTO t VALUES (2, 20);
  CREATE TABLE moved (LIKE t);
}
teardown { DROP FOREIGN TABLE t; DROP SERVER edge; DROP TABLE moved; }

session a
setup { BEGIN; }
step a_update { UPDATE t SET n = n + 1 WHERE time = 1; }
step a_delete { DELETE FROM t WHERE time = 1; }
step a_insert { INSERT INTO t VALUES (4, 40); }
step a_compact { SELECT FROM ced.compact('t'); }
step a_update_twice { UPDATE t SET n = n + 1; UPDATE t SET time = time + 10; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_update { UPDATE t SET n = n + 100 WHERE time = 1 RETURNING n; }
step b_update_all { UPDATE t SET n = n + 100; }
step b_delete { DELETE FROM t WHERE n = 10; }
step b_move { WITH copied AS (INSERT INTO moved TABLE t) DELETE FROM t; }
step b_purge { DELETE FROM t WHERE n < 15; }
step b_join { UPDATE t SET n = t.n + d FROM (VALUES (11, 5), (12, 7), (20, 9), (21, 9)) AS v (n, d) WHERE abs(t.n - v.n) <= 1 AND v.n % 10 = 1 RETURNING t.*; }
step b_moved { SELECT * FROM moved ORDER BY time; }
step b_insert { INSERT INTO t VALUES (3, 30); }
step b_compact { SELECT FROM ced.compact('t'); }
step b_read { SELECT * FROM t ORDER BY time; }

permutation a_update b_update a_commit b_read
permutation a_update b_update a_rollback b_read
permutation a_delete b_update a_commit b_read
permutation a_update b_delete a_commit b_read

permutation a_compact b_update a_commit b_read
permutation a_update b_compact a_commit b_read
permutation a_compact a_update b_insert b_read a_commit b_read
permutation a_insert b_compact b_update a_commit b_read

# The statement that waited keeps its snapshot, and so leaves the new row alone.
permutation a_update a_insert b_update_all a_commit b_read
permutation a_update a_insert b_move a_commit b_read b_moved

# It follows a row through several updates and a merge, and checks its newest version.
permutation a_update_twice a_compact b_update_all a_commit b_read
permutation a_update_twice b_update a_commit b_read
permutation a_update_twice a_compact b_purge a_commit b_read
permutation a_update_twice b_join a_commit
