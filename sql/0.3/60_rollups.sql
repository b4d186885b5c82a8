
-- Rollups.  src/write/rollup_changes.c and src/rollup/history.c rely on the order of the columns.

ALTER TABLE ced.rollup ADD settled bytea NOT NULL DEFAULT '', ADD search_path text NOT NULL DEFAULT '';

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
