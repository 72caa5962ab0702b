//! Draining and deleting a cluster, which both find its allocations a place elsewhere.

use berth_model::ClusterName;
use berth_model::allocation::HoldTtl;
use berth_model::environment::Environment;
use berth_scheduler::Reassignment;
use berth_store::OperationFilter;
use berth_store::environments::EnvironmentFilter;

use crate::leader::LeaderState;
use crate::{Control, Once, Reply, Result};

pub struct DrainCluster {
    pub name: ClusterName,
    pub hold_ttl: HoldTtl,
    pub is_dry_run: bool,
}

pub struct DeleteCluster {
    pub name: ClusterName,
    pub etag: String,
    pub reassign: bool,
}

#[derive(Debug)]
pub struct Drained {
    pub reassignments: Vec<Reassignment>,
    /// The cluster's environments, which their owners must move.
    pub environments: Vec<Environment>,
}

fn record(state: &mut LeaderState, reassignments: &[Reassignment]) {
    for decision in reassignments.iter().filter_map(|it| it.decision.as_ref()) {
        state.record(decision);
    }
}

impl Control {
    /// A dry run's decisions and replacements have ids, but nothing by those ids exists.
    pub async fn drain_cluster(
        &self,
        DrainCluster { name, hold_ttl, is_dry_run }: DrainCluster,
        once: Once<Drained>,
    ) -> Result<Reply<Drained>> {
        let filter = EnvironmentFilter { cluster: Some(name.clone()), ..Default::default() };
        let environments = self.store.environments(&filter, None, None).await?;
        self.leader.warmed_up().await;
        let cluster = name.clone();
        let reply = self.once(once, move |state| {
            let now = state.now;
            if is_dry_run {
                let reassignments =
                    state.ledger.trial(|it| it.drain_cluster(&name, hold_ttl, now))?;
                return Ok(Drained { reassignments, environments });
            }
            let reassignments = state.ledger.drain_cluster(&name, hold_ttl, now)?;
            record(state, &reassignments);
            Ok(Drained { reassignments, environments })
        });
        let reply = reply.await?;
        if let (Reply::New(drained), false) = (&reply, is_dry_run) {
            tracing::info!(%cluster, allocations = drained.reassignments.len(), "drained");
        }
        Ok(reply)
    }

    pub async fn delete_cluster(
        &self,
        DeleteCluster { name, etag, reassign }: DeleteCluster,
        once: Once<Vec<Reassignment>>,
    ) -> Result<Reply<Vec<Reassignment>>> {
        self.leader.warmed_up().await;
        let cluster = name.clone();
        let reply = self.once(once, move |state| {
            let reassignments = state.ledger.delete_cluster(&name, &etag, reassign, state.now)?;
            let filter = OperationFilter { cluster: Some(name), ..Default::default() };
            state.write(state.store.cancel_operations(&filter));
            record(state, &reassignments);
            Ok(reassignments)
        });
        let reply = reply.await?;
        self.clusters_changed.notify_one();
        if let Reply::New(reassignments) = &reply {
            tracing::info!(%cluster, allocations = reassignments.len(), "deleted");
        }
        Ok(reply)
    }
}
