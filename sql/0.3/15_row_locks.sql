
-- Row locks; see src/write/README.md.  The transaction that inserts a row here also deletes
-- it, so VACUUM keeps it for just as long as some snapshot is older than that transaction.

CREATE TABLE ced.row_lock (
    relid regclass NOT NULL,
    xid bigint NOT NULL,
    max_time bigint NOT NULL,
    segment uuid NOT NULL,
    strength integer NOT NULL,
    first_byte integer NOT NULL,
    bits bytea NOT NULL
) WITH (vacuum_truncate = off, toast.vacuum_truncate = off);
CREATE INDEX row_lock_index ON ced.row_lock (relid, xid);
COMMENT ON TABLE ced.row_lock IS 'internal: the rows that running transactions have locked';

CREATE TABLE ced.successor (
    relid regclass NOT NULL,
    xid bigint NOT NULL,
    low bigint NOT NULL,
    high bigint NOT NULL,
    max_time bigint NOT NULL,
    segment uuid NOT NULL,
    is_update boolean NOT NULL,
    predecessors bytea NOT NULL
) WITH (vacuum_truncate = off, toast.vacuum_truncate = off);
CREATE INDEX successor_index ON ced.successor (relid, xid);
COMMENT ON TABLE ced.successor IS 'internal: where recent merges and updates have put rows';
