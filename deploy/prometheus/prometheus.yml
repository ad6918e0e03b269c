global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: weald
    file_sd_configs:
      - files: [targets.yml]
    # For servers with --tokens, a token with the scope "view":
    # authorization: {credentials_file: /run/secrets/prometheus-token}
    # For servers with --tls-cert:
    # scheme: https
    # tls_config: {ca_file: /run/secrets/ca.pem}
