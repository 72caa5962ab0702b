image:
  # No image is published: build deploy/Dockerfile, and push it to a registry of yours.
  repository: berth
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# An existing Secret with the keys database-url, redis-url and keys. All of it is mounted in
# /etc/berth/storage, so that a URL can name a CA file that is kept there too.
storageSecret: berth

tls:
  # An existing kubernetes.io/tls Secret. A renewed certificate is taken up with no restart.
  # Empty: no TLS, for a mesh that encrypts. Tokens are required either way.
  secret: berth-tls
  # Accept client certificates that the Secret's ca.crt has signed.
  clientCertificates: false
  requireClientCertificate: false

# An existing ConfigMap of bootstrap profiles. Their add-ons' manifests may be in it too.
profilesConfigMap: ""
# An existing ConfigMap of manifests, which those profiles find in their folder addons/.
addonsConfigMap: ""
# An existing ConfigMap of descriptions of operators' kinds.
kindsConfigMap: ""

# Whether pods have IPv6 addresses.
ipv6: false

# More variables for every service, such as OTEL_EXPORTER_OTLP_ENDPOINT.
env: {}

allocator:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
prober:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}
bootstrapper:
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 64Mi}

# It keeps this cluster's Placement objects in step with Berth. See docs/gitops.md.
operator:
  enabled: false
  # The CRD stays when the release is uninstalled.
  installCrd: true
  # An existing Secret with the key token, of the role allocator and for every tenant. With
  # tls.requireClientCertificate, it needs tls.crt and tls.key too.
  tokenSecret: berth-operator
  # Placements in these may name any tenant and pass its limits, as in [argocd].
  trustedNamespaces: []
  # Let Kubernetes' view, edit and admin roles cover Placements.
  aggregateRoles: false
  # The key of tls.secret that has its authority. Empty: trust the public ones.
  caKey: ca.crt
  # A name in Berth's certificate, if that lacks <service>.<namespace>.svc.
  tlsServerName: ""
  # The id of a cluster that this one replaces, whose placements it takes over.
  formerHub: ""
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 64Mi}

service:
  type: ClusterIP
  port: 50051
  annotations: {}

# Laid over runAsNonRoot, the RuntimeDefault seccomp profile, and 65532 as runAsUser, runAsGroup and
# fsGroup. The value none takes a field out: on OpenShift, which assigns the ids, do that for those
# three. The programs need an fsGroup, or one that the cluster assigns, to read their Secrets.
podSecurityContext: {}

podAnnotations: {}
nodeSelector: {}
tolerations: []

disruptionBudget:
  enabled: true

serviceMonitor:
  # It needs the Prometheus operator.
  enabled: false
  interval: 30s
  labels: {}
