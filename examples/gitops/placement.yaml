# Four replicas, shared between two regions. A cluster that is down for five minutes is replaced.
apiVersion: berth.dev/v1alpha1
kind: Placement
metadata:
  name: web
  # Argo CD reads only its own namespace. The operator must trust it, for `tenant` to be allowed.
  namespace: argocd
spec:
  tenant: shop
  namespace: web
  components:
    - name: web
      replicas: 4
      requests: {cpu: 500m, memory: 256Mi}
      storage: 0
  minClusters: 2
  spreadBy: region
  divide: [web]
  failoverAfter: 5m
