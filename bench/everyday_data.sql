-- The tables of everyday.sql, with the time series as heap tables in schema {t}.
CREATE SCHEMA {t};
SELECT setseed(0.42);

CREATE TABLE {t}.points AS
SELECT timestamptz '2026-01-01 00:00+00' + n * interval '10 s' AS time, probe,
       round(500 + 300 * sin(n / 200.0::float8 + probe) + pick(40)) / 10 AS level,
       (pick(900) / 100.0)::numeric(8, 2) AS cost,
       (enum_range(NULL::mode))[1 + (n / 50 + probe) % 3] AS mode,
       'mix-' || (n / 400 + probe) % 9 AS recipe,
       jsonb_build_object('tool', 'T' || (n / 300 + probe) % 20, 'worn', pick(10) = 0) AS extra
FROM (SELECT generate_series(0, {rows} / 100 - 1) AS n) AS ticks, generate_series(1, 100) AS probe ORDER BY 1, 2;
CREATE INDEX ON {t}.points (time);
CREATE INDEX ON {t}.points (probe, time);

CREATE TABLE {t}.fleet AS SELECT * FROM fleet_readings(400, {rows} / 400);
CREATE INDEX ON {t}.fleet (time);
CREATE INDEX ON {t}.fleet (device, time);

CREATE TABLE IF NOT EXISTS probes AS
SELECT probe, 'probe ' || probe AS name, probe % 10 AS line, (ARRAY['bar', 'K', 'rpm'])[1 + probe % 3] AS unit,
       (75 + probe % 7)::float8 AS alarm
FROM generate_series(1, 100) AS probe;
CREATE TABLE IF NOT EXISTS rota AS
SELECT 'crew ' || i % 3 AS crew, t AS starts, t + interval '8 h' AS ends
FROM generate_series(0, 59) AS i, LATERAL (SELECT timestamptz '2026-01-01 00:00+00' + i * interval '8 h') AS x (t);
CREATE TABLE IF NOT EXISTS hosts AS
SELECT 'dev_' || lpad(d::text, 4, '0') AS device, d / 4 AS rack, (ARRAY['north', 'south', 'west'])[1 + d % 3] AS region
FROM generate_series(0, 399) AS d;
