# Writers wait for each other only where they meet on a row or a key.

setup
{
  CREATE SERVER edge FOREIGN DATA WRAPPER ced_fdw;
  CREATE FOREIGN TABLE t (time bigint, device text, n integer) SERVER edge
    OPTIONS (time_column 'time', series_columns 'device', duplicates 'error');
  INSERT INTO t VALUES (1, 'a', 1), (1, 'b', 1);
  INSERT INTO t VALUES (2, 'a', 1);
  CREATE TABLE seen AS SELECT 0 AS n;
  CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE seen SET n = n + 1; RETURN NULL; END';
}
teardown { DROP FOREIGN TABLE t; DROP SERVER edge; DROP TABLE seen; DROP FUNCTION see; }

session a
setup { BEGIN; }
step a_new { INSERT INTO t VALUES (3, 'a', 1); }
step a_update { UPDATE t SET n = n + 1 WHERE device = 'a'; }
step a_update_b { UPDATE t SET n = n + 1 WHERE device = 'b'; }
step a_delete { DELETE FROM t WHERE device = 'a'; }
step a_same { INSERT INTO t VALUES (1, 'a', 1) ON CONFLICT (device, time) DO UPDATE SET n = t.n; }
step a_unmet { INSERT INTO t VALUES (1, 'a', 1) ON CONFLICT (device, time) DO UPDATE SET n = 0 WHERE false; }
step a_ignore { INSERT INTO t VALUES (1, 'a', 5) ON CONFLICT DO NOTHING; }
step a_move { UPDATE t SET time = 7 WHERE time = 1 AND device = 'a'; }
step a_see { UPDATE seen SET n = n + 1; }
step a_compact { SELECT FROM ced.compact('t'); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { BEGIN; }
step b_repeatable { SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT; }
step b_new { INSERT INTO t VALUES (3, 'a', 10); }
step b_others { INSERT INTO t VALUES (3, 'b', 10), (4, 'a', 10); }
step b_ignore { INSERT INTO t VALUES (1, 'a', 10), (3, 'a', 10) ON CONFLICT DO NOTHING RETURNING time; }
step b_upsert { INSERT INTO t VALUES (1, 'a', 10), (3, 'a', 10) ON CONFLICT (device, time) DO UPDATE SET n = t.n + 10 RETURNING *; }
step b_lock { SELECT n FROM t WHERE device = 'a' AND time = 1 FOR SHARE; }
step b_update { UPDATE t SET n = n + 10 WHERE device = 'b'; }
step b_update_a { UPDATE t SET n = n + 10 WHERE device = 'a'; }
step b_move { UPDATE t SET time = 3 WHERE time = 1 AND device = 'a'; }
step b_compact { SELECT FROM ced.compact('t'); }
step b_copy { COPY t FROM PROGRAM 'echo 9,a,1' (FORMAT csv); }
step b_commit { COMMIT; }

session c
step c_trigger { CREATE TRIGGER see AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION see(); }
step c_update { UPDATE t SET n = 5 WHERE time = 1 AND device = 'a'; }
step c_same { INSERT INTO t VALUES (1, 'a', 1) ON CONFLICT (device, time) DO UPDATE SET n = t.n; }
step c_old_key { INSERT INTO t VALUES (1, 'a', 99); }
step c_read { SELECT * FROM t ORDER BY 1, 2; }

permutation a_new b_others a_commit b_commit c_read
permutation a_new b_new a_commit b_commit
permutation a_new b_new a_rollback b_commit c_read
permutation a_new b_ignore a_commit b_commit
permutation a_new b_upsert a_commit b_commit
permutation a_update b_upsert a_commit b_commit
permutation a_delete b_ignore a_commit b_commit c_read
permutation a_compact b_upsert a_commit b_commit c_read
permutation b_upsert a_update b_commit a_commit c_read

# An upsert locks a row that it leaves as it is.
permutation a_same b_update b_update_a a_update a_commit b_commit c_read
permutation a_unmet b_upsert a_commit b_commit c_read

# A trigger that waits does not hold up its series.
permutation c_trigger a_see b_copy a_new a_commit b_commit c_read

# Corrections of different series go side by side, and one that waits holds up no other.
permutation a_update b_update a_commit b_commit c_read
permutation a_update b_update_a a_update_b a_commit b_commit c_read
permutation a_update b_update_a a_rollback b_commit c_read

permutation b_repeatable a_new a_commit b_ignore b_commit
permutation b_repeatable a_compact a_commit b_ignore b_commit
permutation b_repeatable a_update a_commit b_update b_commit c_read
permutation b_repeatable a_update b_update_a a_commit b_commit
permutation b_repeatable a_compact a_commit b_upsert b_upsert b_update_a b_commit c_read
permutation b_repeatable a_same a_commit b_update_a b_commit
permutation b_repeatable a_compact a_same a_commit b_lock b_commit
permutation b_repeatable a_same a_commit b_compact b_lock b_commit

# A locked row keeps its key for certain, so only an upsert that would change it waits.
permutation b_lock a_ignore a_same b_commit a_commit

# An upsert that has waited for a lock finds the row changed, although its key is free now.
permutation b_repeatable a_unmet b_upsert a_move a_commit b_commit

# It waits for the lock on a row that is newer than its snapshot, and only then fails.
permutation b_repeatable c_update a_unmet b_upsert a_commit b_commit
permutation b_repeatable c_same a_unmet b_upsert a_rollback b_commit

# An UPDATE that waits for its new key has already begun to give up the old one.
permutation a_new b_move c_old_key a_rollback b_commit c_read
permutation a_new b_move c_old_key(b_move) a_commit b_commit c_read
