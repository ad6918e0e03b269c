global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: weald
    static_configs:
      - targets: ["weald:8501"]
    authorization:
      credentials_file: /run/secrets/prometheus-token
