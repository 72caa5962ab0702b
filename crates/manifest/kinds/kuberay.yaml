# From ray-operator/apis/ray/v1 and ray-operator/controllers/ray/common of ray-project/kuberay.
- group: ray.io
  kind: RayCluster
  let: {cluster: $(spec), cluster-name: $(metadata.name), surge: 0, submitter: null}
  suspended: $(spec.suspend)
  pods:
    - &head
      name: $(metadata.name)-head
      if: $(cluster)
      template:
        $merge:
          - $(cluster.headGroupSpec.template)
          - spec:
              containers:
                - $if:
                    - $(cluster.enableInTreeAutoscaling)
                    - name: autoscaler
                      image: {$first: [$(cluster.autoscalerOptions.image), &image $(cluster.headGroupSpec.template.spec.containers.0.image)]}
                      securityContext: $(cluster.autoscalerOptions.securityContext)
                      resources:
                        $first: [$(cluster.autoscalerOptions.resources), {limits: {cpu: 500m, memory: 512Mi}}]
                - $if: [$(submitter), {$merge: [$(submitter), {image: *image}]}]
      whole: true
      maxSurge: $(surge)
      labels: {ray.io/cluster: $(cluster-name), ray.io/node-type: head}
    - &workers
      each: $(cluster.workerGroupSpecs)
      if: {$not: $(item.suspend)}
      name: $(metadata.name)-$(item.groupName)
      template: $(item.template)
      replicas: {$min: [{$max: [$(item.replicas), $(item.minReplicas), 0]}, $(item.maxReplicas)]}
      maxReplicas: {$if: [$(cluster.enableInTreeAutoscaling), $(item.maxReplicas)]}
      podsPerReplica: $(item.numOfHosts)
      maxSurge: $(surge)
      labels: {ray.io/cluster: $(cluster-name), ray.io/node-type: worker, ray.io/group: $(item.groupName)}

# These two make a RayCluster with a random name.
- group: ray.io
  kind: RayJob
  let:
    cluster: {$if: [{$not: $(spec.clusterSelector)}, $(spec.rayClusterSpec)]}
    cluster-name: null
    surge: 0
    submitter:
      $if:
        - {$equals: [$(spec.submissionMode), SidecarMode]}
        - &submitter
          name: ray-job-submitter
          resources: {requests: {cpu: 500m, memory: 200Mi}, limits: {cpu: 1, memory: 1Gi}}
  suspended: $(spec.suspend)
  pods:
    - *head
    - *workers
    - if: {$equals: [{$first: [$(spec.submissionMode), K8sJobMode]}, K8sJobMode]}
      template: {$first: [$(spec.submitterPodTemplate), {spec: {containers: [*submitter]}}]}
      jobs: true

- group: ray.io
  kind: RayService
  let:
    cluster: $(spec.rayClusterConfig)
    cluster-name: null
    # An upgrade starts a second cluster.
    surge: {$if: [{$equals: [$(spec.upgradeStrategy.type), None]}, 0, 100%]}
    submitter: null
  pods: [*head, *workers]
