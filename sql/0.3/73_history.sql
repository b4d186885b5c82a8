
-- History; see src/fleet/README.md.  src/fleet/archives.c relies on the order of the columns.

ALTER TABLE ced.archive
    ADD kept bigint NOT NULL DEFAULT 0,
    ADD first_mark bigint NOT NULL DEFAULT 0,
    ADD last_mark bigint NOT NULL DEFAULT 0,
    ADD lost_mark bigint NOT NULL DEFAULT 0;

ALTER TABLE ced.archived ADD mark bigint NOT NULL DEFAULT 0, ADD past bytea;
CREATE INDEX archived_by_mark_index ON ced.archived (archive, mark);

ALTER TABLE ced.archive_grant ADD history interval DEFAULT '30 days';
COMMENT ON COLUMN ced.archive_grant.history IS 'how long removed rows are kept; NULL for ever';

CREATE FUNCTION ced.set_archive_grant(role regrole, paths text, allowed boolean, quota bigint, history text) RETURNS void
AS 'MODULE_PATHNAME', 'ced_set_archive_grant' LANGUAGE C;

CREATE FUNCTION ced.allow_archive(role text, paths text, quota text DEFAULT NULL, history text DEFAULT NULL) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN ced.set_archive_grant(coalesce(to_regrole(quote_ident(role)), role::regrole), paths, true, pg_size_bytes(quota), history);

CREATE OR REPLACE FUNCTION ced.revoke_archive(role text, paths text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN ced.set_archive_grant(coalesce(to_regrole(quote_ident(role)), role::regrole), paths, false, NULL, NULL);

DROP FUNCTION ced.allow_archive(text, text, text), ced.set_archive_grant(regrole, text, boolean, bigint);
COMMENT ON FUNCTION ced.set_archive_grant IS 'internal: writes ced.archive_grant';
COMMENT ON FUNCTION ced.allow_archive IS 'lets an admitted role keep and read the archives at some paths';

-- The view stays, with what users have granted on it and built on it.
ALTER FUNCTION ced.list_archives RENAME TO list_archives_0_2;
CREATE FUNCTION ced.list_archives()
RETURNS TABLE (path text, role regrole, rows bigint, segments bigint, bytes bigint, charged_bytes bigint,
               archived_until timestamptz, columns text, history interval, history_bytes bigint,
               history_since timestamptz)
AS 'MODULE_PATHNAME', 'ced_list_archives' LANGUAGE C ROWS 100;
COMMENT ON FUNCTION ced.list_archives IS 'internal: the rows of ced.archives';
CREATE OR REPLACE VIEW ced.archives AS SELECT * FROM ced.list_archives();
DROP FUNCTION ced.list_archives_0_2;

CREATE FUNCTION ced.purge_history(path text, until timestamptz DEFAULT 'infinity') RETURNS bigint
AS 'MODULE_PATHNAME', 'ced_purge_history' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.purge_history IS 'forgets the rows that were removed from an archive, and returns the bytes freed';

-- On the edge.  src/store/shipment.c relies on the order of the columns.

CREATE TABLE ced.fetched (
    relid regclass NOT NULL,
    id uuid NOT NULL
) WITH (vacuum_truncate = off);
CREATE INDEX fetched_index ON ced.fetched (relid);
COMMENT ON TABLE ced.fetched IS 'internal: the segments that have been cold, which a backup may ask the archive for';

CREATE FUNCTION ced.undelete(relation regclass, since timestamptz) RETURNS bigint
AS 'MODULE_PATHNAME', 'ced_undelete' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.undelete IS 'brings back from the archive the rows that were removed since a time, and returns how many';
