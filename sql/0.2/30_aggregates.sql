-- The planner calls these where a scan has aggregated below a join.

CREATE AGGREGATE ced.combine_moments(float8[]) (
    SFUNC = pg_catalog.float8_combine, COMBINEFUNC = pg_catalog.float8_combine,
    STYPE = float8[], INITCOND = '{0,0,0}', PARALLEL = SAFE
);
COMMENT ON AGGREGATE ced.combine_moments(float8[]) IS 'internal: merges partial variances of floats';

CREATE FUNCTION ced.spread(count bigint, sum numeric, squares numeric, sample boolean, root boolean)
RETURNS numeric
AS 'MODULE_PATHNAME', 'ced_spread' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION ced.spread IS 'internal: the exact variance or standard deviation, from sums';

