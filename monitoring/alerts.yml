# Prometheus rules over the metrics of queries.yml.  docs/operations.md says what to do about each.
groups:
  - name: ced_fdw edge
    rules:
      - alert: CedMetricsMissing
        expr: present_over_time(ced_scan_finished_total[1d]) unless ced_scan_finished_total
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: ced_fdw no longer reports"

      - alert: CedLinkDown
        expr: ced_link_healthy == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: the cloud of {{ $labels.link }} is unavailable"

      - alert: CedBacklogGrowing
        expr: min_over_time(ced_link_backlog_bytes[1h]) > max_over_time(ced_link_backlog_bytes[1h] offset 2h)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: uploads to {{ $labels.link }} do not keep up"

      - alert: CedScansFallingBack
        expr: increase(ced_scan_fallbacks_total[15m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: the cloud keeps failing during scans"

      - alert: CedJobFailing
        expr: ced_job_troubled_seconds{state="failing"} > 600
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.task }} {{ $labels.relation }} keeps failing"

      - alert: CedJobPutOff
        expr: ced_job_troubled_seconds{state="put off"} > 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.task }} {{ $labels.relation }} has waited for over an hour"

      - alert: CedMergesBehind
        expr: ced_inline_segments > 5000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.relation }} is not being merged"

      - alert: CedOverCap
        expr: ced_table_bytes > ced_table_max_bytes
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.relation }} stays over its max_size"

      - alert: CedRollupLagging
        expr: ced_rollup_lag_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.relation }} is {{ $value | humanizeDuration }} behind"

      - alert: CedArchiveLagging
        expr: ced_table_archive_lag_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: the archive of {{ $labels.relation }} is {{ $value | humanizeDuration }} behind"

  - name: ced_fdw fleet
    rules:
      - alert: CedGatewaySilent
        expr: min without (path) (ced_archive_age_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.role }} has archived nothing for {{ $value | humanizeDuration }}"

      - alert: CedQuotaNearlyUsed
        expr: ced_quota_charged_bytes > 0.8 * ced_quota_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: the archives of {{ $labels.role }} are close to their quota"
