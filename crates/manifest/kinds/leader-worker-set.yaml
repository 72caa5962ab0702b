# From api/leaderworkerset/v1 of kubernetes-sigs/lws. A replica is a group, and its size includes its leader.
- group: leaderworkerset.x-k8s.io
  kind: LeaderWorkerSet
  let:
    group: $(spec.leaderWorkerTemplate)
    claims:
      spec:
        volumes:
          $each:
            - $(spec.leaderWorkerTemplate.volumeClaimTemplates)
            - {name: $(item.metadata.name), ephemeral: {volumeClaimTemplate: {spec: $(item.spec)}}}
  incomplete: "$(metadata.annotations[leaderworkerset.sigs.k8s.io/exclusive-topology])"
  pods:
    - template:
        $merge: [{$first: [$(group.leaderTemplate), $(group.workerTemplate)]}, $(claims)]
      whole: true
      replicas: $(spec.replicas)
      maxSurge: $(spec.rolloutStrategy.rollingUpdateConfiguration.maxSurge)
      labels:
        leaderworkerset.sigs.k8s.io/name: $(metadata.name)
        leaderworkerset.sigs.k8s.io/worker-index: "0"
    - name: $(metadata.name)-worker
      if: {$difference: [{$first: [$(group.size), 1]}, 1]}
      template: {$merge: [$(group.workerTemplate), $(claims)]}
      whole: true
      replicas: $(spec.replicas)
      podsPerReplica: {$difference: [$(group.size), 1]}
      maxSurge: $(spec.rolloutStrategy.rollingUpdateConfiguration.maxSurge)
      labels:
        leaderworkerset.sigs.k8s.io/name: $(metadata.name)
