# For deleting crash-looping pods, even in a dry run.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-crash-loops
  labels: {app.kubernetes.io/managed-by: berth}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-crash-loops
  labels: {app.kubernetes.io/managed-by: berth}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-crash-loops}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: kube-system}
