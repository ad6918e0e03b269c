# For the Prometheus Operator. It is applied apart, since a cluster may not have that.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: weald
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: weald }
  podMetricsEndpoints:
    - port: http
      scheme: https
      authorization:
        credentials: { name: weald-tokens, key: prometheus }
      tlsConfig:
        serverName: weald
        ca:
          secret: { name: weald-tls, key: ca.crt }
