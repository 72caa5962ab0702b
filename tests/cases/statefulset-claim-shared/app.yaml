apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
      - name: c
        image: app
        resources:
          requests: {cpu: '1'}
  podManagementPolicy: Parallel
  volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      storageClassName: disk
      resources:
        requests: {storage: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: backup}
spec:
  replicas: 1
  selector:
    matchLabels: {app: backup}
  template:
    metadata:
      labels: {app: backup}
    spec:
      containers:
      - name: c
        image: app
        resources:
          requests: {cpu: 100m}
      volumes:
      - name: v
        persistentVolumeClaim: {claimName: data-db-0}
