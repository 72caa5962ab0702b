# Once for all Placements: how Argo CD reads one, and the right to.
apiVersion: v1
kind: ConfigMap
metadata:
  name: berth-placement
  namespace: argocd
data:
  apiVersion: berth.dev/v1alpha1
  kind: placements
  statusListKey: clusters
  matchKey: name
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-placement-reader
  namespace: argocd
rules:
  - {apiGroups: [berth.dev], resources: [placements], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-placement-reader
  namespace: argocd
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-placement-reader}
subjects:
  - {kind: ServiceAccount, name: argocd-applicationset-controller, namespace: argocd}
---
# An Application on each of the Placement's clusters, with that cluster's share of the replicas.
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: web
  namespace: argocd
spec:
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators:
    - clusterDecisionResource:
        configMapRef: berth-placement
        name: web
        requeueAfterSeconds: 15
  template:
    metadata:
      name: "web-{{ .name }}"
    spec:
      project: default
      source:
        # Your copy of this repository.
        repoURL: https://git.example.com/berth.git
        targetRevision: HEAD
        path: examples/gitops/web
        helm:
          parameters:
            # With several components, take each one's: index . "replicas.web"
            - {name: replicas, value: "{{ .replicas }}"}
      destination:
        name: "{{ .name }}"
        namespace: web
      syncPolicy:
        automated: {prune: true}
        syncOptions: [CreateNamespace=true]
