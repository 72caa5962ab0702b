# For node groups, upgrades and pauses, in the cluster that has the MachineDeployments: under
# Cluster API, the management cluster. The nodes' own cluster needs health.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-node-groups
  labels: {app.kubernetes.io/managed-by: berth}
rules:
  - apiGroups: [cluster.k8s.io, cluster.x-k8s.io]
    resources: [machinedeployments]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [cluster.k8s.io, cluster.x-k8s.io]
    resources: [machines, machinesets]
    verbs: [list]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, patch]
  # Each control plane provider has a kind of its own.
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-node-groups
  labels: {app.kubernetes.io/managed-by: berth}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-node-groups}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-node-groups
  namespace: kube-system
  labels: {app.kubernetes.io/managed-by: berth}
rules:
  # For cloud credentials that are given in the clear, and not as references.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-node-groups
  namespace: kube-system
  labels: {app.kubernetes.io/managed-by: berth}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-node-groups}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: kube-system}
