# For `verify`. Berth only asks for dry runs, but Kubernetes has no right for those alone: whoever
# holds this can run pods anywhere. Roles and webhook configurations are left out. To have another
# kind verified, grant `create` on it too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-verify
  labels: {app.kubernetes.io/managed-by: berth}
rules:
  - apiGroups: [""]
    resources:
      - configmaps
      - limitranges
      - namespaces
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - replicationcontrollers
      - resourcequotas
      - secrets
      - serviceaccounts
      - services
    verbs: [create]
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [create]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [create]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [create]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [create]}
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses, ingresses, networkpolicies], verbs: [create]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [grpcroutes, httproutes], verbs: [create]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [create]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [create]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [create]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [create]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaimtemplates], verbs: [create]}
  # The kinds of the operators that Berth knows.
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [create]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [create]}
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [create]}
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, mxjobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [create]
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [create]}
  - apiGroups: [monitoring.coreos.com]
    resources: [alertmanagers, podmonitors, prometheusagents, prometheuses, prometheusrules, servicemonitors, thanosrulers]
    verbs: [create]
  - {apiGroups: [postgresql.cnpg.io], resources: [clusters, poolers], verbs: [create]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: [create]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-verify
  labels: {app.kubernetes.io/managed-by: berth}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-verify}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: kube-system}
