# What the servers' pods and the monitor's have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # their variables would begin with WEALD_, as settings do
      terminationGracePeriodSeconds: 45 # more than the drain's delay and its 25 s together
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: weald
          image: weald
          envFrom:
            - configMapRef:
                name: weald
          ports:
            - { name: grpc, containerPort: 8500 }
            - { name: http, containerPort: 8501 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # On HTTP, since Kubernetes' gRPC probe speaks no TLS.
          startupProbe:
            httpGet: { path: /readyz, port: http, scheme: HTTPS }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /readyz, port: http, scheme: HTTPS }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http, scheme: HTTPS }
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          volumeMounts:
            - { name: registry, mountPath: /registry, readOnly: true }
            - { name: secrets, mountPath: /secrets, readOnly: true }
            - { name: tls, mountPath: /tls, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: registry
          persistentVolumeClaim: { claimName: weald-registry, readOnly: true }
        - name: secrets
          secret: { secretName: weald-tokens, defaultMode: 288 } # 0440
        - name: tls
          secret: { secretName: weald-tls, defaultMode: 288 }
        - name: tmp
          emptyDir: { sizeLimit: 1Gi }
