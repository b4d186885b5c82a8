
-- Rollups.  src/store/followers.c relies on the order of the columns.

CREATE TABLE ced.rollup (
    source regclass NOT NULL,
    relation regclass NOT NULL,
    definition regclass NOT NULL,
    zone text NOT NULL,
    shortest bigint NOT NULL,
    longest bigint NOT NULL,
    frozen bytea NOT NULL
) WITH (vacuum_truncate = off, toast.vacuum_truncate = off);
CREATE INDEX rollup_index ON ced.rollup (source);
COMMENT ON TABLE ced.rollup IS 'internal: one row for each rollup';

CREATE TABLE ced.change (
    rollup regclass NOT NULL,
    since timestamptz NOT NULL,
    times bytea NOT NULL
) WITH (vacuum_truncate = off, toast.vacuum_truncate = off);
CREATE INDEX change_index ON ced.change (rollup);
COMMENT ON TABLE ced.change IS 'internal: the times that a rollup has yet to count';

CREATE FUNCTION ced.create_rollup(name text, query text) RETURNS regclass
AS 'MODULE_PATHNAME', 'ced_create_rollup' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.create_rollup IS 'creates a ced_fdw table with the rows of a query, and keeps it current';

CREATE FUNCTION ced.refresh(rollup regclass) RETURNS bigint
AS 'MODULE_PATHNAME', 'ced_refresh' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.refresh(regclass) IS 'brings a rollup up to date now, and returns how many rows it wrote';

CREATE FUNCTION ced.refresh(rollup regclass, "from" anycompatible, "to" anycompatible, thaw boolean DEFAULT false)
RETURNS bigint AS 'MODULE_PATHNAME', 'ced_refresh_range' LANGUAGE C;
COMMENT ON FUNCTION ced.refresh(regclass, anycompatible, anycompatible, boolean)
IS 'also computes the windows that overlap [from, to) again; frozen ones only if told to thaw them';

CREATE FUNCTION ced.freeze(rollup regclass, "from" anycompatible, "to" anycompatible) RETURNS void
AS 'MODULE_PATHNAME', 'ced_freeze' LANGUAGE C;
COMMENT ON FUNCTION ced.freeze IS 'keeps refreshes away from the windows that overlap [from, to)';

CREATE FUNCTION ced.attach_rollup(relation regclass, definition regclass, since anycompatible DEFAULT NULL::text)
RETURNS void AS 'MODULE_PATHNAME', 'ced_attach_rollup' LANGUAGE C;
COMMENT ON FUNCTION ced.attach_rollup IS 'makes a table the rollup of a view, and freezes its windows before a time';

CREATE FUNCTION ced.frozen_times(regclass) RETURNS text
AS 'MODULE_PATHNAME', 'ced_frozen_times' LANGUAGE C STRICT STABLE;
COMMENT ON FUNCTION ced.frozen_times IS 'internal: a column of ced.rollups';

CREATE FUNCTION ced.import_rollup(relation regclass, definition regclass, zone text, shortest bigint, longest bigint,
                                  frozen bytea, changed bytea) RETURNS void
AS 'MODULE_PATHNAME', 'ced_import_rollup' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.import_rollup IS 'internal: makes a restored table a rollup again';

CREATE FUNCTION ced.list_rollups()
RETURNS TABLE (relation regclass, source regclass, definition regclass, zone text, shortest bigint, longest bigint,
               frozen bytea, changed bytea, changed_since timestamptz)
AS 'MODULE_PATHNAME', 'ced_list_rollups' LANGUAGE C ROWS 10;
COMMENT ON FUNCTION ced.list_rollups IS 'internal: the rollups, for their view and for pg_dump';

CREATE VIEW ced.rollups AS
SELECT r.relation, source, definition, zone, greatest(clock_timestamp() - changed_since, '0') AS lag,
       j.reason AS last_error, ced.frozen_times(r.relation) AS frozen
FROM ced.list_rollups() AS r LEFT JOIN ced.jobs AS j ON (j.relation, j.job) = (r.relation, 'refresh');
COMMENT ON VIEW ced.rollups IS 'source, lag and last error of each rollup';
GRANT SELECT ON ced.rollups TO PUBLIC;

-- What retention and the cap have dropped; see src/upkeep/expire.c.

CREATE TABLE ced.dropped (
    relid regclass NOT NULL,
    expired_rows bigint NOT NULL,
    capped_rows bigint NOT NULL,
    until bigint NOT NULL,
    time_type oid NOT NULL
) WITH (vacuum_truncate = off);
CREATE INDEX dropped_index ON ced.dropped (relid);
COMMENT ON TABLE ced.dropped IS 'internal: what retention and the cap have dropped';

CREATE FUNCTION ced.table_expiry(regclass)
RETURNS TABLE (max_size bigint, expired_rows bigint, capped_rows bigint, dropped_until text)
AS 'MODULE_PATHNAME', 'ced_table_expiry' LANGUAGE C STRICT ROWS 1;
COMMENT ON FUNCTION ced.table_expiry IS 'internal: some columns of ced.tables';
