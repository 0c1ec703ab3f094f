# PgBouncer in front of the Cluster of first-database.yaml. Applications use the host base-pool.
apiVersion: postgresql.cnpg.io/v1
kind: Pooler
metadata:
  name: base-pool
spec:
  cluster:
    name: base
  instances: 2
  type: rw
  pgbouncer:
    poolMode: transaction
    parameters:
      max_client_conn: "1000"
      default_pool_size: "10"
