apiVersion: apps/v1
kind: Deployment
metadata:
  name: weald
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: weald, app.kubernetes.io/component: server }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app.kubernetes.io/name: weald, app.kubernetes.io/component: server }
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: weald, app.kubernetes.io/component: server }
      containers:
        - name: weald
          args: [serve]
          env:
            - { name: WEALD_MONITOR, value: "weald-monitor:8500" }
            - { name: WEALD_MONITOR_TOKEN_FILE, value: /secrets/replica }
            - { name: WEALD_MONITOR_CA, value: /tls/ca.crt }
            - { name: WEALD_DRAIN_DELAY_SECONDS, value: "10" }
            # Clients look the name up again when they reconnect, and so find new replicas.
            - { name: WEALD_CONNECTION_SECONDS, value: "30" }
            # One core a pod. Without a CPU limit it would count all of the node's.
            - { name: WEALD_THREADS, value: "1" }
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 4Gi }
---
# Headless, so that a client sees every ready pod and spreads its calls, not just its connections.
apiVersion: v1
kind: Service
metadata:
  name: weald-grpc
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: weald, app.kubernetes.io/component: server }
  ports:
    - { name: grpc, port: 8500, targetPort: grpc }
---
apiVersion: v1
kind: Service
metadata:
  name: weald
spec:
  selector: { app.kubernetes.io/name: weald, app.kubernetes.io/component: server }
  ports:
    - { name: grpc, port: 8500, targetPort: grpc }
    - { name: https, port: 8501, targetPort: http }
