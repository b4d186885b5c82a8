-- Everyday queries, over the tables of everyday_data.sql.  {t} is the schema of the time series.

-- plant: one line's last hour by minute
SELECT date_bin('1 min', time, '2026-01-01'), p.name, avg(level) FROM {t}.points JOIN probes AS p USING (probe)
WHERE p.line = 3 AND p.unit = 'bar' AND time >= '2026-01-01 01:00' AND time < '2026-01-01 02:00' GROUP BY 1, 2;
-- plant: totals by unit, through a join
SELECT unit, count(*), avg(level), max(level) FROM {t}.points JOIN probes USING (probe) GROUP BY 1;
-- plant: readings above each probe's limit
SELECT line, count(*) FROM {t}.points JOIN probes USING (probe) WHERE level > alarm GROUP BY 1;
-- plant: by shift, a join on a range
SELECT crew, mode, sum(cost) FROM {t}.points JOIN rota ON time >= starts AND time < ends GROUP BY 1, 2;
-- plant: CASE over local hours
SELECT extract(hour FROM time AT TIME ZONE 'Europe/Oslo'), avg(CASE WHEN mode = 'stopped' THEN 0 ELSE level END)
FROM {t}.points GROUP BY 1;
-- plant: numeric by probe and day
SELECT probe, time::date, sum(cost), max(cost) - min(cost) FROM {t}.points GROUP BY 1, 2;
-- plant: distinct probes in each hour
SELECT date_trunc('hour', time), count(DISTINCT probe) FROM {t}.points WHERE mode <> 'stopped' GROUP BY 1;
-- plant: a regular expression and a text function
SELECT upper(recipe), count(*) FROM {t}.points WHERE recipe ~ '^mix-[1-3]$' GROUP BY 1;
-- plant: jsonb
SELECT extra ->> 'tool', count(*) FROM {t}.points WHERE extra @> '{{"worn": true}}' GROUP BY 1;
-- plant: median cost
SELECT mode, percentile_cont(0.5) WITHIN GROUP (ORDER BY cost) FROM {t}.points GROUP BY 1;
-- plant: the highest levels
SELECT level FROM {t}.points ORDER BY level DESC LIMIT 25;
-- plant: a window function over all rows
SELECT probe, max(step) FROM (SELECT probe, level - lag(level) OVER (PARTITION BY probe ORDER BY time) AS step
FROM {t}.points) AS steps GROUP BY 1;
-- plant: the next page
SELECT time, probe, level FROM {t}.points WHERE (time, probe) > ('2026-01-01 01:30', 17) ORDER BY time, probe LIMIT 50;

-- hosts: four hosts by name, one hour
SELECT date_bin('1 min', time, '2026-01-01'), max(m1), max(m2) FROM {t}.fleet
WHERE device IN (SELECT device FROM hosts WHERE rack = 12) AND time < '2026-01-01 01:00' GROUP BY 1;
-- hosts: hourly means by region
SELECT region, date_trunc('hour', time), avg(m1), avg(m2), avg(m3) FROM {t}.fleet JOIN hosts USING (device) GROUP BY 1, 2;
-- hosts: racks that were ever busy
SELECT rack FROM hosts AS h WHERE EXISTS (SELECT FROM {t}.fleet AS f WHERE f.device = h.device AND m1 > 110) GROUP BY 1;
-- hosts: rows above a threshold
SELECT time, device, m1 FROM {t}.fleet JOIN hosts USING (device) WHERE region = 'north' AND m1 > 105;
-- hosts: the last row of each
SELECT h.device, last.* FROM hosts AS h,
LATERAL (SELECT time, m1 FROM {t}.fleet AS f WHERE f.device = h.device ORDER BY time DESC LIMIT 1) AS last;
-- hosts: the last five minutes
SELECT date_trunc('minute', time), max(m1) FROM {t}.fleet GROUP BY 1 ORDER BY 1 DESC LIMIT 5;
