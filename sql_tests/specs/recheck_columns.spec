# A recheck finds the right values in a row that it has only read, from a partition with another order of columns.

setup
{
  CREATE SERVER edge FOREIGN DATA WRAPPER ced_fdw;
  CREATE TABLE t (time bigint, low integer, high integer) PARTITION BY RANGE (time);
  CREATE FOREIGN TABLE alike PARTITION OF t FOR VALUES FROM (1) TO (2) SERVER edge OPTIONS (time_column 'time');
  CREATE FOREIGN TABLE swapped (time bigint, high integer, low integer) SERVER edge OPTIONS (time_column 'time');
  ALTER TABLE t ATTACH PARTITION swapped DEFAULT;
  INSERT INTO t VALUES (1, 1, 100), (2, 2, 200);
  INSERT INTO t VALUES (3, 3, 300);
  CREATE TABLE totals AS SELECT time, 0 AS total FROM t;
}
teardown { DROP TABLE t, totals; DROP SERVER edge; }

session a
step a_update { BEGIN; UPDATE totals SET total = 10; UPDATE t SET low = -1 WHERE time = 3; SELECT FROM ced.compact('swapped'); }
step a_commit { COMMIT; }

session b
step b_add { UPDATE totals SET total = total + low FROM t WHERE t.time = totals.time; }
step b_read { SELECT * FROM totals ORDER BY time; }

permutation a_update b_add a_commit b_read
