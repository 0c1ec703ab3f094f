# A second database for first-database.yaml, owned by a role that logs in with a certificate.
# The Cluster also needs `hostssl shop shop all cert` in postgresql.pg_hba.
apiVersion: postgresql.cnpg.io/v1
kind: DatabaseRole
metadata:
  name: shop
spec:
  cluster: { name: base }
  name: shop
  login: true
  clientCertificate: { enabled: true }
---
apiVersion: postgresql.cnpg.io/v1
kind: Database
metadata:
  name: shop
spec:
  cluster: { name: base }
  name: shop
  owner: shop
  schemas: [{ name: sales, owner: shop }]
  extensions: [{ name: pg_trgm }]
