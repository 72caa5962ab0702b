# From pkg/apis/monitoring and each kind's statefulset.go in prometheus-operator/prometheus-operator.
- group: monitoring.coreos.com
  kind: Prometheus
  let: {app: prometheus, prefix: prometheus, container: prometheus, memory: null}
  pods: &pods
    - name: $(prefix)-$(metadata.name)
      replicas: $(spec.replicas)
      podsPerReplica: {$max: [$(spec.shards), 1]}
      labels: {app.kubernetes.io/name: $(app), app.kubernetes.io/instance: $(metadata.name)}
      template:
        $if:
          # An agent on each node cannot be described.
          - {$not: {$equals: [$(spec.mode), DaemonSet]}}
          - metadata:
              labels:
                $merge:
                  - $(spec.podMetadata.labels)
                  - prometheus: {$if: [{$equals: [$(app), prometheus]}, $(metadata.name)]}
                    alertmanager: {$if: [{$equals: [$(app), alertmanager]}, $(metadata.name)]}
            spec:
              containers:
                $merge:
                  - - name: $(container)
                      image: {$first: [$(spec.image), $(spec.version)]}
                      resources: {$merge: [{requests: {memory: $(memory)}}, $(spec.resources)]}
                    # The operator's flags can give it another size.
                    - {name: config-reloader, resources: {limits: {cpu: 10m, memory: 50Mi}}}
                    - $if: [$(spec.thanos), {name: thanos-sidecar, resources: $(spec.thanos.resources)}]
                  - $(spec.containers)
              initContainers: $(spec.initContainers)
              nodeSelector: $(spec.nodeSelector)
              tolerations: $(spec.tolerations)
              affinity: $(spec.affinity)
              topologySpreadConstraints: $(spec.topologySpreadConstraints)
              priorityClassName: $(spec.priorityClassName)
              hostNetwork: $(spec.hostNetwork)
              volumes:
                $merge:
                  - $(spec.volumes)
                  - - $if:
                        - {$not: $(spec.storage.emptyDir)}
                        - ephemeral:
                            $first:
                              - $(spec.storage.ephemeral)
                              - volumeClaimTemplate: {spec: $(spec.storage.volumeClaimTemplate.spec)}

- group: monitoring.coreos.com
  kind: PrometheusAgent
  let: {app: prometheus-agent, prefix: prom-agent, container: prometheus, memory: null}
  pods: *pods

- group: monitoring.coreos.com
  kind: Alertmanager
  let: {app: alertmanager, prefix: alertmanager, container: alertmanager, memory: 200Mi}
  pods: *pods

- group: monitoring.coreos.com
  kind: ThanosRuler
  let: {app: thanos-ruler, prefix: thanos-ruler, container: thanos-ruler, memory: 200Mi}
  pods: *pods
