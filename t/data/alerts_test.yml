# For "promtool test rules": each alert fires for the instance "ill", and none for "well".
rule_files: [../../monitoring/alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'ced_scan_finished_total{instance="ill"}', values: 1x20 stale}
      - {series: 'ced_scan_finished_total{instance="well"}', values: 1x60}
      - {series: 'ced_link_healthy{instance="ill"}', values: 0x60}
      - {series: 'ced_link_healthy{instance="well"}', values: 1x58 0 0}
      - {series: 'ced_link_backlog_bytes{instance="ill"}', values: 0+1000x60}
      - {series: 'ced_link_backlog_bytes{instance="well"}', values: 0x57 900 0 900}
      - {series: 'ced_scan_fallbacks_total{instance="ill"}', values: 0+1x60}
      - {series: 'ced_scan_fallbacks_total{instance="well"}', values: 0x57 1x2}
      - {series: 'ced_job_troubled_seconds{instance="ill", state="failing"}', values: 0+300x60}
      - {series: 'ced_job_troubled_seconds{instance="well", state="failing"}', values: 0x59 300}
      - {series: 'ced_job_troubled_seconds{instance="ill", state="put off"}', values: 0+300x60}
      - {series: 'ced_job_troubled_seconds{instance="well", state="put off"}', values: 0x59 900}
      - {series: 'ced_inline_segments{instance="ill"}', values: 0+500x60}
      - {series: 'ced_inline_segments{instance="well"}', values: 200x60}
      - {series: 'ced_table_bytes{instance="ill"}', values: 110x60}
      - {series: 'ced_table_bytes{instance="well"}', values: 95x59 110}
      - {series: 'ced_table_max_bytes{instance="ill"}', values: 100x60}
      - {series: 'ced_table_max_bytes{instance="well"}', values: 100x60}
      - {series: 'ced_rollup_lag_seconds{instance="ill"}', values: 0+300x60}
      - {series: 'ced_rollup_lag_seconds{instance="well"}', values: 10x60}
      - {series: 'ced_table_archive_lag_seconds{instance="ill"}', values: 0+300x60}
      - {series: 'ced_table_archive_lag_seconds{instance="well"}', values: 0x59 86400}
      - {series: 'ced_archive_age_seconds{instance="ill", path="a"}', values: 0+300x60}
      - {series: 'ced_archive_age_seconds{instance="well", path="a"}', values: 0+300x60}
      - {series: 'ced_archive_age_seconds{instance="ill", path="b"}', values: 0+300x60}
      - {series: 'ced_archive_age_seconds{instance="well", path="b"}', values: 5x60}
      - {series: 'ced_quota_charged_bytes{instance="ill"}', values: 90x60}
      - {series: 'ced_quota_charged_bytes{instance="well"}', values: 50x60}
      - {series: 'ced_quota_bytes{instance="ill"}', values: 100x60}
      - {series: 'ced_quota_bytes{instance="well"}', values: 100x60}
    promql_expr_test:
      - expr: count by (instance) (count by (instance, alertname) (ALERTS{alertstate="firing"}))
        eval_time: 5h
        exp_samples: [{labels: '{instance="ill"}', value: 12}]
