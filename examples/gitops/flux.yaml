# Asks Berth where shop/web is to run.
apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSetInputProvider
metadata:
  name: web
  namespace: flux-system
  annotations:
    fluxcd.controlplane.io/reconcileEvery: 30s
spec:
  type: ExternalService
  url: https://berth.berth.svc:50051/flux/v1/placements/shop/web
  # Has the key `token`, from: berth token create flux --role viewer --tenant shop
  secretRef: {name: berth-token}
  # Has the key `ca.crt`.
  certSecretRef: {name: berth-ca}
  # Inputs past the limit are dropped silently, and pruned. Berth lists 200 at most.
  filter: {limit: 200}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: web
  namespace: flux-system
spec:
  interval: 5m
  # Your copy of this repository.
  url: https://git.example.com/berth.git
  ref: {branch: main}
---
# A HelmRelease on each of those clusters, with that cluster's share of the replicas.
apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSet
metadata:
  name: web
  namespace: flux-system
spec:
  inputsFrom:
    - {apiVersion: fluxcd.controlplane.io/v1, kind: ResourceSetInputProvider, name: web}
  resources:
    - apiVersion: helm.toolkit.fluxcd.io/v2
      kind: HelmRelease
      metadata:
        name: web-<< inputs.name >>
        namespace: flux-system
      spec:
        interval: 10m
        releaseName: web
        targetNamespace: web
        storageNamespace: web
        install: {createNamespace: true}
        kubeConfig:
          # Has that cluster's kubeconfig in the key `value`.
          secretRef:
            name: kubeconfig-<< inputs.name >>
        chart:
          spec:
            chart: examples/gitops/web
            sourceRef: {kind: GitRepository, name: web}
        values:
          replicas: << inputs.replicas | int >>
