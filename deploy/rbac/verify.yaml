# For `verify`. Berth only asks for dry runs, but Kubernetes has no right for those alone: whoever
# holds this can run and change pods anywhere. Roles and webhook configurations are left out.
# To have another kind verified, grant `create` on it too. `patch` is for objects that exist already.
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
      - serviceaccounts
      - services
    verbs: [create, patch]
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [create, patch]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [create, patch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [create, patch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [create, patch]}
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses, ingresses, networkpolicies], verbs: [create, patch]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [grpcroutes, httproutes], verbs: [create, patch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [create, patch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [create, patch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [create, patch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [create, patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaimtemplates], verbs: [create, patch]}
  # Rancher asks for it of whoever gives a namespace a Pod Security label.
  - apiGroups: [management.cattle.io]
    resources: [projects]
    verbs: [updatepsa]
  # The kinds of the operators that Berth knows.
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [create, patch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [create, patch]}
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [create, patch]}
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, mxjobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [create, patch]
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [create, patch]}
  - apiGroups: [monitoring.coreos.com]
    resources: [alertmanagers, podmonitors, prometheusagents, prometheuses, prometheusrules, servicemonitors, thanosrulers]
    verbs: [create, patch]
  - {apiGroups: [postgresql.cnpg.io], resources: [clusters, poolers], verbs: [create, patch]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: [create, patch]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-verify
  labels: {app.kubernetes.io/managed-by: berth}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-verify}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: kube-system}
