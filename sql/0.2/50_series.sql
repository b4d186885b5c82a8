
-- Windows of time

CREATE FUNCTION ced.time_bucket(width interval, "time" timestamptz) RETURNS timestamptz
AS 'MODULE_PATHNAME', 'ced_time_bucket' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION ced.time_bucket(interval, timestamptz) IS 'the start of a time''s window, in UTC';

CREATE FUNCTION ced.time_bucket(width interval, "time" timestamptz, zone text) RETURNS timestamptz
AS 'MODULE_PATHNAME', 'ced_time_bucket' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION ced.time_bucket(interval, timestamptz, text)
IS 'the start of a time''s window, on the clocks of a zone';

CREATE FUNCTION ced.time_bucket(width interval, "time" timestamp) RETURNS timestamp
AS 'MODULE_PATHNAME', 'ced_time_bucket' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION ced.time_bucket(interval, timestamp) IS 'the start of a time''s window';

CREATE FUNCTION ced.time_bucket(width interval, "time" date) RETURNS date
IMMUTABLE STRICT PARALLEL SAFE RETURN ced.time_bucket(width, "time"::timestamp)::date;
COMMENT ON FUNCTION ced.time_bucket(interval, date) IS 'the first day of a date''s window';

CREATE FUNCTION ced.time_bucket(width bigint, "time" bigint) RETURNS bigint
AS 'MODULE_PATHNAME', 'ced_integer_bucket' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION ced.time_bucket(bigint, bigint) IS 'the multiple of a width at or below a time';

CREATE FUNCTION ced.buckets(width interval, "from" timestamptz, "to" timestamptz) RETURNS SETOF timestamptz
AS 'MODULE_PATHNAME', 'ced_buckets' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION ced.buckets(interval, timestamptz, timestamptz)
IS 'the starts of the windows that overlap [from, to), in UTC';

CREATE FUNCTION ced.buckets(width interval, "from" timestamptz, "to" timestamptz, zone text)
RETURNS SETOF timestamptz
AS 'MODULE_PATHNAME', 'ced_buckets' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION ced.buckets(interval, timestamptz, timestamptz, text)
IS 'the starts of the windows that overlap [from, to), on the clocks of a zone';

CREATE FUNCTION ced.buckets(width interval, "from" timestamp, "to" timestamp) RETURNS SETOF timestamp
AS 'MODULE_PATHNAME', 'ced_buckets' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION ced.buckets(interval, timestamp, timestamp)
IS 'the starts of the windows that overlap [from, to)';

-- Filling gaps

CREATE FUNCTION ced.locf(value anyelement) RETURNS anyelement
AS 'MODULE_PATHNAME', 'ced_locf' LANGUAGE C WINDOW IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION ced.locf IS 'the value, or if it is NULL the last one that was not';

DO $$
DECLARE
    time_type text;
BEGIN
    FOREACH time_type IN ARRAY ARRAY['timestamptz', 'timestamp', 'bigint'] LOOP
        EXECUTE format(
            'CREATE FUNCTION ced.interpolate(value float8, "time" %1$s) RETURNS float8
             AS %2$L, %3$L LANGUAGE C WINDOW IMMUTABLE PARALLEL SAFE;
             COMMENT ON FUNCTION ced.interpolate(float8, %1$s) IS %4$L',
            time_type, 'MODULE_PATHNAME', 'ced_interpolate',
            'the value, or if it is NULL the one on the line between its neighbours');
    END LOOP;
END
$$;

-- Trends.  Two of them over the same readings share one state.

DO $do$
DECLARE
    time_type text;
    name text;
    value_type text;
    result text;
    comment text;
BEGIN
    FOREACH time_type IN ARRAY ARRAY['timestamptz', 'timestamp', 'bigint'] LOOP
        FOREACH value_type IN ARRAY ARRAY['float8', 'boolean'] LOOP
            EXECUTE format($$
                CREATE FUNCTION ced.trend_step(internal, %1$s, %2$s) RETURNS internal
                AS 'MODULE_PATHNAME', 'ced_trend_step' LANGUAGE C IMMUTABLE PARALLEL SAFE;
                COMMENT ON FUNCTION ced.trend_step(internal, %1$s, %2$s) IS 'internal: a transition function'$$,
                value_type, time_type);
        END LOOP;
        FOR name, value_type, result, comment IN VALUES
            ('increase', 'float8', 'float8', 'a counter''s growth, where a fall is a reset to zero'),
            ('time_weighted_avg', 'float8', 'float8', 'the mean of values that each hold until the next'),
            ('duration', 'boolean', CASE time_type WHEN 'bigint' THEN 'bigint' ELSE 'interval' END,
             'the time from each row where a condition holds to the next row')
        LOOP
            EXECUTE format($$
                CREATE FUNCTION ced.%1$s_final(internal, %2$s, %3$s) RETURNS %4$s
                AS 'MODULE_PATHNAME', 'ced_%1$s' LANGUAGE C IMMUTABLE PARALLEL SAFE;
                COMMENT ON FUNCTION ced.%1$s_final(internal, %2$s, %3$s) IS 'internal: a final function';
                CREATE AGGREGATE ced.%1$s(%2$s, %3$s) (SFUNC = ced.trend_step, STYPE = internal,
                    FINALFUNC = ced.%1$s_final, FINALFUNC_EXTRA, PARALLEL = SAFE);
                COMMENT ON AGGREGATE ced.%1$s(%2$s, %3$s) IS %5$L$$,
                name, value_type, time_type, result, comment);
        END LOOP;
    END LOOP;
END
$do$;
