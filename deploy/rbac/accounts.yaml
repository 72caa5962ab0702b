# For seeing that Jobs have finished, and what volumes an adopted application has. It only reads.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-accounts
  labels: {app.kubernetes.io/managed-by: berth}
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-accounts
  labels: {app.kubernetes.io/managed-by: berth}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-accounts}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: kube-system}
