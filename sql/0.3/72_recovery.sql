
-- Recovery.  src/store/removal.c relies on the order of the columns.

CREATE TABLE ced.removal (
    relid regclass NOT NULL,
    stamp integer NOT NULL
) WITH (vacuum_truncate = off);
CREATE INDEX removal_index ON ced.removal (relid);
COMMENT ON TABLE ced.removal IS 'internal: the tables that have deleted rows since their last shipment';

CREATE FUNCTION ced.rebuild(server name) RETURNS TABLE (relation regclass, path text, rows bigint, created boolean)
AS 'MODULE_PATHNAME', 'ced_rebuild' LANGUAGE C STRICT ROWS 10;
COMMENT ON FUNCTION ced.rebuild IS 'creates the tables that are archived under a server''s path, and recovers all of its tables';

-- Release 0.2 worked out a default path at each use.  An archived table now has its path as an option.
UPDATE pg_foreign_table AS t
SET ftoptions = t.ftoptions || ('path=' || coalesce(
        (SELECT s.path FROM ced.shipment AS s WHERE s.relid = t.ftrelid),
        concat_ws('.', 'root',
                  coalesce(nullif(current_setting('cluster_name'), ''),
                           (SELECT ((system_identifier + 2::numeric ^ 64) % 2::numeric ^ 64)::numeric(20)::text FROM pg_control_system())),
                  current_database(), n.nspname, c.relname)))
FROM pg_class AS c, pg_namespace AS n, pg_foreign_server AS s, pg_foreign_data_wrapper AS w
WHERE (c.oid, n.oid, s.oid, w.oid) = (t.ftrelid, c.relnamespace, t.ftserver, s.srvfdw)
  AND w.fdwhandler IN (SELECT oid FROM pg_proc WHERE proname = 'ced_fdw_handler')
  AND EXISTS (SELECT FROM unnest(t.ftoptions) AS o WHERE o ~* '^sync=\s*archive\s*$')
  AND NOT EXISTS (SELECT FROM unnest(t.ftoptions) AS o WHERE starts_with(o, 'path='));
