# For Prometheus's postgres exporter, as its --extend.query-path.  The same file serves
# edges and clouds, and needs only pg_monitor.  What is NULL in a view is NaN here.
# The exporter and Prometheus keep the labels "server" and "job" for themselves.

ced_table:
  query: |
    SELECT current_database() AS datname, relation::text, rows, deleted_rows, segments, files, bytes,
           max_size AS max_bytes, cached_bytes, pending_rows, pending_bytes, cold_rows, cold_bytes,
           expired_rows AS expired_rows_total, capped_rows AS capped_rows_total,
           date_part('epoch', now() - archived_until) AS archive_lag_seconds
    FROM ced.tables
  metrics:
    - datname: {usage: LABEL}
    - relation: {usage: LABEL}
    - rows: {usage: GAUGE, description: "Live rows, cold ones included"}
    - deleted_rows: {usage: GAUGE, description: "Deleted rows that still take space"}
    - segments: {usage: GAUGE, description: "All segments"}
    - files: {usage: GAUGE, description: "Segments that are files"}
    - bytes: {usage: GAUGE, description: "Size on the edge"}
    - max_bytes: {usage: GAUGE, description: "The table's own max_size"}
    - cached_bytes: {usage: GAUGE, description: "What the cloud had when it was last asked"}
    - pending_rows: {usage: GAUGE, description: "Rows that wait to be uploaded or archived"}
    - pending_bytes: {usage: GAUGE, description: "Their size"}
    - cold_rows: {usage: GAUGE, description: "Rows that only the archive has"}
    - cold_bytes: {usage: GAUGE, description: "Their size"}
    - expired_rows_total: {usage: COUNTER, description: "Rows dropped by retention"}
    - capped_rows_total: {usage: COUNTER, description: "Rows dropped by max_size"}
    - archive_lag_seconds: {usage: GAUGE, description: "Age of the archive's state; 0 if it is current"}

ced_inline:
  query: |
    SELECT current_database() AS datname, relation::text, count(*) AS segments
    FROM ced.segments WHERE file IS NULL AND NOT cold GROUP BY relation
  metrics:
    - datname: {usage: LABEL}
    - relation: {usage: LABEL}
    - segments: {usage: GAUGE, description: "Small segments that are not yet merged into files"}

ced_link:
  query: |
    SELECT current_database() AS datname, server AS link, owner::text, healthy::integer, backlog_bytes,
           round_trip_ms / 1000 AS round_trip_seconds, bandwidth AS bytes_per_second
    FROM ced.links
  metrics:
    - datname: {usage: LABEL}
    - link: {usage: LABEL}
    - owner: {usage: LABEL}
    - healthy: {usage: GAUGE, description: "1 if the last attempt worked"}
    - backlog_bytes: {usage: GAUGE, description: "What waits to be uploaded"}
    - round_trip_seconds: {usage: GAUGE, description: "Measured round trip"}
    - bytes_per_second: {usage: GAUGE, description: "Measured bandwidth from the cloud"}

ced_job:
  query: |
    SELECT current_database() AS datname, coalesce(relation::text, '') AS relation, job AS task, state,
           attempts, date_part('epoch', clock_timestamp() - since) AS troubled_seconds
    FROM ced.jobs
  metrics:
    - datname: {usage: LABEL}
    - relation: {usage: LABEL}
    - task: {usage: LABEL}
    - state: {usage: LABEL}
    - attempts: {usage: GAUGE, description: "Attempts in a row that did not succeed"}
    - troubled_seconds: {usage: GAUGE, description: "Time since the first of them"}

ced_rollup:
  query: |
    SELECT current_database() AS datname, relation::text, date_part('epoch', lag) AS lag_seconds
    FROM ced.rollups
  metrics:
    - datname: {usage: LABEL}
    - relation: {usage: LABEL}
    - lag_seconds: {usage: GAUGE, description: "Age of the oldest change that it has yet to count"}

ced_scan:
  query: |
    SELECT current_database() AS datname, scans AS finished_total, edge_chunks AS edge_chunks_total,
           cloud_chunks AS cloud_chunks_total, skipped_chunks AS skipped_chunks_total,
           migrations AS migrations_total, fallbacks AS fallbacks_total, cloud_bytes AS cloud_bytes_total,
           cpu_percent / 100.0 AS cpu_wait_ratio, disk_percent / 100.0 AS disk_wait_ratio
    FROM ced.totals, ced.pressure
  metrics:
    - datname: {usage: LABEL}
    - finished_total: {usage: COUNTER, description: "Scans on the whole server"}
    - edge_chunks_total: {usage: COUNTER, description: "Chunks scanned on the edge"}
    - cloud_chunks_total: {usage: COUNTER, description: "Chunks scanned on the cloud"}
    - skipped_chunks_total: {usage: COUNTER, description: "Chunks that statistics ruled out"}
    - migrations_total: {usage: COUNTER, description: "Moves in either direction"}
    - fallbacks_total: {usage: COUNTER, description: "Times that the cloud failed and the edge took over"}
    - cloud_bytes_total: {usage: COUNTER, description: "Bytes received from the cloud"}
    - cpu_wait_ratio: {usage: GAUGE, description: "Share of their time that scans wait for a processor"}
    - disk_wait_ratio: {usage: GAUGE, description: "Share of their time that scans wait for reads"}

ced_cache:
  query: |
    SELECT current_database() AS datname, role::text, sum(bytes) AS bytes
    FROM ced.registry GROUP BY role
  metrics:
    - datname: {usage: LABEL}
    - role: {usage: LABEL}
    - bytes: {usage: GAUGE, description: "What this cloud caches for the role"}

ced_archive:
  query: |
    SELECT current_database() AS datname, path, role::text, rows, bytes,
           date_part('epoch', now() - archived_until) AS age_seconds
    FROM ced.archives
  metrics:
    - datname: {usage: LABEL}
    - path: {usage: LABEL}
    - role: {usage: LABEL}
    - rows: {usage: GAUGE, description: "Rows in the archive"}
    - bytes: {usage: GAUGE, description: "Its size"}
    - age_seconds: {usage: GAUGE, description: "Time since its last change, by the edge's clock"}

ced_quota:
  query: |
    SELECT current_database() AS datname, role::text, sum(quota) AS bytes,
           (SELECT coalesce(sum(charged_bytes), 0) FROM ced.archives AS a WHERE a.role = g.role) AS charged_bytes
    FROM ced.archive_grant AS g JOIN pg_roles AS r ON r.oid = role
    GROUP BY role HAVING max(quota) < 9223372036854775807
  metrics:
    - datname: {usage: LABEL}
    - role: {usage: LABEL}
    - bytes: {usage: GAUGE, description: "The sum of a role's archive quotas, if all its paths have one"}
    - charged_bytes: {usage: GAUGE, description: "What counts against them"}
