# Replicas of a dashboard give the same figures, so these take the greatest and never the sum.
groups:
  - name: tailgate-server
    rules:
      - alert: TailgateDown
        expr: absent(up{job="tailgate"} == 1)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: Tailgate does not answer, so no latency budget is watched.
      - alert: TailgateNotJudging
        expr: >-
          max(tailgate_monitor_up) == 0
          or time() - max(tailgate_monitor_look_timestamp_seconds) > 600
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Tailgate cannot evaluate every budget. Its log says why.
      - alert: TailgateNotStoring
        expr: min(tailgate_collector_up) == 0 or max(tailgate_collector_lag_seconds) > 120
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Tailgate is refusing spans or falling behind. See Setup, Collector health.
      - alert: TailgateLostSpans
        expr: >-
          max(increase(tailgate_spans_lost_total[1h])) > 0
          or max(increase(tailgate_collector_set_aside_total[1h])) > 0
        labels: {severity: ticket}
        annotations:
          summary: Acknowledged spans were lost or set aside. See Setup, Collector health.
      - alert: TailgateCannotDeliver
        expr: min by (destination) (tailgate_alert_destination_up) == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Tailgate's alerts do not reach {{ $labels.destination }}.
      - alert: TailgateNoData
        expr: min by (action) (tailgate_budget_verdict{verdict="no_data", step="", segment=""}) == 1
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.action }} has a budget, and no request in its window."

  # Remove this group if the budgets file has an [[alerts]] of the type alertmanager.
  - name: tailgate-budgets
    rules:
      - alert: TailgateBudgetBreached
        expr: >-
          max by (action, segment, step, metric, percentile)
          (max_over_time(tailgate_budget_verdict{verdict="breach"}[5m])) == 1
        labels: {severity: '{{ if $labels.step }}ticket{{ else }}page{{ end }}'}
        annotations:
          summary: >-
            {{ $labels.action }}{{ with $labels.step }}'s step {{ . }}{{ end }}
            {{- with $labels.segment }} in {{ . }}{{ end }} breaches its budget for
            {{ $labels.metric }}{{ with $labels.percentile }} at p{{ . }}{{ end }}.
      - alert: TailgateBudgetBurning
        expr: max by (action) (tailgate_alerts_firing{kind="burn_rate"}) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.action }} is spending its error budget too fast."
      - alert: TailgateRegressionOpen
        expr: max by (action, id, release, step, cause) (tailgate_regression_change_seconds)
        labels: {severity: ticket}
        annotations:
          summary: >-
            {{ $labels.action }} got {{ $value | humanizeDuration }} slower
            {{- with $labels.release }} with {{ . }}{{ end }}
            {{- with $labels.step }}, most of all in {{ . }}{{ end }}.
