# Exactly one, since it owns the history. Scoring goes on while it is away.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: weald-monitor
spec:
  replicas: 1
  serviceName: weald-monitor
  selector:
    matchLabels: { app.kubernetes.io/name: weald, app.kubernetes.io/component: monitor }
  template:
    metadata:
      labels: { app.kubernetes.io/name: weald, app.kubernetes.io/component: monitor }
    spec:
      containers:
        - name: weald
          args: [monitor]
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 4Gi }
          volumeMounts:
            - { name: state, mountPath: /state }
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
---
apiVersion: v1
kind: Service
metadata:
  name: weald-monitor
spec:
  selector: { app.kubernetes.io/name: weald, app.kubernetes.io/component: monitor }
  ports:
    - { name: grpc, port: 8500, targetPort: grpc }
    - { name: https, port: 8501, targetPort: http }
