
-- The views of segments and tables

CREATE FUNCTION ced.segments_of(regclass)
RETURNS TABLE (segment uuid, file text, rows bigint, deleted_rows bigint, bytes bigint, raw_bytes bigint,
               min_time text, max_time text, scans bigint, cached boolean, pending boolean, cold boolean)
AS 'MODULE_PATHNAME', 'ced_list_segments' LANGUAGE C STRICT ROWS 100;
COMMENT ON FUNCTION ced.segments_of IS 'internal: the rows of ced.segments for one table';

CREATE OR REPLACE VIEW ced.segments AS
SELECT t.ftrelid::regclass AS relation, s.*
FROM pg_foreign_table AS t, ced.segments_of(t.ftrelid) AS s;

CREATE OR REPLACE VIEW ced.tables AS
SELECT c.oid::regclass AS relation, s.srvname AS server, c.relowner::regrole AS owner, sums.*, expiry.*,
       ced.archived_until(c.oid)
FROM pg_foreign_table AS t
JOIN pg_class AS c ON c.oid = t.ftrelid
JOIN pg_foreign_server AS s ON s.oid = t.ftserver
JOIN pg_foreign_data_wrapper AS w ON w.oid = s.srvfdw,
LATERAL (SELECT coalesce(sum(rows), 0)::bigint AS rows,
                coalesce(sum(deleted_rows), 0)::bigint AS deleted_rows,
                count(*) AS segments,
                count(file) AS files,
                coalesce(sum(bytes) FILTER (WHERE NOT cold), 0)::bigint AS bytes,
                round(sum(raw_bytes) / sum(bytes), 1) AS compression,
                coalesce(sum(bytes) FILTER (WHERE cached), 0)::bigint AS cached_bytes,
                (100 * coalesce(sum(bytes) FILTER (WHERE cached), 0)::bigint / sum(bytes)::bigint)::integer
                    AS cached_percent,
                count(*) FILTER (WHERE pending) AS pending_segments,
                coalesce(sum(bytes) FILTER (WHERE pending), 0)::bigint AS pending_bytes,
                coalesce(sum(rows) FILTER (WHERE pending), 0)::bigint AS pending_rows,
                coalesce(sum(rows) FILTER (WHERE cold), 0)::bigint AS cold_rows,
                coalesce(sum(bytes) FILTER (WHERE cold), 0)::bigint AS cold_bytes
         FROM ced.segments_of(c.oid)) AS sums,
ced.table_expiry(c.oid) AS expiry
WHERE w.fdwhandler = 'ced.ced_fdw_handler'::regproc
  AND (has_table_privilege(c.oid, 'SELECT') OR pg_has_role('pg_read_all_stats', 'USAGE'));
