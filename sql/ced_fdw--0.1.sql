\echo Use "CREATE EXTENSION ced_fdw" to load this file. \quit

CREATE SCHEMA ced;
COMMENT ON SCHEMA ced IS 'functions, views and manifest of ced_fdw';
GRANT USAGE ON SCHEMA ced TO PUBLIC;

-- The wrapper

CREATE FUNCTION ced.ced_fdw_handler() RETURNS fdw_handler
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.ced_fdw_handler IS 'handler of the foreign-data wrapper';

CREATE FUNCTION ced.ced_fdw_validator(text[], oid) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.ced_fdw_validator IS 'checks the options of servers, mappings and tables';

CREATE FOREIGN DATA WRAPPER ced_fdw HANDLER ced.ced_fdw_handler VALIDATOR ced.ced_fdw_validator;
COMMENT ON FOREIGN DATA WRAPPER ced_fdw IS 'compressed time series';

-- The manifest.  src/store/manifest.c relies on the order of the columns, and
-- src/catalog.c on the names of the indexes.  A vacuum must never truncate these
-- tables, because that takes a lock for which an INSERT would wait.

CREATE TABLE ced.segment (
    relid regclass NOT NULL,
    max_time bigint NOT NULL,
    min_time bigint NOT NULL,
    file_xid bigint NOT NULL,
    id uuid NOT NULL,
    rows integer NOT NULL,
    size integer NOT NULL,
    checksum integer NOT NULL,
    chunk_rows integer NOT NULL,
    time_attnum smallint NOT NULL,
    is_full boolean NOT NULL,
    attnums bytea NOT NULL,
    data bytea
) WITH (vacuum_truncate = off, toast.vacuum_truncate = off, autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE ced.segment ALTER data SET STORAGE EXTERNAL;
CREATE INDEX segment_index ON ced.segment (relid, max_time, min_time);
COMMENT ON TABLE ced.segment IS 'internal: one row for each segment, with its bytes if it has no file';

CREATE TABLE ced.deletion (
    relid regclass NOT NULL,
    max_time bigint NOT NULL,
    segment uuid NOT NULL,
    first_byte integer NOT NULL,
    bits bytea NOT NULL
) WITH (vacuum_truncate = off, toast.vacuum_truncate = off);
CREATE INDEX deletion_index ON ced.deletion (relid, max_time);
COMMENT ON TABLE ced.deletion IS 'internal: the deleted rows of segments';

CREATE TABLE ced.fill (
    relid regclass NOT NULL,
    attnum smallint NOT NULL,
    value bytea NOT NULL
) WITH (vacuum_truncate = off, toast.vacuum_truncate = off);
CREATE INDEX fill_index ON ced.fill (relid);
COMMENT ON TABLE ced.fill IS 'internal: what an added column holds in older segments';

-- Maintenance

CREATE FUNCTION ced.compact(regclass) RETURNS void
AS 'MODULE_PATHNAME', 'ced_compact' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.compact IS 'moves everything written so far into merged segment files';

CREATE FUNCTION ced.sync(regclass) RETURNS bigint
AS 'MODULE_PATHNAME', 'ced_sync' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.sync IS 'uploads the segment files that the cloud lacks, and returns how many';

CREATE FUNCTION ced.verify(regclass)
RETURNS TABLE (relation regclass, segment uuid, file text, rows bigint, problem text)
AS 'MODULE_PATHNAME', 'ced_verify' LANGUAGE C STRICT ROWS 1;
COMMENT ON FUNCTION ced.verify IS 'reads a whole table, and lists its damaged or missing segments';

CREATE FUNCTION ced.restore_segment(relation regclass, segment uuid) RETURNS void
AS 'MODULE_PATHNAME', 'ced_restore_segment' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.restore_segment IS 'replaces a segment''s file with the cloud''s copy';

CREATE FUNCTION ced.drop_segment(relation regclass, segment uuid) RETURNS bigint
AS 'MODULE_PATHNAME', 'ced_drop_segment' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.drop_segment IS 'gives up a segment unread, and returns how many rows it had';

-- Aggregates

CREATE FUNCTION ced.chosen_value(internal, anyelement, "any") RETURNS anyelement
AS 'MODULE_PATHNAME', 'ced_chosen_value' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION ced.chosen_value IS 'internal: final function of ced.first and ced.last';

DO $$
DECLARE
    aggregate text;
    time_type text;
BEGIN
    FOREACH aggregate IN ARRAY ARRAY['first', 'last'] LOOP
        EXECUTE format(
            'CREATE FUNCTION ced.%1$s_step(internal, anyelement, "any") RETURNS internal
             AS %2$L, %3$L LANGUAGE C IMMUTABLE PARALLEL SAFE;
             COMMENT ON FUNCTION ced.%1$s_step IS %4$L',
            aggregate, 'MODULE_PATHNAME', 'ced_' || aggregate || '_step',
            'internal: transition function of ced.' || aggregate);
        FOREACH time_type IN ARRAY ARRAY['timestamptz', 'timestamp', 'bigint'] LOOP
            EXECUTE format(
                'CREATE AGGREGATE ced.%1$s(anyelement, %2$s) (SFUNC = ced.%1$s_step, STYPE = internal,
                     FINALFUNC = ced.chosen_value, FINALFUNC_EXTRA, PARALLEL = SAFE);
                 COMMENT ON AGGREGATE ced.%1$s(anyelement, %2$s) IS %3$L',
                aggregate, time_type, 'the value in the row with the ' || aggregate || ' time');
        END LOOP;
    END LOOP;
