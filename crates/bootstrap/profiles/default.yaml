# Every profile starts from this one, which lists every setting.
description: A build namespace and an image registry. It touches no node.

# How long a step waits for something that is not getting closer.
timeoutSeconds: 600

build:
  namespace: berth-build
  serviceAccount: builder
  pullSecret: registry-credentials

registry:
  name: registry
  image: registry:3
  port: 5000
  username: berth
  authSecret: registry-auth
  claim: registry-data
  storage: 10Gi
  storageClass: null # the cluster's default
  runAsUser: auto # 1000, or none on OpenShift; it is the group and the volume's group too
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {cpu: 500m, memory: 512Mi}
  nodePort:
    enabled: false
    name: registry-node-port
    port: 30500

clusterDomain: cluster.local

nodes:
  namespace: berth-nodes
  image: busybox:1.37
  selector: {}
  resources:
    requests: {cpu: 5m, memory: 8Mi}
    limits: {cpu: 200m, memory: 64Mi}
  mirror:
    enabled: false
    name: registry-mirror
    runtime: containerd # or k3s, rke2 or auto
    configPath: /etc/containerd/certs.d
  dns:
    enabled: false
    name: node-dns
    service: berth-node-dns
    serviceNamespace: kube-system
    port: 5353
