# The smallest useful Cluster. Set `instances: 2` for a replica on another node.
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: base
spec:
  instances: 1
  storage:
    size: 1Gi
  resources:
    requests: { cpu: 50m, memory: 128Mi, ephemeral-storage: 32Mi }
    limits: { cpu: 500m, memory: 384Mi, ephemeral-storage: 256Mi }
