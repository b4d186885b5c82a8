-- The benchmark's data.  Call setseed() first to get the same rows again.

-- A: one device with nine sensors, a reading every millisecond.
CREATE TYPE device_reading AS (time timestamptz, t1 text, t2 boolean, t3 float8, t4 int4,
                               t5 int8, t6 float4, t7 text, t8 boolean, t9 float8);

CREATE FUNCTION pick(choices integer) RETURNS integer LANGUAGE sql VOLATILE
RETURN floor(random() * choices)::integer;

CREATE FUNCTION device_readings(rows integer) RETURNS SETOF device_reading LANGUAGE sql VOLATILE
BEGIN ATOMIC
    SELECT timestamptz '2026-01-01 00:00+00' + n * interval '1 ms',
           'v' || pick(1000),
           pick(2) = 0,
           pick(100000000) / 1e5::float8,
           pick(1000),
           1000000 + sum(increment) OVER (ROWS UNBOUNDED PRECEDING),
           (round(1950 + 500 * sin(n / 6e4::float8) + 100 * random()) / 100)::float4,
           ('{idle,starting,running,paused,stopping,stopped,warning,fault}'::text[])[1 + pick(8)],
           pick(2) = 0,
           random()
    FROM (SELECT generate_series(0, rows - 1) AS n, pick(4) AS increment) AS ticks;
END;

-- B: a fleet that reports every ten seconds.  Each metric starts between 0 and
-- 100, and drifts by up to 0.5 from one reading to the next.
CREATE TYPE fleet_reading AS (time timestamptz, device text,
                              m1 float8, m2 float8, m3 float8, m4 float8, m5 float8);

CREATE FUNCTION drift(n integer) RETURNS integer LANGUAGE sql VOLATILE
RETURN CASE n WHEN 0 THEN pick(10000) ELSE pick(101) - 50 END;

CREATE FUNCTION fleet_readings(devices integer, readings integer) RETURNS SETOF fleet_reading
LANGUAGE sql VOLATILE
BEGIN ATOMIC
    SELECT timestamptz '2026-01-01 00:00+00' + n * interval '10 s',
           'dev_' || lpad(d::text, greatest(4, length(d::text)), '0'), m1, m2, m3, m4, m5
    FROM generate_series(0, devices - 1) AS d,
         LATERAL (SELECT n, sum(a) OVER w / 100::float8 AS m1, sum(b) OVER w / 100::float8 AS m2,
                         sum(c) OVER w / 100::float8 AS m3, sum(e) OVER w / 100::float8 AS m4,
                         sum(f) OVER w / 100::float8 AS m5
                  -- The mention of d gives each device steps of its own.
                  FROM (SELECT n, drift(n) AS a, drift(n) AS b, drift(n) AS c, drift(n) AS e, drift(n) AS f
                        FROM generate_series(d - d, readings - 1) AS n) AS steps
                  WINDOW w AS (ROWS UNBOUNDED PRECEDING)) AS walks
    ORDER BY n, d;
END;

-- Copies a table the way a collector would write it: one short transaction for each step of time.
CREATE PROCEDURE stream(source regclass, target regclass, step interval) LANGUAGE plpgsql AS $$
DECLARE
    next timestamptz;
    last timestamptz;
BEGIN
    EXECUTE format('SELECT min(time), max(time) FROM %s', source) INTO next, last;
    WHILE next <= last LOOP
        EXECUTE format('INSERT INTO %s SELECT * FROM %s WHERE time >= $1 AND time < $2', target, source)
        USING next, next + step;
        next := next + step;
        COMMIT;
    END LOOP;
END
$$;
