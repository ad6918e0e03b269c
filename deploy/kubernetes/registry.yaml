# Training jobs mount this to publish. Weald's own pods only read it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: weald-registry
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 20Gi
