apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: placements.berth.dev
  annotations:
    # Deleting it would delete every Placement, and release their room.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: berth.dev
  scope: Namespaced
  names: {kind: Placement, listKind: PlacementList, plural: placements, singular: placement}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Tenant, type: string, jsonPath: .status.tenant}
        - {name: Synced, type: string, jsonPath: '.status.conditions[?(@.type=="Synced")].status'}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Clusters, type: string, jsonPath: .status.clusterNames}
        - {name: Queue, type: integer, jsonPath: .status.queuePosition}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: A standing request for room on some of Berth's clusters. Deploy to those in status.clusters.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: What it asks for. Give one of components, manifests and manifestsFrom.
              type: object
              properties:
                tenant:
                  description: Whose it is. The default is the namespace's berth.dev/tenant label, or else its name. Only a namespace that the operator trusts may name another. It cannot change.
                  type: string
                components:
                  description: The application's sets of identical pods.
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        description: That of its Deployment or other controller, by which Berth knows its pods.
                        type: string
                      kind:
                        description: Supplies the default cpu, memory and storage.
                        type: string
                        enum: [COMPONENT_KIND_UNSPECIFIED, COMPONENT_KIND_APP, COMPONENT_KIND_DATABASE, COMPONENT_KIND_REDIS, COMPONENT_KIND_RABBITMQ]
                      replicas:
                        description: The default is 1.
                        type: integer
                        format: int32
                      requests:
                        description: Quantities for each replica, by resource.
                        type: object
                        additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                      limits:
                        description: Quantities for each replica. A missing request falls back to its limit.
                        type: object
                        additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                      storage:
                        description: Persistent storage for the whole component. 0 is none.
                        x-kubernetes-int-or-string: true
                      nodeSelector:
                        description: Labels that its nodes must have.
                        type: object
                        additionalProperties: {type: string}
                      tolerations:
                        description: As in a pod's spec.
                        type: array
                        items:
                          type: object
                          properties:
                            key: {type: string}
                            operator: {type: string}
                            value: {type: string}
                            effect: {type: string}
                      maxSurge:
                        description: How many pods more than its replicas a rollout may have.
                        type: integer
                        format: int32
                      perNode:
                        description: One replica on each node, as for a DaemonSet.
                        type: boolean
                manifests:
                  description: The application's manifests, as YAML or JSON. Berth reads its demand from them, and deploys nothing.
                  type: string
                manifestsFrom:
                  description: Where the manifests are.
                  type: object
                  required: [configMapRef]
                  properties:
                    configMapRef:
                      description: A ConfigMap in this namespace.
                      type: object
                      required: [name]
                      properties:
                        name:
                          type: string
                          maxLength: 253
                          pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'
                        key:
                          description: The default is every key.
                          type: string
                          minLength: 1
                namespace:
                  description: Where its pods will be on each cluster. It cannot change while it has a cluster.
                  type: string
                podSelector:
                  description: A label selector for its pods, if they share that namespace.
                  type: string
                podOverhead:
                  description: Quantities that are added to every pod, as for a sidecar, in place of the cluster's.
                  type: object
                  additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                countMaxReplicas:
                  description: Count each autoscaled workload at its maxReplicas.
                  type: boolean
                strict:
                  description: Refuse a cluster on which anything could not be checked.
                  type: boolean
                pool:
                  description: The pool to choose from.
                  type: string
                clusterSelector:
                  description: A label selector for clusters, such as "region in (eu, us)".
                  type: string
                excludeClusters:
                  description: Clusters that it may not have.
                  type: array
                  items: {type: string}
                preferredRegion:
                  description: The region to try first.
                  type: string
                spreadGroup:
                  description: The tenant's applications in one group never share a cluster.
                  type: string
                strategy:
                  description: How to choose among the clusters on which it fits. The default is the pool's.
                  type: string
                  enum: [STRATEGY_UNSPECIFIED, STRATEGY_WEIGHTED_RESOURCE, STRATEGY_LEAST_LOADED, STRATEGY_LEAST_APPS, STRATEGY_ROUND_ROBIN, STRATEGY_WEIGHTED_ROUND_ROBIN, STRATEGY_REGION_BASED, STRATEGY_BIN_PACK]
                minClusters:
                  description: On how many clusters, at the least. The default is 1.
                  type: integer
                  format: int32
                maxClusters:
                  description: More than minClusters are used only where divide needs them.
                  type: integer
                  format: int32
                spreadBy:
                  description: region, provider or another cluster label. No two of its clusters have the same value.
                  type: string
                divide:
                  description: The components whose replicas are shared out. Each cluster has all of the others.
                  type: array
                  items: {type: string}
                failoverAfter:
                  description: Replace a cluster that has been unhealthy for this long, such as 5m. It needs namespace.
                  type: string
                priority:
                  description: Higher goes first. Only a namespace that the operator trusts may pass its tenant's max_priority.
                  type: integer
                  format: int32
                preemptible:
                  description: A higher priority may take its room.
                  type: boolean
                abandonVolumes:
                  description: It may be moved or preempted although it has volumes, whose data stays behind.
                  type: boolean
                waitTimeout:
                  description: Give up a wait that has lasted this long, such as 2h.
                  type: string
            # Neither it nor its list has a default, which would read as "deploy nowhere".
            status:
              description: Berth's last answer. There is none until Berth has answered.
              type: object
              required: [clusters]
              properties:
                clusters:
                  description: Where to deploy. Each has name, replicas, replicas.<component>, allocation and leaving, all as strings.
                  type: array
                  items:
                    type: object
                    required: [name]
                    additionalProperties: {type: string}
                clusterNames:
                  description: Their names, for kubectl get.
                  type: string
                state:
                  description: Waiting, Placed, Degraded, Finished or Expired.
                  type: string
                message:
                  description: Why it waits or is degraded, or how its moves are going.
                  type: string
                queuePosition:
                  description: From 1, while it waits.
                  type: integer
                  format: int32
                warnings:
                  description: What Berth corrected or could not check, as of its latest decision.
                  type: array
                  items: {type: string}
                decisionId:
                  description: That decision, for berth decision get.
                  type: string
                observedGeneration:
                  description: The generation that was last accepted or refused.
                  type: integer
                  format: int64
                conditions:
                  description: Synced says that Berth has accepted the spec, and Ready that it has the room too.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
                tenant:
                  description: The tenant under which Berth has it.
                  type: string
                revision:
                  description: Berth's revision of these clusters, by which the operator notices a restore.
                  type: string
                granted:
                  description: What its clusters have, in case Berth is restored from a backup.
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                lostCluster:
                  description: The cluster that it last lost by a preemption, a release or a failure report, until that is made up for.
                  type: string
                applied:
                  description: The last spec that Berth accepted, and the generation that this made in Berth.
                  type: object
                  properties:
                    digest: {type: string}
                    demand: {type: string}
                    generation: {type: integer, format: int64, minimum: 0}
