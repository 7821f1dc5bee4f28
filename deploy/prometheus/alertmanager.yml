route:
  receiver: team
  group_by: [action]
  group_wait: 30s
receivers:
  - name: team
    webhook_configs:
      - url: http://127.0.0.1:5001/  # or your slack_configs, pagerduty_configs and so on
