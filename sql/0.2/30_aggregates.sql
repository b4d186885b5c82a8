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

CREATE FUNCTION ced.percentile_step(internal, anyelement, bigint) RETURNS internal
AS 'MODULE_PATHNAME', 'ced_percentile_step' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION ced.percentile_step IS 'internal: the transition function of the weighted percentiles';

DO $do$
DECLARE
    kind text;
    fraction text;
    value text;
    result text;
BEGIN
    FOR kind, fraction, value, result IN VALUES
        ('cont', 'float8', 'float8', 'float8'), ('cont', 'float8[]', 'float8', 'float8[]'),
        ('disc', 'float8', 'anyelement', 'anyelement'), ('disc', 'float8[]', 'anyelement', 'anyarray')
    LOOP
        EXECUTE format($$
            CREATE FUNCTION ced.percentile_%1$s_final(internal, %2$s, %3$s, bigint) RETURNS %4$s
            AS 'MODULE_PATHNAME', 'ced_percentile_%1$s' LANGUAGE C IMMUTABLE PARALLEL SAFE;
            COMMENT ON FUNCTION ced.percentile_%1$s_final(internal, %2$s, %3$s, bigint) IS 'internal: a final function';
            CREATE AGGREGATE ced.weighted_percentile_%1$s(%2$s ORDER BY %3$s, bigint) (
                SFUNC = ced.percentile_step, STYPE = internal, FINALFUNC = ced.percentile_%1$s_final,
                FINALFUNC_EXTRA, FINALFUNC_MODIFY = READ_WRITE, PARALLEL = SAFE);
            COMMENT ON AGGREGATE ced.weighted_percentile_%1$s(%2$s ORDER BY %3$s, bigint)
            IS 'internal: percentile_%1$s of values with weights'$$, kind, fraction, value, result);
    END LOOP;
END
$do$;

