//! What the ledger keeps of the clusters' checks: imports, results, and who must check again.

use std::sync::Arc;

use super::Ledger;
use crate::cluster_entry::ObservedState;
use berth_model::checks::{CertificateImport, Findings};
use berth_model::cluster::ClusterState;
use berth_model::health::{HealthStatus, NodeCount};
use berth_model::{Bytes, ClusterId, ClusterName, Error, Resources, Timestamp, Utilisation};

/// How a cluster is, with nothing that takes long to copy.
#[derive(Clone, Debug, PartialEq)]
pub struct CheckSummary {
    /// Which cluster.
    pub cluster: ClusterName,
    /// Whether a prober should watch it.
    pub is_probed: bool,
    /// The verdict.
    pub status: HealthStatus,
    /// When the last probe that was reported started.
    pub probe_time: Option<Timestamp>,
    /// Its checks and certificates.
    pub findings: Findings,
    /// Whether it takes placements.
    pub state: ClusterState,
    /// Its live, unpaused allocations.
    pub applications: u32,
    /// Persistent storage of live allocations.
    pub claimed_storage: Bytes,
    /// What that leaves, where a capacity is declared.
    pub free_storage: Option<Bytes>,
    /// Its room, once it has been observed.
    pub load: Option<Load>,
}

/// The totals of a cluster's [`super::ClusterUsage`].
#[derive(Clone, Debug, PartialEq)]
pub struct Load {
    /// By pods.
    pub requested: Resources,
    /// For pods that have not appeared.
    pub held: Resources,
    /// What is left.
    pub free: Resources,
    /// What is taken, as shares.
    pub utilisation: Utilisation,
    /// How many nodes there are, and how many are ready.
    pub nodes: NodeCount,
}

impl Ledger {
    /// Every cluster's checkup, by name.
    pub fn checkups(&self, now: Timestamp) -> impl Iterator<Item = CheckSummary> {
        self.sites.iter().map(move |site| CheckSummary {
            cluster: site.cluster.name.clone(),
            is_probed: site.cluster.is_probed(),
            status: site.health_status(now),
            probe_time: site.word.as_ref().and_then(|word| word.health.probe_time),
            findings: site.findings(),
            state: site.cluster.settings.state,
            applications: site.applications,
            claimed_storage: site.claimed_storage(),
            free_storage: site.free_storage(),
            load: site.sight.as_ref().map(|ObservedState { room, .. }| Load {
                requested: room.total_requested.clone(),
                held: room.total_held(),
                free: room.total_free.clone(),
                utilisation: room.utilisation,
                nodes: room.node_count,
            }),
        })
    }

    /// Replaces a cluster's import, or forgets it.
    pub fn set_certificate_import(
        &mut self,
        name: &ClusterName,
        import: Option<Arc<CertificateImport>>,
    ) -> Result<(), Error> {
        if self.cluster(name)?.certificate_import != import {
            self.edit_cluster(name, |cluster| cluster.certificate_import = import);
        }
        Ok(())
    }

    /// The clusters whose prober checks by a record that has changed since it was read.
    pub fn clusters_to_recheck(&self) -> Vec<ClusterId> {
        let behind = self.sites.iter().filter(|site| {
            site.results().is_some_and(|results| results.revision < site.cluster.checks_revision)
        });
        behind.map(|site| site.cluster.id).collect()
    }
}
