
-- Rollups.  src/write/rollup_changes.c and src/rollup/history.c rely on the order of the columns.

ALTER TABLE ced.rollup ADD settled bytea NOT NULL DEFAULT '', ADD search_path text NOT NULL DEFAULT '';

ALTER TABLE ced.change ADD kind "char" NOT NULL DEFAULT 'c', ADD reason text;

CREATE TABLE ced.fold (
    rollup regclass NOT NULL,
    label bigint NOT NULL,
    first_time bigint NOT NULL,
    last_time bigint NOT NULL,
    turn bigint NOT NULL,
    is_whole boolean NOT NULL,
    parts text NOT NULL
) WITH (vacuum_truncate = off, toast.vacuum_truncate = off);
CREATE INDEX fold_index ON ced.fold (rollup, label);
COMMENT ON TABLE ced.fold IS 'internal: what a rollup remembers of the rows that a window has lost';

COMMENT ON FUNCTION ced.list_rollups IS 'internal: the rollups, for pg_dump';

CREATE FUNCTION ced.rollup_status()
RETURNS TABLE (relation regclass, source regclass, definition regclass, zone text, changed_since timestamptz,
               reason text, uncounted text, folded text)
AS 'MODULE_PATHNAME', 'ced_rollup_status' LANGUAGE C ROWS 10;
COMMENT ON FUNCTION ced.rollup_status IS 'internal: most columns of ced.rollups';

CREATE OR REPLACE VIEW ced.rollups AS
SELECT r.relation, source, definition, zone, greatest(clock_timestamp() - changed_since, '0') AS lag,
       coalesce(j.reason, r.reason) AS last_error, ced.frozen_times(r.relation) AS frozen, folded, uncounted
FROM ced.rollup_status() AS r LEFT JOIN ced.jobs AS j ON (j.relation, j.job) = (r.relation, 'refresh');
