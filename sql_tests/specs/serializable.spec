# Write skew is caught, also when a merge replaces the segments in between.

setup
{
  CREATE SERVER edge FOREIGN DATA WRAPPER ced_fdw;
  CREATE FOREIGN TABLE t (time bigint, n integer) SERVER edge OPTIONS (time_column 'time');
  INSERT INTO t VALUES (1, 10);
  INSERT INTO t VALUES (2, 20);
  CREATE TABLE notes (n integer);
}
teardown { DROP FOREIGN TABLE t; DROP SERVER edge; DROP TABLE notes; }

session a
step a_begin { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT; }
step a_read { SELECT sum(n) FROM t; }
step a_read_first { SELECT sum(n) FROM t WHERE time = 1; }
step a_insert { INSERT INTO t VALUES (3, 30); }
step a_note { INSERT INTO notes VALUES (1); }
step a_commit { COMMIT; }

session b
step b_begin { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT; }
step b_read { SELECT sum(n) FROM t; }
step b_insert { INSERT INTO t VALUES (4, 40); }
step b_delete { DELETE FROM t WHERE time = 1; }
step b_delete_all { DELETE FROM t; }
step b_truncate { SELECT count(*) FROM notes; TRUNCATE t; }
step b_commit { COMMIT; }

session other
step compact { SELECT FROM ced.compact('t'); }

permutation a_begin b_begin a_read b_read a_insert b_insert a_commit b_commit
permutation a_begin b_begin b_read b_insert b_commit compact a_read a_insert a_commit
permutation a_begin a_read compact b_begin b_read b_delete b_commit a_insert a_commit

# The deletion is in a segment that the reader cannot see.
permutation a_begin compact b_begin b_read b_delete b_commit a_read_first a_insert a_commit
permutation a_begin compact b_begin b_read b_delete_all b_commit a_read_first a_insert a_commit
permutation a_begin compact b_begin b_truncate b_commit a_read_first a_note a_commit

# Writers that read nothing do not conflict.
permutation a_begin b_begin a_insert b_insert compact a_commit b_commit
