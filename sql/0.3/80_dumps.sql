
-- Dumps; see src/backup/dump.c and dump_rollups.c, which relies on the order of the columns.

COMMENT ON TABLE ced.dump IS 'internal: always empty; dumps of 0.1 and 0.2 have segments as its rows';
COMMENT ON FUNCTION ced.export IS 'internal: fails a pg_dump that was not recognized';

CREATE TABLE ced.awaited (
    rollup regclass NOT NULL,
    history bytea NOT NULL,
    changed bytea NOT NULL,
    latest bigint -- NULL if the row is from ced.dump_state
) WITH (vacuum_truncate = off, toast.vacuum_truncate = off);
CREATE INDEX awaited_index ON ced.awaited (rollup);
COMMENT ON TABLE ced.awaited IS 'internal: what takes effect when a rollup''s rows are restored';

CREATE FUNCTION ced.restore_rollup(relation regclass, definition text, query text, zone text, search_path text,
                                   shortest bigint, longest bigint) RETURNS void
AS 'MODULE_PATHNAME', 'ced_restore_rollup' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.restore_rollup IS 'internal: makes a table that a restore has just created a rollup';
COMMENT ON FUNCTION ced.import_rollup IS 'internal: makes a table from a dump of 0.2 a rollup again';

CREATE FUNCTION ced.import_windows(rollup regclass, history bytea, changed bytea) RETURNS void
AS 'MODULE_PATHNAME', 'ced_import_windows' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.import_windows IS 'internal: adds a row to ced.awaited';

CREATE OR REPLACE FUNCTION ced.import_state() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    f text[] := NEW.fields;
BEGIN
    CASE NEW.kind
    WHEN 'windows' THEN
        PERFORM ced.import_windows(to_regclass(f[1]), decode(f[2], 'hex'), NEW.data);
    WHEN 'rollup' THEN -- only in dumps of 0.2
        IF to_regclass(f[1]) IS NULL OR to_regclass(f[2]) IS NULL THEN
            RAISE WARNING 'skipping rollup %, whose table or view does not exist', f[1] USING ERRCODE = 'undefined_table';
        END IF;
        PERFORM ced.import_rollup(to_regclass(f[1]), to_regclass(f[2]), f[3], f[4]::bigint, f[5]::bigint,
                                  decode(f[6], 'hex'), NEW.data);
    WHEN 'grant' THEN
        IF to_regrole(quote_ident(f[2])) IS NULL THEN
            RAISE WARNING 'skipping the paths of role %, which does not exist', f[2] USING ERRCODE = 'undefined_object';
        ELSE
            PERFORM ced.allow_archive(f[2], f[1], f[3], f[4]);
        END IF;
    ELSE
        PERFORM ced.import_archive(NEW.kind, f[1], f[2], NEW.data);
    END CASE;
    RETURN NULL;
END
$$;

SELECT pg_extension_config_dump('ced.dump_state', $$
    UNION ALL SELECT 'windows', ARRAY[relation::text, encode(frozen, 'hex')], changed
    FROM ced.list_rollups() WHERE has_table_privilege(relation, 'SELECT')
    UNION ALL SELECT (e).* FROM (SELECT ced.export_archives() AS e OFFSET 0) AS archives$$);
