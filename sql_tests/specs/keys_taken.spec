# A writer goes by the row that has its key only if it may see that row, and the row is still there.

setup
{
  CREATE SERVER edge FOREIGN DATA WRAPPER ced_fdw;
  CREATE FOREIGN TABLE t (time bigint, device text, n integer) SERVER edge
    OPTIONS (time_column 'time', series_columns 'device', duplicates 'replace');
  INSERT INTO t VALUES (1, 'a', 1);
  INSERT INTO t VALUES (2, 'a', 1);
  CREATE FOREIGN TABLE seen (time bigint) SERVER edge OPTIONS (time_column 'time');
  INSERT INTO seen VALUES (0);
  CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE seen SET time = 1; RETURN OLD; END';
}
teardown { DROP FOREIGN TABLE t, seen; DROP SERVER edge; DROP FUNCTION see; }

session a
step a_ignoring { ALTER FOREIGN TABLE t OPTIONS (SET duplicates 'ignore'); }
step a_trigger { CREATE TRIGGER see BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION see(); }
step a_update { UPDATE t SET n = 5 WHERE time = 1; }
step a_new { INSERT INTO t VALUES (3, 'a', 5); }
step a_delete { DELETE FROM t WHERE time = 1; }
step a_compact { SELECT FROM ced.compact('t'); }
step a_read { SELECT * FROM t ORDER BY time; }

session b
step b_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; }
step b_send { INSERT INTO t VALUES (1, 'a', 5), (2, 'a', 1), (3, 'a', 5) RETURNING time; }
step b_move { UPDATE t SET time = 3 WHERE time = 2; }
step b_read { SELECT * FROM t ORDER BY time; }
step b_commit { COMMIT; }
step b_upsert
{
  INSERT INTO t SELECT time, 'a', 7 FROM unnest(ARRAY[2, 0, 1]) AS time
    WHERE time <> 1 OR pg_advisory_xact_lock(1)::text = ''
    ON CONFLICT (device, time) DO UPDATE SET n = 7;
}

session c
step c_hold { BEGIN; UPDATE seen SET time = 2; SELECT FROM pg_advisory_lock(1); }
step c_commit { COMMIT; }
step c_release { SELECT pg_advisory_unlock(1); }

# Or else the transaction would not find the rows that it has been told are there.
permutation b_begin a_update b_send b_commit
permutation b_begin a_new b_send b_commit
permutation b_begin a_compact b_send b_read b_commit
permutation a_ignoring b_begin a_new b_send b_commit
permutation a_ignoring b_begin a_new b_move b_commit
permutation a_ignoring b_begin a_compact b_send b_read b_commit

# The DELETE has locked its row and given up its latch.  It ends in the middle of the upsert.
permutation a_trigger c_hold a_delete b_upsert c_commit a_read c_release a_read
