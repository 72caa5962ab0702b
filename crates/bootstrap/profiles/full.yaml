description: The default, with a node port, the mirror and cluster DNS on each node, and logging.
extends: logging

registry:
  nodePort:
    enabled: true

nodes:
  mirror:
    enabled: true
    runtime: auto
  dns:
    enabled: true
