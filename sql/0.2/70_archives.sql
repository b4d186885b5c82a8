
-- Archives, on the edge.  src/store/shipment.c relies on the order of the columns.

CREATE TABLE ced.shipment (
    relid regclass NOT NULL,
    path text NOT NULL,
    lineage bigint NOT NULL,
    epoch bigint NOT NULL,
    sequence bigint NOT NULL,
    token bigint NOT NULL,
    as_of timestamptz NOT NULL,
    description integer NOT NULL
) WITH (vacuum_truncate = off, toast.vacuum_truncate = off);
CREATE INDEX shipment_index ON ced.shipment (relid);
COMMENT ON TABLE ced.shipment IS 'internal: the version that each table''s archive has';

CREATE TABLE ced.shipped (
    relid regclass NOT NULL,
    deleted_rows integer NOT NULL,
    max_time bigint NOT NULL,
    id uuid NOT NULL
) WITH (vacuum_truncate = off);
CREATE INDEX shipped_index ON ced.shipped (relid);
COMMENT ON TABLE ced.shipped IS 'internal: the segments that each table''s archive has';

CREATE FUNCTION ced.recover(relation regclass) RETURNS bigint
AS 'MODULE_PATHNAME', 'ced_recover' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.recover IS 'takes over the archive at a table''s path, and returns how many rows the table gained';

CREATE FUNCTION ced.archived_until(regclass) RETURNS timestamptz
AS 'MODULE_PATHNAME', 'ced_archived_until' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.archived_until IS 'internal: a column of ced.tables';

-- Archives, on the cloud.  src/store/archives.c and src/archive/deposit.c rely on the order of the columns.

CREATE TABLE ced.archive (
    hash oid NOT NULL,
    id oid NOT NULL,
    role regrole NOT NULL,
    lineage bigint NOT NULL,
    epoch bigint NOT NULL,
    sequence bigint NOT NULL,
    token bigint NOT NULL,
    as_of timestamptz NOT NULL,
    rows bigint NOT NULL,
    segments bigint NOT NULL,
    chunks bigint NOT NULL,
    bytes bigint NOT NULL,
    min_time bigint NOT NULL,
    max_time bigint NOT NULL,
    charged bigint NOT NULL,
    path text NOT NULL,
    description bytea NOT NULL,
    history bytea NOT NULL
) WITH (vacuum_truncate = off, toast.vacuum_truncate = off);
CREATE INDEX archive_index ON ced.archive (hash);
COMMENT ON TABLE ced.archive IS 'internal: one row for each archive';

CREATE TABLE ced.archived (
    LIKE ced.segment INCLUDING STORAGE,
    deleted bytea,
    expires timestamptz NOT NULL
) WITH (vacuum_truncate = off, toast.vacuum_truncate = off, autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE ced.archived RENAME relid TO archive;
ALTER TABLE ced.archived ALTER archive TYPE oid;
CREATE INDEX archived_index ON ced.archived (archive, max_time, min_time);
CREATE INDEX archived_by_id_index ON ced.archived (archive, id);
CREATE INDEX archived_by_expiry_index ON ced.archived (archive, expires);
COMMENT ON TABLE ced.archived IS 'internal: the segments of the archives';

CREATE TABLE ced.piece (
    archive oid NOT NULL,
    start integer NOT NULL,
    id uuid NOT NULL,
    data bytea NOT NULL
) WITH (vacuum_truncate = off, toast.vacuum_truncate = off);
ALTER TABLE ced.piece ALTER data SET STORAGE EXTERNAL;
CREATE INDEX piece_index ON ced.piece (archive, start);
COMMENT ON TABLE ced.piece IS 'internal: the uploads that are under way';

CREATE TABLE ced.archive_grant (
    role regrole NOT NULL,
    paths text NOT NULL,
    quota bigint NOT NULL
);
CREATE INDEX archive_grant_index ON ced.archive_grant (role);
COMMENT ON TABLE ced.archive_grant IS 'the paths at which each role may archive, and the bytes that it may keep there';

CREATE FUNCTION ced.set_archive_grant(role regrole, paths text, allowed boolean, quota bigint) RETURNS void
AS 'MODULE_PATHNAME', 'ced_set_archive_grant' LANGUAGE C;
COMMENT ON FUNCTION ced.set_archive_grant IS 'internal: writes ced.archive_grant';

CREATE FUNCTION ced.allow_archive(role text, paths text, quota text DEFAULT NULL) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN ced.set_archive_grant(coalesce(to_regrole(quote_ident(role)), role::regrole), paths, true, pg_size_bytes(quota));
COMMENT ON FUNCTION ced.allow_archive IS 'lets an admitted role keep and read the archives at some paths';

CREATE FUNCTION ced.revoke_archive(role text, paths text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN ced.set_archive_grant(coalesce(to_regrole(quote_ident(role)), role::regrole), paths, false, NULL);
COMMENT ON FUNCTION ced.revoke_archive IS 'undoes ced.allow_archive, and leaves the archives';

CREATE FUNCTION ced.drop_archive(path text) RETURNS void
AS 'MODULE_PATHNAME', 'ced_drop_archive' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.drop_archive IS 'removes an archive, with the rows that only it has';

CREATE FUNCTION ced.list_archives()
RETURNS TABLE (path text, role regrole, rows bigint, segments bigint, bytes bigint, charged_bytes bigint,
               archived_until timestamptz, columns text)
AS 'MODULE_PATHNAME', 'ced_list_archives' LANGUAGE C ROWS 100;
COMMENT ON FUNCTION ced.list_archives IS 'internal: the rows of ced.archives';

CREATE VIEW ced.archives AS SELECT * FROM ced.list_archives();
COMMENT ON VIEW ced.archives IS 'the archives that this cloud keeps';
GRANT SELECT ON ced.archives TO PUBLIC;

CREATE FUNCTION ced.export_archives() RETURNS TABLE (kind text, fields text[], data bytea)
AS 'MODULE_PATHNAME', 'ced_export_archives' LANGUAGE C;
COMMENT ON FUNCTION ced.export_archives IS 'internal: the grants, archives and segments, for pg_dump';

CREATE FUNCTION ced.import_archive(kind text, path text, role text, data bytea) RETURNS void
AS 'MODULE_PATHNAME', 'ced_import_archive' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.import_archive IS 'internal: restores an archive, or one of its segments';
