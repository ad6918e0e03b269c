# docs/deployment.md says which two secrets to create first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - registry.yaml
  - server.yaml
  - scaling.yaml
  - monitor.yaml
images:
  - name: weald
    newName: weald # where you pushed the image
    newTag: 0.1.0
configMapGenerator:
  - name: weald
    literals:
      - WEALD_TOKENS=/secrets/tokens.toml
      - WEALD_TLS_CERT=/tls/tls.crt
      - WEALD_TLS_KEY=/tls/tls.key
patches:
  - path: pod.yaml
    target:
      kind: Deployment|StatefulSet
