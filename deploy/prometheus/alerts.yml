# docs/reference/monitoring.md says what to do for each.
# Rules on jobs look back an hour: widen that for slower rounds.
groups:
  - name: cohortd-service
    rules:
      - alert: CohortdDown
        expr: absent(cohortd_redis_up)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: No replica of cohortd can be scraped.}

      - alert: CohortdReplicaDown
        expr: up{job="cohortd"} == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot be scraped."}

      - alert: CohortdRedisDown
        expr: cohortd_redis_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot use Redis."}

      - alert: CohortdCallsFailing
        expr: >
          sum by (code) (rate(cohortd_calls_total{code=~"INTERNAL|UNKNOWN|UNAVAILABLE|RESOURCE_EXHAUSTED"}[10m]))
          / scalar(sum(rate(cohortd_calls_total[10m]))) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $value | humanizePercentage }} of calls end in {{ $labels.code }}."}

      - alert: CohortdOverloaded
        expr: sum by (instance) (rate(cohortd_shed_calls_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} keeps turning calls away."}

      - alert: CohortdCertificateExpiring
        expr: (cohortd_certificate_expiry_timestamp_seconds > 0) - time() < 21 * 86400
        labels: {severity: warning}
        annotations: {summary: "The certificate of {{ $labels.instance }} has under three weeks left."}

      - alert: CohortdCredentialsStale
        expr: cohortd_credentials_stale == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot load its certificate, or its tokens file and so accepts no token."}

      - alert: CohortdLearnerStale
        expr: max(cohortd_learner_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Rounds have waited {{ $value | humanizeDuration }} for the learner."}

  - name: cohortd-jobs
    rules:
      - alert: CohortdGroupLeftOut
        expr: >
          max by (population, fl_job, by) (cohortd_left_out_share) > 0.05
          and on (population, fl_job) sum by (population, fl_job) (rate(cohortd_rounds_total[1h])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "By {{ $labels.by }}, {{ $labels.fl_job }} leaves out {{ $value | humanizePercentage }} of its candidates."

      - alert: CohortdRoundsSlower
        expr: >
          sum by (population, fl_job) (rate(cohortd_round_seconds_sum[1h]))
          / sum by (population, fl_job) (rate(cohortd_round_seconds_count[1h]))
          / (
            sum by (population, fl_job) (rate(cohortd_round_seconds_sum[1d] offset 1h))
            / sum by (population, fl_job) (rate(cohortd_round_seconds_count[1d] offset 1h))
          ) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The rounds of {{ $labels.fl_job }} take {{ $value | humanize }} times as long as before."

      - alert: CohortdClientsSlower
        expr: >
          sum by (population, fl_job) (rate(cohortd_client_seconds_sum[1h]))
          / sum by (population, fl_job) (rate(cohortd_client_seconds_count[1h]))
          / (
            sum by (population, fl_job) (rate(cohortd_client_seconds_sum[1d] offset 1h))
            / sum by (population, fl_job) (rate(cohortd_client_seconds_count[1d] offset 1h))
          ) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The clients of {{ $labels.fl_job }} take {{ $value | humanize }} times as long as before."

      - alert: CohortdShortfalls
        expr: >
          sum by (population, fl_job) (rate(cohortd_shortfall_clients_total[1h]))
          / sum by (population, fl_job) (rate(cohortd_shortfall_clients_total[1h]) + rate(cohortd_cohort_size_sum[1h]))
          > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.fl_job }} lacks {{ $value | humanizePercentage }} of the clients it asks for."

      - alert: CohortdRoundsRefused
        expr: >
          sum by (population, fl_job) (rate(cohortd_refused_selections_total{kind="NotEnoughClients"}[1h]))
          / sum by (population, fl_job) (rate(cohortd_refused_selections_total[1h]) or rate(cohortd_rounds_total[1h]))
          > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the selections of {{ $labels.fl_job }} find too few clients."

      - alert: CohortdLongWait
        expr: max by (population, fl_job) (cohortd_waiting_seconds) > 1800
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.fl_job }} has waited {{ $value | humanizeDuration }} for clients."}

      - alert: CohortdReportsMissing
        expr: >
          sum by (population, fl_job) (rate(cohortd_rounds_ended_total{ending=~"expired|superseded"}[1h]))
          / sum by (population, fl_job) (rate(cohortd_rounds_ended_total[1h])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the rounds of {{ $labels.fl_job }} end with no final report."

      - alert: CohortdConflicts
        expr: >
          sum by (population, fl_job) (rate(cohortd_results_total{outcome="conflict"}[1h]))
          / sum by (population, fl_job) (rate(cohortd_results_total[1h])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the clients of {{ $labels.fl_job }} are busy elsewhere."
