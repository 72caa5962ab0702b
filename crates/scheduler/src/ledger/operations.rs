//! What operations mean for the ledger: their gates, and where each cluster's bootstrap stands.

use berth_model::cluster::{Bootstrap, Cluster, Installation, Preparation};
use berth_model::operation::{OperationKind, OperationSpec, Origin, Task};
use berth_model::{ClusterName, Error, OperationId, Timestamp};

use super::Ledger;

const BOOTSTRAP_GATE: &str = "bootstrap";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BootstrapOutcome {
    /// All of the profile is there.
    Installed(Installation),
    /// Nothing of it is.
    Removed,
    /// It failed or was cancelled, for this reason.
    Failed(String),
}

impl Ledger {
    /// Makes an operation, which the caller must store in the same commit.
    pub fn new_operation(
        &mut self,
        task: Task,
        origin: Origin,
        now: Timestamp,
    ) -> Result<OperationSpec, Error> {
        let cluster_id =
            task.cluster.as_ref().map(|name| Ok(self.cluster(name)?.id)).transpose()?;
        let id = OperationId(self.ids.next(now));
        let begun = match task.kind {
            OperationKind::Bootstrap => Some((Bootstrap::InProgress, Some(task.subject.clone()))),
            OperationKind::Unbootstrap => Some((Bootstrap::Removing, None)),
            _ => None,
        };
        if let Some((name, (state, profile))) = task.cluster.as_ref().zip(begun) {
            self.edit_cluster(name, |cluster| {
                cluster.bootstrap = state;
                cluster.preparation =
                    Preparation { profile, operation: Some(id), message: String::new() };
                match state {
                    Bootstrap::Removing => _ = cluster.closed_gates.remove(BOOTSTRAP_GATE),
                    _ => set_gate_reason(cluster, "it has not finished"),
                }
            });
        }
        Ok(OperationSpec { id, task, cluster_id, origin, create_time: now })
    }

    /// Keeps placements off a new cluster until a bootstrap succeeds, or the operator gives that up.
    pub fn require_bootstrap(&mut self, name: &ClusterName) -> Result<(), Error> {
        self.set_gate(name, BOOTSTRAP_GATE, Some("it has not finished".into()))
    }

    /// Records how `operation` ended. The cluster's state follows only the latest request.
    pub fn end_bootstrap(
        &mut self,
        name: &ClusterName,
        operation: OperationId,
        outcome: BootstrapOutcome,
    ) {
        self.edit_cluster(name, |cluster| {
            let is_latest = cluster.preparation.operation == Some(operation);
            let (state, message) = match outcome {
                BootstrapOutcome::Installed(installation) => {
                    cluster.installation = Some(installation);
                    cluster.closed_gates.remove(BOOTSTRAP_GATE);
                    (Bootstrap::Succeeded, String::new())
                }
                BootstrapOutcome::Removed => {
                    cluster.installation = None;
                    (Bootstrap::Removed, String::new())
                }
                BootstrapOutcome::Failed(message) => (Bootstrap::Failed, message),
            };
            if is_latest {
                (cluster.bootstrap, cluster.preparation.message) = (state, message);
                set_gate_reason(cluster, "it has failed");
            }
        });
    }

    /// Stops placements on a cluster for a `reason` or, given none, opens that gate again.
    pub fn set_gate(
        &mut self,
        name: &ClusterName,
        gate: &str,
        reason: Option<String>,
    ) -> Result<(), Error> {
        if self.cluster(name)?.closed_gates.get(gate) != reason.as_ref() {
            self.edit_cluster(name, |cluster| match reason {
                Some(reason) => _ = cluster.closed_gates.insert(gate.into(), reason),
                None => _ = cluster.closed_gates.remove(gate),
            });
        }
        Ok(())
    }
}

fn set_gate_reason(cluster: &mut Cluster, reason: &str) {
    if let Some(said) = cluster.closed_gates.get_mut(BOOTSTRAP_GATE) {
        *said = reason.into();
    }
}
