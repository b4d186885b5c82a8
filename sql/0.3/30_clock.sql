
-- The time that this database has seen pass; see src/times/ages.c.

CREATE TABLE ced.clock (
    owner oid NOT NULL,
    boot bigint NOT NULL,
    uptime bigint NOT NULL,
    eras bytea NOT NULL
) WITH (vacuum_truncate = off);
CREATE INDEX clock_index ON ced.clock (owner);
COMMENT ON TABLE ced.clock IS 'internal: the time that this database has seen pass';

CREATE FUNCTION ced.trust_clock() RETURNS void AS 'MODULE_PATHNAME', 'ced_trust_clock' LANGUAGE C;
COMMENT ON FUNCTION ced.trust_clock IS 'declares that the machine''s clock is right, so that retention goes by it at once';
REVOKE ALL ON FUNCTION ced.trust_clock FROM PUBLIC;
