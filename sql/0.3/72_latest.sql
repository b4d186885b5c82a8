
-- See src/store/latest.h.  All of this can be made again from the archive, so dumps leave it out.

CREATE TABLE ced.latest (
    relid regclass NOT NULL,
    max_time bigint NOT NULL,
    segment uuid NOT NULL,
    state integer NOT NULL,
    rows integer NOT NULL,
    checksum integer NOT NULL,
    chunk_rows integer NOT NULL,
    key_attnums bytea NOT NULL,
    attnums bytea NOT NULL,
    deleted bytea NOT NULL,
    origins bytea NOT NULL,
    data bytea NOT NULL
) WITH (vacuum_truncate = off, toast.vacuum_truncate = off);
ALTER TABLE ced.latest ALTER data SET STORAGE EXTERNAL;
CREATE INDEX latest_index ON ced.latest (relid, max_time);
COMMENT ON TABLE ced.latest IS 'internal: copies of the latest cold rows of each series';