END
$$;

-- Dumps; see src/store/dump.h.  The constraint makes a restore fail if the
-- trigger is disabled, instead of leaving the rows here.

CREATE TABLE ced.dump (
    relation text,
    encoding text,
    columns text[],
    data bytea,
    CONSTRAINT restore_without_disable_triggers CHECK (relation IS NULL AND relation IS NOT NULL)
);
COMMENT ON TABLE ced.dump IS 'internal: always empty; pg_dump carries the segments as its rows';

CREATE FUNCTION ced.export() RETURNS SETOF ced.dump
AS 'MODULE_PATHNAME', 'ced_export' LANGUAGE C;
COMMENT ON FUNCTION ced.export IS 'internal: the segments of all tables, for pg_dump';

CREATE FUNCTION ced.import() RETURNS trigger
AS 'MODULE_PATHNAME', 'ced_import' LANGUAGE C;
COMMENT ON FUNCTION ced.import IS 'internal: inserts the rows of a dumped segment';

CREATE TRIGGER import BEFORE INSERT ON ced.dump FOR EACH ROW EXECUTE FUNCTION ced.import();
ALTER TABLE ced.dump ENABLE ALWAYS TRIGGER import;
SELECT pg_extension_config_dump('ced.dump',
    'UNION ALL SELECT (e).* FROM (SELECT ced.export() AS e OFFSET 0) AS segments');

-- The cloud

CREATE TABLE ced.edge (
    role regrole NOT NULL,
    quota bigint CHECK (quota >= 0)
);
CREATE UNIQUE INDEX edge_index ON ced.edge (role);
COMMENT ON TABLE ced.edge IS 'the roles that may use this cloud, and the bytes that each may cache';
SELECT pg_extension_config_dump('ced.edge', '');

CREATE FUNCTION ced.allow_edge(role text, quota text DEFAULT NULL) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    INSERT INTO ced.edge
    VALUES (coalesce(to_regrole(quote_ident(allow_edge.role)), allow_edge.role::regrole),
            pg_size_bytes(allow_edge.quota))
    ON CONFLICT (role) DO UPDATE SET quota = excluded.quota;
END;
COMMENT ON FUNCTION ced.allow_edge IS 'lets a role cache and scan segments on this cloud';

