//! What a placement's other clusters rule out for its next one.

use std::collections::BTreeMap;

use berth_model::cluster::Cluster;
use berth_model::health::HealthStatus;
use berth_model::{ClusterName, Timestamp};

use super::{FilterFailure, check_open};
use crate::cluster_entry::ClusterEntry;

#[derive(Clone, Debug, Default)]
pub(crate) struct Siblings {
    /// Each with the reason.
    pub(crate) barred: BTreeMap<ClusterName, &'static str>,
    /// Likewise, those that it may not go back to yet.
    pub(crate) left: BTreeMap<ClusterName, &'static str>,
    /// With the start of a sentence that ends in its name.
    pub(crate) only: Option<(&'static str, ClusterName)>,
    pub(crate) spread_by: Option<String>,
    /// The cluster that the placement has in each domain.
    pub(crate) domains: BTreeMap<String, ClusterName>,
    /// A move does not go to a cluster that has answered only once since an outage.
    pub(crate) needs_health: bool,
}

impl Siblings {
    pub(crate) fn domain_of<'a>(&self, cluster: &'a Cluster) -> Option<&'a str> {
        cluster.label(self.spread_by.as_ref()?)
    }

    pub(crate) fn add(&mut self, cluster: &Cluster) {
        self.barred.insert(cluster.name.clone(), "the placement has it, or has just chosen it");
        if let Some(domain) = self.domain_of(cluster) {
            self.domains.entry(domain.into()).or_insert_with(|| cluster.name.clone());
        }
    }

    pub(crate) fn check_domain<'a>(&'a self, cluster: &Cluster) -> Result<(), FilterFailure<'a>> {
        let Some(key) = &self.spread_by else { return Ok(()) };
        let domain = cluster.label(key).ok_or(FilterFailure::NoDomain(key))?;
        self.domains.get(domain).map_or(Ok(()), |with| Err(FilterFailure::SameDomain { key, with }))
    }

    /// Whatever the cluster's state.
    pub(crate) fn check_allowed<'a>(&'a self, cluster: &Cluster) -> Result<(), FilterFailure<'a>> {
        if let Some(why) = self.barred.get(&cluster.name) {
            return Err(FilterFailure::Barred(why));
        }
        match &self.only {
            Some((why, only)) if *only != cluster.name => Err(FilterFailure::MeantFor(why, only)),
            _ => self.check_domain(cluster).and_then(|()| {
                self.left
                    .get(&cluster.name)
                    .map_or(Ok(()), |why| Err(FilterFailure::RecentlyLeft(why)))
            }),
        }
    }

    pub(crate) fn check<'a>(
        &'a self,
        entry: &ClusterEntry,
        now: Timestamp,
    ) -> Result<(), FilterFailure<'a>> {
        self.check_allowed(&entry.cluster)?;
        let is_ailing = self.needs_health && entry.health_status(now) == HealthStatus::Unhealthy;
        // One that is not open has a better reason.
        match is_ailing && check_open(entry, now).is_ok() {
            true => Err(FilterFailure::Unhealthy),
            false => Ok(()),
        }
    }
}
