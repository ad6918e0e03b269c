apiVersion: 1
providers:
  - name: Weald
    options:
      path: /etc/grafana/weald  # where weald.json is mounted
