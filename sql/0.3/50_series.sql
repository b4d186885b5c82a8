
-- Windows with an origin

CREATE FUNCTION ced.time_bucket(width interval, "time" timestamptz, zone text, origin timestamp)
RETURNS timestamptz
AS 'MODULE_PATHNAME', 'ced_time_bucket' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION ced.time_bucket(interval, timestamptz, text, timestamp)
IS 'the start of a time''s window, where one starts when the clocks of a zone show the origin';

CREATE FUNCTION ced.buckets(width interval, "from" timestamptz, "to" timestamptz, zone text, origin timestamp)
RETURNS SETOF timestamptz
AS 'MODULE_PATHNAME', 'ced_buckets' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION ced.buckets(interval, timestamptz, timestamptz, text, timestamp)
IS 'the starts of the windows that overlap [from, to), where one starts when the clocks of a zone show the origin';

-- Figures that add up.  The time from one reading to the next seldom crosses a border, hence ROWS 1.

DO $$
DECLARE
    time_type text;
    more text;
BEGIN
    FOR time_type, more IN VALUES ('timestamp', ''), ('timestamptz', ''), ('timestamptz', ', zone text'),
                                  ('timestamptz', ', zone text, origin timestamp')
    LOOP
        EXECUTE format(
            'CREATE FUNCTION ced.spans(width interval, "from" %1$s, "to" %1$s%2$s)
             RETURNS TABLE (bucket %1$s, duration interval)
             AS %3$L, %4$L LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE ROWS 1;
             COMMENT ON FUNCTION ced.spans(interval, %1$s, %1$s%2$s) IS %5$L',
            time_type, more, 'MODULE_PATHNAME', 'ced_spans',
            'the windows that overlap [from, to), and how much of it lies in each');
    END LOOP;
END
$$;

CREATE FUNCTION ced.step(value float8, tolerance float8 DEFAULT 0, wrap float8 DEFAULT NULL) RETURNS float8
AS 'MODULE_PATHNAME', 'ced_step' LANGUAGE C WINDOW IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION ced.step IS 'a counter''s growth since the last row that had a value';
