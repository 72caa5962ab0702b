//! What the ledger keeps of the clusters' checks: imports, results, and who must check again.

use std::sync::Arc;

use berth_model::checks::{CertificateImport, Findings};
use berth_model::cluster::ClusterState;
use berth_model::health::{HealthStatus, NodeCount};
use berth_model::{Bytes, ClusterId, ClusterName, Error, Resources, Timestamp, Utilisation};

use super::{Ledger, PodTotals};
use crate::cluster_entry::ObservedState;

/// How a cluster is, with nothing that takes long to copy.
#[derive(Clone, Debug, PartialEq)]
pub struct CheckSummary {
    pub cluster: ClusterName,
    pub is_probed: bool,
    pub status: HealthStatus,
    /// When the last probe that was reported started.
    pub probe_time: Option<Timestamp>,
    pub findings: Findings,
    pub state: ClusterState,
    /// Its live, unpaused allocations.
    pub applications: u32,
    pub pods: PodTotals,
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
    pub free: Resources,
    /// What is taken, as shares.
    pub utilisation: Utilisation,
    pub nodes: NodeCount,
}

impl Ledger {
    /// In order of cluster name.
    pub fn check_summaries(&self, now: Timestamp) -> impl Iterator<Item = CheckSummary> {
        self.clusters.iter().map(move |entry| CheckSummary {
            cluster: entry.cluster.name.clone(),
            is_probed: entry.cluster.is_probed(),
            status: entry.health_status(now),
            probe_time: entry.last_report.as_ref().and_then(|last| last.health.probe_time),
            findings: entry.findings(),
            state: entry.cluster.settings.state,
            applications: entry.applications,
            pods: entry.pods,
            claimed_storage: entry.claimed_storage(),
            free_storage: entry.free_storage(),
            load: entry.observed.as_ref().map(|ObservedState { capacity, .. }| Load {
                requested: capacity.total_requested.clone(),
                held: capacity.total_held(),
                free: capacity.total_free.clone(),
                utilisation: capacity.utilisation,
                nodes: capacity.node_count,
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
        let behind = self.clusters.iter().filter(|entry| {
            entry.results().is_some_and(|results| results.revision < entry.cluster.checks_revision)
        });
        behind.map(|entry| entry.cluster.id).collect()
    }
}
