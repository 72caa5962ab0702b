# For suspending and resuming tenants. Where the cluster has object storage, add a Role that can
# get its one admin Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-tenants
  labels: {app.kubernetes.io/managed-by: berth}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list]
  # Only for the status annotation.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [watch, patch]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, create, delete]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get, list, patch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get, list, patch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-tenants
  labels: {app.kubernetes.io/managed-by: berth}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-tenants}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: kube-system}
