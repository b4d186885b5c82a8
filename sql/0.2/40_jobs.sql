
-- Background jobs

CREATE FUNCTION ced.get_jobs()
RETURNS TABLE (relation regclass, job text, state text, attempts bigint, since timestamptz,
               last_attempt timestamptz, reason text)
AS 'MODULE_PATHNAME', 'ced_jobs' LANGUAGE C ROWS 10;
COMMENT ON FUNCTION ced.get_jobs IS 'internal: the rows of ced.jobs';

CREATE VIEW ced.jobs AS SELECT * FROM ced.get_jobs();
COMMENT ON VIEW ced.jobs IS 'the background jobs whose last attempt failed or was put off';
GRANT SELECT ON ced.jobs TO PUBLIC;
