# From api/jobset/v1alpha2 of kubernetes-sigs/jobset.
- group: jobset.x-k8s.io
  kind: JobSet
  suspended: $(spec.suspend)
  incomplete:
    $first: [$(spec.volumeClaimPolicies), "$(metadata.annotations[alpha.jobset.sigs.k8s.io/exclusive-topology])"]
  pods:
    - each: $(spec.replicatedJobs)
      name: $(metadata.name)-$(item.name)
      template: $(item.template.spec.template)
      replicas: $(item.replicas)
      podsPerReplica:
        $min: [{$first: [$(item.template.spec.parallelism), 1]}, $(item.template.spec.completions)]
      labels:
        jobset.sigs.k8s.io/jobset-name: $(metadata.name)
        jobset.sigs.k8s.io/replicatedjob-name: $(item.name)
      jobs: true
