# FOR UPDATE and FOR SHARE lock the rows that they return, and no others.

setup
{
  CREATE SERVER edge FOREIGN DATA WRAPPER ced_fdw;
  CREATE FOREIGN TABLE t (time bigint, n integer) SERVER edge OPTIONS (time_column 'time');
  INSERT INTO t VALUES (1, 10);
  INSERT INTO t VALUES (2, 20);
  CREATE TABLE totals AS SELECT 10 AS n, 0 AS total;
}
teardown { DROP FOREIGN TABLE t; DROP SERVER edge; DROP TABLE totals; }

session a
setup { BEGIN; }
step a_for_update { SELECT n FROM t WHERE time = 1 FOR UPDATE; }
step a_for_share { SELECT n FROM t WHERE time = 1 FOR SHARE; }
step a_update { UPDATE t SET n = n + 1 WHERE time = 1; }
step a_insert { INSERT INTO t VALUES (3, NULL); }
step a_count { UPDATE totals SET total = total + 1; }
step a_first { SELECT n FROM t ORDER BY n DESC LIMIT 1 FOR UPDATE; }
step a_declare { DECLARE c CURSOR FOR SELECT n FROM t ORDER BY n FOR UPDATE; SAVEPOINT s; }
step a_fetch { FETCH c; }
step a_undo { ROLLBACK TO s; }
step a_commit { COMMIT; }

session b
step b_for_update { SELECT n FROM t WHERE time = 1 FOR UPDATE; }
step b_for_share { SELECT n FROM t WHERE time = 1 FOR SHARE; }
step b_nowait { SELECT n FROM t WHERE time = 2 FOR UPDATE NOWAIT; }
step b_skip_locked { SELECT n FROM t FOR UPDATE SKIP LOCKED; }
step b_join { SELECT t.n, total FROM t JOIN totals ON t.n < 12 FOR UPDATE; }
step b_unchanged { SELECT n FROM t WHERE n = 10 FOR UPDATE; }
step b_update { UPDATE t SET n = n + 100 WHERE time = 1 RETURNING n; }
step b_insert { INSERT INTO t VALUES (4, 40); }
step b_not_null { ALTER TABLE t ALTER n SET NOT NULL; }
step b_count { UPDATE totals SET total = total + t.time * 100 FROM t WHERE t.n = totals.n AND t.time < 2 RETURNING total; }

permutation a_for_update b_update a_update a_commit
permutation a_for_update b_for_update a_update a_commit
permutation a_for_share b_for_share b_insert b_update a_commit
permutation a_for_update b_nowait b_skip_locked a_commit b_skip_locked
permutation a_for_share b_skip_locked a_commit
permutation a_update b_skip_locked b_unchanged a_commit
permutation a_first b_skip_locked b_nowait a_commit

# A cursor locks each row as it is fetched, for as long as that savepoint stands.
permutation a_declare b_update a_fetch b_skip_locked a_undo b_skip_locked a_fetch b_skip_locked a_commit

# Whichever side of a join has changed, it is joined again with the other.
permutation a_count b_join a_commit
permutation a_update b_join a_commit

# A heap row that changed meanwhile is joined again with the same row of ours.
permutation a_count b_count a_commit

# A new constraint is checked against the rows that it waited for.
permutation a_insert b_not_null a_commit
