# A snapshot stays whole through merges and changes, and cannot overwrite what it has not seen.

setup
{
  CREATE SERVER edge FOREIGN DATA WRAPPER ced_fdw;
  CREATE FOREIGN TABLE t (time bigint, n integer) SERVER edge OPTIONS (time_column 'time');
  INSERT INTO t VALUES (1, 10);
  INSERT INTO t VALUES (2, 20);
}
teardown { DROP FOREIGN TABLE t; DROP SERVER edge; }

session a
setup { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_read { SELECT * FROM t ORDER BY time; }
step a_snapshot { SELECT; }
step a_lock { SELECT FROM t LIMIT 1 FOR UPDATE; }
step a_insert { INSERT INTO t VALUES (4, 40); }
step a_update { UPDATE t SET n = n + 1 WHERE time = 1; }
step a_delete { DELETE FROM t WHERE time = 2; }
step a_truncate { TRUNCATE t; }
step a_compact { SELECT FROM ced.compact('t'); }
step a_check { ALTER TABLE t ADD CHECK (n < 100); }
step a_convert { ALTER TABLE t ALTER n TYPE integer USING -n; }
step a_commit { COMMIT; }

session b
step b_update { UPDATE t SET n = n + 100 WHERE time = 1; }
step b_delete { DELETE FROM t WHERE time = 2; }
step b_insert { INSERT INTO t VALUES (3, 30); }
step b_compact { SELECT FROM ced.compact('t'); }
step b_add_column { ALTER TABLE t ADD added integer DEFAULT 5; }
step b_retype { TRUNCATE t; ALTER TABLE t ALTER n TYPE text; }
step b_convert { ALTER TABLE t ALTER n TYPE text; }
step b_read { SELECT * FROM t ORDER BY time; }

permutation a_read b_update b_insert b_compact b_delete b_compact a_insert a_read a_commit b_read
permutation a_snapshot b_add_column b_compact a_read a_commit
permutation a_snapshot b_retype a_read a_commit
permutation a_snapshot b_convert a_read a_commit b_read
permutation a_snapshot b_update b_insert a_convert a_read a_commit
permutation a_insert b_convert a_commit b_read
permutation a_snapshot b_update a_update a_commit b_read
permutation a_snapshot b_insert b_delete a_update a_commit b_read
permutation a_snapshot b_update a_compact a_commit b_read
permutation a_snapshot b_update a_check a_commit
permutation a_snapshot b_insert a_truncate a_commit b_read

# A merge is no change, before or after one.
permutation a_snapshot b_compact a_update a_read a_update a_delete a_read a_commit b_read
permutation a_snapshot b_compact b_insert b_compact a_lock a_update a_read a_commit b_read
permutation a_snapshot b_compact a_compact a_update a_compact a_read a_commit b_read
permutation a_snapshot b_compact b_update b_compact a_update a_commit
permutation a_snapshot b_compact b_delete a_delete a_commit
permutation a_snapshot b_compact a_truncate a_insert a_read a_commit b_read
permutation a_lock b_compact a_update a_commit b_read

# Deleting the last row of a segment leaves those that only the snapshot still shows.
permutation b_compact a_snapshot b_update a_delete a_read a_commit b_read
