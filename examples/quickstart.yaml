# A PostgreSQL primary and its replica, and a pool that launches nodes for them when they are needed.
apiVersion: amarre.dev/v1
kind: LocalNodeClass
metadata:
  name: default
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: default
spec:
  template:
    spec:
      nodeClassRef:
        group: amarre.dev
        kind: LocalNodeClass
        name: default
      requirements:
        - key: karpenter.sh/capacity-type
          operator: In
          values: [on-demand]
  limits:
    cpu: 32
  disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: 30s
---
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: quickstart
  namespace: default
spec:
  instances: 2
  storage:
    size: 1Gi
  resources:
    requests:
      cpu: 100m
      memory: 256Mi
