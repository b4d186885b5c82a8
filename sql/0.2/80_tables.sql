
-- The view of tables

CREATE OR REPLACE VIEW ced.tables AS
SELECT c.oid::regclass AS relation, s.srvname AS server, c.relowner::regrole AS owner, sums.*, expiry.*
FROM pg_foreign_table AS t
JOIN pg_class AS c ON c.oid = t.ftrelid
JOIN pg_foreign_server AS s ON s.oid = t.ftserver
JOIN pg_foreign_data_wrapper AS w ON w.oid = s.srvfdw,
LATERAL (SELECT coalesce(sum(rows), 0)::bigint AS rows,
                coalesce(sum(deleted_rows), 0)::bigint AS deleted_rows,
                count(*) AS segments,
                count(file) AS files,
                coalesce(sum(bytes), 0)::bigint AS bytes,
                round(sum(raw_bytes) / sum(bytes), 1) AS compression,
                coalesce(sum(bytes) FILTER (WHERE cached), 0)::bigint AS cached_bytes,
                (100 * coalesce(sum(bytes) FILTER (WHERE cached), 0)::bigint / sum(bytes)::bigint)::integer
                    AS cached_percent,
                count(*) FILTER (WHERE pending) AS pending_segments,
                coalesce(sum(bytes) FILTER (WHERE pending), 0)::bigint AS pending_bytes
         FROM ced.list_segments(c.oid)) AS sums,
ced.table_expiry(c.oid) AS expiry
WHERE w.fdwhandler = 'ced.ced_fdw_handler'::regproc
  AND (has_table_privilege(c.oid, 'SELECT') OR pg_has_role('pg_read_all_stats', 'USAGE'));
