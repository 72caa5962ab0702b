# From docs/features/specification.md and utils/defaults of argoproj/argo-rollouts.
- group: argoproj.io
  kind: Rollout
  reference: $(spec.workloadRef)
  let:
    # These keep all the old pods until all the new ones run.
    doubles: {$first: [$(spec.strategy.blueGreen), $(spec.strategy.canary.trafficRouting)]}
  pods:
    - template: {$first: [$(spec.template), $(reference.spec.template)]}
      replicas: $(spec.replicas)
      maxSurge:
        $if: [$(doubles), 100%, {$first: [$(spec.strategy.canary.maxSurge), 25%]}]
      maxUnavailable:
        $if: [$(doubles), 0, {$first: [$(spec.strategy.canary.maxUnavailable), 25%]}]
