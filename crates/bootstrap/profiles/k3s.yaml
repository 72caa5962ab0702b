description: The default, and the registry as a mirror on each k3s or RKE2 node.

nodes:
  mirror:
    enabled: true
    runtime: k3s
