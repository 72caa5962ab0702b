# From docs/src/scheduling.md, pkg/specs and api/v1 of cloudnative-pg/cloudnative-pg.
- group: postgresql.cnpg.io
  kind: Cluster
  let:
    disks:
      $merge:
        - [$(spec.storage), $(spec.walStorage)]
        - $each: [$(spec.tablespaces), $(item.storage)]
    keeps-apart:
      $if:
        - {$first: [$(spec.affinity.enablePodAntiAffinity), true]}
        - {$equals: [$(spec.affinity.podAntiAffinityType), required]}
  suspended: {$equals: ["$(metadata.annotations[cnpg.io/hibernation])", "on"]}
  pods:
    - replicas: $(spec.instances)
      labels: &labels {cnpg.io/cluster: $(metadata.name), cnpg.io/podRole: instance}
      template:
        metadata: {labels: $(spec.inheritedMetadata.labels)}
        spec:
          containers: [{name: postgres, image: $(spec.imageName), resources: $(spec.resources)}]
          nodeSelector: $(spec.affinity.nodeSelector)
          tolerations: $(spec.affinity.tolerations)
          topologySpreadConstraints: $(spec.topologySpreadConstraints)
          priorityClassName: $(spec.priorityClassName)
          schedulerName: $(spec.schedulerName)
          affinity:
            nodeAffinity: $(spec.affinity.nodeAffinity)
            podAffinity: $(spec.affinity.additionalPodAffinity)
            podAntiAffinity:
              $merge:
                - $(spec.affinity.additionalPodAntiAffinity)
                - requiredDuringSchedulingIgnoredDuringExecution:
                    - $if:
                        - $(keeps-apart)
                        - labelSelector: {matchLabels: *labels}
                          topologyKey: {$first: [$(spec.affinity.topologyKey), kubernetes.io/hostname]}
          volumes:
            $each:
              - $(disks)
              - ephemeral:
                  volumeClaimTemplate:
                    spec:
                      $merge:
                        - accessModes: {$if: [{$not: $(item.pvcTemplate.accessModes)}, [ReadWriteOnce]]}
                        - $(item.pvcTemplate)
                        - storageClassName: $(item.storageClass)
                          resources: {requests: {storage: $(item.size)}}

- group: postgresql.cnpg.io
  kind: Pooler
  let:
    recreates: {$equals: [$(spec.deploymentStrategy.type), Recreate]}
    update: $(spec.deploymentStrategy.rollingUpdate)
  pods:
    - replicas: $(spec.instances)
      labels: {cnpg.io/poolerName: $(metadata.name)}
      template: {$merge: [{spec: {containers: [{name: pgbouncer}]}}, $(spec.template)]}
      maxSurge: {$if: [{$not: $(recreates)}, {$first: [$(update.maxSurge), 25%]}]}
      maxUnavailable: {$first: [$(update.maxUnavailable), 25%]}
