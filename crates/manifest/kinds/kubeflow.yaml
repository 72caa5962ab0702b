# From pkg/apis of kubeflow/training-operator, kubeflow/mpi-operator and kubeflow/trainer.
- &job
  group: kubeflow.org
  kind: PyTorchJob
  let: {roles: $(spec.pytorchReplicaSpecs)}
  suspended: $(spec.runPolicy.suspend)
  pods:
    - each: $(roles)
      name: {$lowercase: $(metadata.name)-$(key)}
      template: $(item.template)
      replicas: $(item.replicas)
      maxReplicas: {$if: [{$equals: [{$lowercase: $(key)}, worker]}, $(spec.elasticPolicy.maxReplicas)]}
      labels:
        training.kubeflow.org/job-name: $(metadata.name)
        training.kubeflow.org/replica-type: {$lowercase: $(key)}
- {<<: *job, kind: TFJob, let: {roles: $(spec.tfReplicaSpecs)}}
- {<<: *job, kind: XGBoostJob, let: {roles: $(spec.xgbReplicaSpecs)}}
- {<<: *job, kind: PaddleJob, let: {roles: $(spec.paddleReplicaSpecs)}}
- {<<: *job, kind: JAXJob, let: {roles: $(spec.jaxReplicaSpecs)}}
- {<<: *job, kind: MXJob, let: {roles: $(spec.mxReplicaSpecs)}}

# Its two operators label the roles differently.
- group: kubeflow.org
  kind: MPIJob
  suspended: $(spec.runPolicy.suspend)
  pods:
    - name: $(metadata.name)-launcher
      template: $(spec.mpiReplicaSpecs.Launcher.template)
      labels: {training.kubeflow.org/job-name: $(metadata.name)}
      jobs: true
    - name: $(metadata.name)-worker
      if: $(spec.mpiReplicaSpecs.Worker)
      template: $(spec.mpiReplicaSpecs.Worker.template)
      replicas: {$first: [$(spec.mpiReplicaSpecs.Worker.replicas), 0]}
      labels: {training.kubeflow.org/job-name: $(metadata.name)}

# The rest of its pod is in its training runtime, and in patches to that.
- group: trainer.kubeflow.org
  kind: TrainJob
  suspended: $(spec.suspend)
  incomplete: true
  pods:
    - template: {spec: {containers: [{resources: $(spec.trainer.resourcesPerNode)}]}}
      podsPerReplica: $(spec.trainer.numNodes)
      labels: {jobset.sigs.k8s.io/jobset-name: $(metadata.name)}
      jobs: true
