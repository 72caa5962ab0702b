# For bootstrap and unbootstrap, with no add-on. An add-on needs the same verbs on its own kinds.
# It can read every Secret, and run privileged pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-bootstrap
  labels: {app.kubernetes.io/managed-by: berth}
rules:
  - apiGroups: [""]
    resources: [configmaps, namespaces, persistentvolumeclaims, secrets, serviceaccounts, services]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [apps]
    resources: [daemonsets, deployments]
    verbs: [get, list, create, patch, delete]
  # Rancher asks for it of whoever gives a namespace a Pod Security label.
  - apiGroups: [management.cattle.io]
    resources: [projects]
    verbs: [updatepsa]
  # To say why a workload is not ready.
  - apiGroups: [""]
    resources: [events, pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-bootstrap
  labels: {app.kubernetes.io/managed-by: berth}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-bootstrap}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: kube-system}
