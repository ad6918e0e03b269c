apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: weald
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: weald }
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 50 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weald
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: weald, app.kubernetes.io/component: server }
