-- Admitting an edge is no change for logical replication to send.

CREATE FUNCTION ced.set_edge(role regrole, allowed boolean, quota bigint) RETURNS void
AS 'MODULE_PATHNAME', 'ced_set_edge' LANGUAGE C;
COMMENT ON FUNCTION ced.set_edge IS 'internal: writes ced.edge, with the caller''s privileges on it';

-- A restore writes the table directly.
CREATE FUNCTION ced.import_edge() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$ BEGIN PERFORM ced.set_edge(NEW.role, true, NEW.quota); RETURN NULL; END $$;
COMMENT ON FUNCTION ced.import_edge IS 'internal: the trigger of ced.edge';
CREATE TRIGGER import BEFORE INSERT ON ced.edge FOR EACH ROW EXECUTE FUNCTION ced.import_edge();
ALTER TABLE ced.edge ENABLE ALWAYS TRIGGER import;

CREATE OR REPLACE FUNCTION ced.allow_edge(role text, quota text DEFAULT NULL) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN ced.set_edge(coalesce(to_regrole(quote_ident(role)), role::regrole), true, pg_size_bytes(quota));

CREATE OR REPLACE FUNCTION ced.revoke_edge(role text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN ced.set_edge(coalesce(to_regrole(quote_ident(role)), role::regrole), false, NULL);

