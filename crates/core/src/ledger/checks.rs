//! What the ledger keeps of the clusters' checks: imports, results, and who must check again.

use std::sync::Arc;

use super::Ledger;
use crate::checks::{CertificateImport, Findings};
use crate::{ClusterId, ClusterName, Error, HealthStatus, Timestamp};

/// How a cluster is, with nothing that takes long to copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkup {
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
}

impl Ledger {
    /// Every cluster's checkup, by name.
    pub fn checkups(&self, now: Timestamp) -> impl Iterator<Item = Checkup> {
        self.sites.values().map(move |site| Checkup {
            cluster: site.cluster.name.clone(),
            is_probed: site.cluster.is_probed(),
            status: site.health_status(now),
            probe_time: site.word.as_ref().and_then(|word| word.health.probe_time),
            findings: site.findings(),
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
        let behind = self.sites.values().filter(|site| {
            site.results().is_some_and(|results| results.revision < site.cluster.checks_revision)
        });
        behind.map(|site| site.cluster.id).collect()
    }
}
