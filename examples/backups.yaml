# A Cluster that archives its WAL, is backed up every night, and proves every week that the backup restores.
# The store is the embedded cluster's own, whose keys are no secret. Apply quickstart.yaml first, for its NodePool.
apiVersion: v1
kind: Secret
metadata:
  name: object-store
stringData:
  ACCESS_KEY_ID: amarre
  ACCESS_SECRET_KEY: amarre-lab
---
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: orders
  annotations:
    amarre.dev/storage-limit: 4Gi
spec:
  instances: 2
  storage:
    size: 1Gi
  backup:
    retentionPolicy: 30d
    barmanObjectStore:
      destinationPath: s3://backups/
      endpointURL: http://object-store.kube-system:9000
      s3Credentials:
        accessKeyId: { name: object-store, key: ACCESS_KEY_ID }
        secretAccessKey: { name: object-store, key: ACCESS_SECRET_KEY }
      wal:
        compression: gzip
      data:
        compression: gzip
        immediateCheckpoint: true
---
apiVersion: postgresql.cnpg.io/v1
kind: ScheduledBackup
metadata:
  name: nightly
spec:
  cluster:
    name: orders
  schedule: "0 30 2 * * *"
  immediate: true
---
apiVersion: amarre.dev/v1
kind: RestoreDrill
metadata:
  name: weekly
spec:
  cluster:
    name: orders
  schedule: "0 0 5 * * 0"
  immediate: true
  query: SELECT count(*) > 0 FROM pg_class
