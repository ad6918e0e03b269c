# One server, with Prometheus and Grafana. docs/deployment.md says which secrets to write first.
name: weald

services:
  weald:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    image: weald:0.1.0
    environment:
      WEALD_TOKENS: /run/secrets/tokens
      WEALD_WORKERS: ${WEALD_WORKERS:-1}
    secrets: [tokens]
    volumes:
      - type: bind
        source: ${WEALD_REGISTRY:?set it to the absolute path of the registry}
        target: /registry
        read_only: true
      - state:/state
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # On loopback only, since there is no TLS here.
    ports: ["127.0.0.1:8500:8500", "127.0.0.1:8501:8501"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8501/readyz")
      interval: 10s
      start_period: 3m
    stop_grace_period: 30s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    secrets: [prometheus-token]
    volumes:
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana-password
    secrets: [grafana-password]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/weald.json:/etc/grafana/weald/weald.json:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

secrets:
  tokens:
    file: secrets/tokens.toml
  prometheus-token:
    file: secrets/prometheus
  grafana-password:
    file: secrets/grafana

volumes:
  state:
  prometheus:
  grafana:
