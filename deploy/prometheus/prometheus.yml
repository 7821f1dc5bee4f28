# Merge these into your own. Paths are relative to this file.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [tailgate.rules.yml]
scrape_configs:
  - job_name: tailgate
    authorization:
      credentials_file: tailgate.token  # a token with the role viewer
    static_configs:
      - targets: ["127.0.0.1:8501"]
alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]
