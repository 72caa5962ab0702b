//! Deletes an add-on's objects while its controller still runs, so that it can clean up after them.

use std::collections::BTreeSet;
use std::time::Duration;

use berth_kube::objects::{DynamicObject, ObjectExt, ObjectRef, Objects, Pending};
use berth_model::cluster::Cluster;
use berth_model::listed;
use berth_operations::Failure;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::Job;
use crate::{Fleet, MachineError};

/// An add-on that Berth can tear down.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Addon {
    CertManager,
}

impl Addon {
    /// Its groups and kinds. An issuer goes last, since a challenge needs it to remove its DNS record.
    fn kinds(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::CertManager => &[
                ("acme.cert-manager.io", "Challenge"),
                ("acme.cert-manager.io", "Order"),
                ("cert-manager.io", "CertificateRequest"),
                ("cert-manager.io", "Certificate"),
                ("cert-manager.io", "Issuer"),
                ("cert-manager.io", "ClusterIssuer"),
            ],
        }
    }
}

/// The input of a tear-down.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TearDown {
    pub addons: Vec<Addon>,
    /// For each kind.
    pub timeout: Duration,
}

/// What a cluster has of one kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remnant {
    pub kind: &'static str,
    /// How many objects; `None` if the kind is not installed.
    pub count: Option<usize>,
}

struct Sweeper {
    objects: Objects,
}

impl Sweeper {
    async fn open(fleet: Fleet<'_>, cluster: &Cluster) -> Result<Self, MachineError> {
        let cluster = fleet.connect(cluster).await?;
        cluster.release().await.map_err(|error| cluster.not_ready(error))?;
        Ok(Self { objects: cluster.client.objects() })
    }

    /// In all namespaces. `None` if the kind is not installed.
    async fn list(
        &self,
        group: &str,
        kind: &str,
    ) -> Result<Option<Vec<DynamicObject>>, MachineError> {
        let Some(version) = self.objects.preferred_version(group).await? else { return Ok(None) };
        if self.objects.kind(&version, kind).await?.is_none() {
            return Ok(None);
        }
        Ok(Some(self.objects.list(&version, kind, None, "").await?))
    }

    /// Finalizers are left alone: they are how the add-on cleans up outside the cluster.
    async fn delete(&self, all: &[DynamicObject]) -> Result<Option<Pending>, Failure> {
        for object in all.iter().filter(|object| !object.is_terminating()) {
            self.objects.delete_live(object).await?;
        }
        let names = listed(all.iter().map(ObjectRef::of_live));
        Ok((!all.is_empty()).then(|| Pending::new(format!("the deletion of {names}"))))
    }
}

impl TearDown {
    fn kinds(&self) -> Vec<(&'static str, &'static str)> {
        self.addons.iter().flat_map(|addon| addon.kinds()).copied().collect()
    }

    /// What it would delete.
    pub async fn survey(
        &self,
        fleet: Fleet<'_>,
        cluster: &Cluster,
    ) -> Result<Vec<Remnant>, MachineError> {
        let (sweeper, mut remnants) = (Sweeper::open(fleet, cluster).await?, Vec::new());
        for (group, kind) in self.kinds() {
            remnants.push(Remnant {
                kind,
                count: sweeper.list(group, kind).await?.map(|all| all.len()),
            });
        }
        Ok(remnants)
    }

    pub(super) async fn perform(&self, job: Job<'_>) -> Result<(), Failure> {
        let step = |kind: &str| format!("delete {kind}s");
        job.run.plan(self.kinds().into_iter().map(|(_, kind)| step(kind)));
        for (group, kind) in self.kinds() {
            job.run.step(&step(kind), || self.delete_kind(job, group, kind)).await?;
        }
        job.run.step("delete what was made meanwhile", || self.sweep(job)).await
    }

    /// Waits only for those that it found, since their owners make more for as long as they last.
    async fn delete_kind(&self, job: Job<'_>, group: &str, kind: &str) -> Result<(), Failure> {
        let sweeper = Sweeper::open(job.fleet(), &job.cluster().await?).await?;
        let Some(found) = sweeper.list(group, kind).await? else { return Ok(()) };
        let found: BTreeSet<_> = found.iter().map(ObjectExt::uid_str).collect();
        job.until(self.timeout, || async {
            let mut left = sweeper.list(group, kind).await?.unwrap_or_default();
            left.retain(|object| found.contains(object.uid_str()));
            sweeper.delete(&left).await
        })
        .await
    }

    async fn sweep(&self, job: Job<'_>) -> Result<(), Failure> {
        let sweeper = Sweeper::open(job.fleet(), &job.cluster().await?).await?;
        job.until(self.timeout, || async {
            let mut left = Vec::new();
            for (group, kind) in self.kinds() {
                left.extend(sweeper.list(group, kind).await?.unwrap_or_default());
            }
            sweeper.delete(&left).await
        })
        .await
    }
}
