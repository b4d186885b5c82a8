
-- The cloud's version

CREATE FUNCTION ced.cloud_version(server oid, role oid) RETURNS text
AS 'MODULE_PATHNAME', 'ced_cloud_version' LANGUAGE C STRICT;
COMMENT ON FUNCTION ced.cloud_version IS 'internal: the version of ced_fdw that last answered on one link';

CREATE OR REPLACE VIEW ced.links AS
SELECT t.server, t.owner, t.backlog_segments, t.backlog_bytes, health.*,
       ced.cloud_version(s.oid, t.owner) AS cloud_version
FROM (SELECT server, owner, sum(pending_segments)::bigint AS backlog_segments,
             sum(pending_bytes)::bigint AS backlog_bytes
      FROM ced.tables GROUP BY server, owner) AS t
JOIN pg_foreign_server AS s ON s.srvname = t.server,
ced.link_health(s.oid, t.owner) AS health;

CREATE FUNCTION ced.ping(server name) RETURNS TABLE (cloud_version text, role text, round_trip_ms float8)
AS 'MODULE_PATHNAME', 'ced_ping' LANGUAGE C STRICT ROWS 1;
COMMENT ON FUNCTION ced.ping IS 'tries the link that your tables on a server would use';
