
-- What else a dump must carry, in the way of ced.dump.

CREATE TABLE ced.dump_state (
    kind text,
    fields text[],
    data bytea,
    CONSTRAINT restore_without_disable_triggers CHECK (kind IS NULL AND kind IS NOT NULL)
);
COMMENT ON TABLE ced.dump_state IS 'internal: always empty; pg_dump carries rollups and archives as its rows';

CREATE FUNCTION ced.import_state() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    f text[] := NEW.fields;
BEGIN
    CASE NEW.kind
    WHEN 'rollup' THEN
        IF to_regclass(f[1]) IS NULL OR to_regclass(f[2]) IS NULL THEN
            RAISE WARNING 'skipping rollup %, whose table or view does not exist', f[1] USING ERRCODE = 'undefined_table';
        END IF;
        PERFORM ced.import_rollup(to_regclass(f[1]), to_regclass(f[2]), f[3], f[4]::bigint, f[5]::bigint,
                                  decode(f[6], 'hex'), NEW.data);
    WHEN 'grant' THEN
        IF to_regrole(quote_ident(f[2])) IS NULL THEN
            RAISE WARNING 'skipping the paths of role %, which does not exist', f[2] USING ERRCODE = 'undefined_object';
        ELSE
            PERFORM ced.allow_archive(f[2], f[1], f[3]);
        END IF;
    ELSE
        PERFORM ced.import_archive(NEW.kind, f[1], f[2], NEW.data);
    END CASE;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION ced.import_state IS 'internal: the trigger of ced.dump_state';

CREATE TRIGGER import BEFORE INSERT ON ced.dump_state FOR EACH ROW EXECUTE FUNCTION ced.import_state();
ALTER TABLE ced.dump_state ENABLE ALWAYS TRIGGER import;
SELECT pg_extension_config_dump('ced.dump_state', $$
    UNION ALL SELECT 'rollup', ARRAY[relation::text, definition::text, zone, shortest::text, longest::text,
                                     encode(frozen, 'hex')], changed
    FROM ced.list_rollups() WHERE has_table_privilege(relation, 'SELECT')
    UNION ALL SELECT (e).* FROM (SELECT ced.export_archives() AS e OFFSET 0) AS archives$$);
