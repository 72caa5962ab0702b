//! Which controllers a suspension stops, and which a resume wakes.

use berth_kube::objects::ObjectExt;
use berth_kube::workloads::Kind::{
    self, CronJob, DaemonSet, Deployment, Job, ReplicaSet, ReplicationController, StatefulSet,
};
use berth_kube::workloads::Workload;

/// In the order of stopping: what makes other controllers, then what needs the data, then the data.
pub(super) const STOPPED: [Kind; 6] =
    [CronJob, Job, Deployment, ReplicaSet, ReplicationController, StatefulSet];

/// The kinds that make pods themselves, and back off for up to 17 minutes when a quota refuses them.
pub(super) const POD_MAKERS: [Kind; 5] =
    [DaemonSet, StatefulSet, ReplicaSet, ReplicationController, Job];

/// A Deployment scales its own ReplicaSets, and would undo a change to one.
pub(super) fn is_to_be_stopped(workload: &Workload) -> bool {
    let is_managed = workload.controller().is_some_and(|owner| owner.kind == "Deployment");
    !(workload.is_terminating() || is_managed || workload.is_finished())
}

/// Whether one of the [`POD_MAKERS`] has been asking for pods.
pub(super) fn wants_pods(workload: &Workload) -> bool {
    (workload.kind() == DaemonSet || workload.replicas() > 0) && !workload.is_terminating()
}