CREATE FUNCTION ced.revoke_edge(role text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    DELETE FROM ced.edge AS e
    WHERE e.role = coalesce(to_regrole(quote_ident(revoke_edge.role)), revoke_edge.role::regrole);
END;
COMMENT ON FUNCTION ced.revoke_edge IS 'undoes ced.allow_edge';

CREATE FUNCTION ced.serve(request bytea) RETURNS bytea
AS 'MODULE_PATHNAME', 'ced_serve' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.serve IS 'internal: answers one request of an edge';

CREATE FUNCTION ced.cached_segments()
RETURNS TABLE (path text, role regrole, cluster bigint, segment uuid, bytes bigint, complete boolean,
               last_used timestamptz)
AS 'MODULE_PATHNAME', 'ced_cached_segments' LANGUAGE C;
COMMENT ON FUNCTION ced.cached_segments IS 'the segments in this cloud''s cache';

CREATE VIEW ced.registry AS
SELECT path, role, cluster, count(*) FILTER (WHERE complete) AS segments, sum(bytes)::bigint AS bytes,
       max(last_used) AS last_used
FROM ced.cached_segments()
GROUP BY path, role, cluster;
COMMENT ON VIEW ced.registry IS 'each path that this cloud caches, with its edge';

CREATE FUNCTION ced.paths(pattern text) RETURNS SETOF ced.registry
LANGUAGE sql STRICT
BEGIN ATOMIC
    SELECT * FROM ced.registry
    WHERE CASE WHEN right(pattern, 1) = '*' THEN starts_with(path, rtrim(pattern, '*'))
               ELSE path = pattern END;
END;
COMMENT ON FUNCTION ced.paths IS 'the rows of ced.registry under a prefix such as root.ln.*';

-- The edge's views

CREATE FUNCTION ced.list_segments(regclass)
RETURNS TABLE (segment uuid, file text, rows bigint, deleted_rows bigint, bytes bigint, raw_bytes bigint,
               min_time text, max_time text, scans bigint, cached boolean, pending boolean)
AS 'MODULE_PATHNAME', 'ced_list_segments' LANGUAGE C STRICT ROWS 100;
COMMENT ON FUNCTION ced.list_segments IS 'internal: the rows of ced.segments for one table';

CREATE FUNCTION ced.link_health(server oid, role oid)
RETURNS TABLE (healthy boolean, round_trip_ms float8, bandwidth bigint, last_success timestamptz,
               last_upload timestamptz, last_error_time timestamptz, last_error text)
AS 'MODULE_PATHNAME', 'ced_link_health' LANGUAGE C STRICT ROWS 1;
COMMENT ON FUNCTION ced.link_health IS 'internal: the state of one link';

CREATE FUNCTION ced.get_pressure()
RETURNS TABLE (short_of text, cpu_percent integer, disk_percent integer, cpu_signal text)
AS 'MODULE_PATHNAME', 'ced_pressure' LANGUAGE C ROWS 1;
COMMENT ON FUNCTION ced.get_pressure IS 'internal: the row of ced.pressure';

CREATE FUNCTION ced.get_activity()
RETURNS TABLE (pid integer, relation regclass, job text, tier text, done bigint, total bigint, unit text)
AS 'MODULE_PATHNAME', 'ced_activity' LANGUAGE C ROWS 10;
COMMENT ON FUNCTION ced.get_activity IS 'internal: the rows of ced.activity';

CREATE FUNCTION ced.get_totals()
RETURNS TABLE (scans bigint, edge_chunks bigint, cloud_chunks bigint, skipped_chunks bigint,
               migrations bigint, fallbacks bigint, cloud_bytes bigint, since timestamptz)
AS 'MODULE_PATHNAME', 'ced_totals' LANGUAGE C ROWS 1;
COMMENT ON FUNCTION ced.get_totals IS 'internal: the row of ced.totals';

CREATE FUNCTION ced.reset_totals() RETURNS void
AS 'MODULE_PATHNAME', 'ced_reset_totals' LANGUAGE C;
COMMENT ON FUNCTION ced.reset_totals IS 'sets ced.totals to zero';

CREATE VIEW ced.segments AS
SELECT t.ftrelid::regclass AS relation, s.*
FROM pg_foreign_table AS t, ced.list_segments(t.ftrelid) AS s;
COMMENT ON VIEW ced.segments IS 'the segments of each table that you may read';

CREATE VIEW ced.tables AS
SELECT c.oid::regclass AS relation, s.srvname AS server, c.relowner::regrole AS owner, sums.*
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
         FROM ced.list_segments(c.oid)) AS sums
WHERE w.fdwhandler = 'ced.ced_fdw_handler'::regproc AND has_table_privilege(c.oid, 'SELECT');
COMMENT ON VIEW ced.tables IS 'rows, size, compression and cached share of each table that you may read';

CREATE VIEW ced.links AS
SELECT t.server, t.owner, t.backlog_segments, t.backlog_bytes, health.*
FROM (SELECT server, owner, sum(pending_segments)::bigint AS backlog_segments,
             sum(pending_bytes)::bigint AS backlog_bytes
      FROM ced.tables GROUP BY server, owner) AS t
JOIN pg_foreign_server AS s ON s.srvname = t.server,
ced.link_health(s.oid, t.owner) AS health;
COMMENT ON VIEW ced.links IS 'health, upload backlog, last success and last error of each link to a cloud';

CREATE VIEW ced.pressure AS SELECT * FROM ced.get_pressure();
COMMENT ON VIEW ced.pressure IS 'whether scans are short of processor time or disk now';

CREATE VIEW ced.activity AS
SELECT *, (100 * done / nullif(total, 0))::integer AS percent FROM ced.get_activity();
COMMENT ON VIEW ced.activity IS 'the running scans, merges and uploads, with their tier and progress';

CREATE VIEW ced.totals AS SELECT * FROM ced.get_totals();
COMMENT ON VIEW ced.totals IS 'chunks, moves, fallbacks and bytes of all finished scans';

-- Privileges.  ALTER DEFAULT PRIVILEGES must not have opened the manifest.

DO $$
DECLARE
    grantee text;
BEGIN
    FOR grantee IN
        SELECT DISTINCT CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
        FROM pg_class, aclexplode(relacl) AS acl
        WHERE relnamespace = 'ced'::regnamespace AND acl.grantee <> relowner
    LOOP
        EXECUTE format('REVOKE ALL ON ALL TABLES IN SCHEMA ced FROM %s', grantee);
    END LOOP;
END
$$;
REVOKE ALL ON FUNCTION ced.allow_edge, ced.revoke_edge, ced.reset_totals FROM PUBLIC;
GRANT SELECT ON ced.segments, ced.tables, ced.links, ced.pressure, ced.activity, ced.totals,
    ced.registry, ced.edge TO PUBLIC;
GRANT SELECT, INSERT ON ced.dump TO PUBLIC;
