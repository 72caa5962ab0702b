//! A request for a cluster, with all that the ledger knows that bears on it.

use std::collections::BTreeSet;

use berth_model::allocation::Workload;
use berth_model::decision::Warning;
use berth_model::demand::Demand;
use berth_model::placement::Placement;
use berth_model::pool::{Pool, Rotation, Strategy};
use berth_model::{Bytes, ClusterName, Resources, Timestamp};

use super::{FilterFailure, Fit, Nominees, Siblings, Thresholds, Verification, check_saved_room};
use crate::cluster_entry::ClusterEntry;
use crate::work::Work;

/// The clusters that a request may go to.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    Fleet,
    Pool(&'a Pool),
    /// None, for this reason.
    Nobody(&'a str),
}

impl<'a> Scope<'a> {
    pub(crate) fn pool(self) -> Option<&'a Pool> {
        match self {
            Self::Pool(pool) => Some(pool),
            Self::Fleet | Self::Nobody(_) => None,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Query<'a> {
    pub(crate) workload: &'a Workload,
    /// The sums of the workload's demand.
    pub(crate) total: Resources,
    pub(crate) storage: Bytes,
    /// Whether some of its pods may use a cordoned node.
    pub(crate) tolerates_cordon: bool,
    /// What a strict request has that no cluster can check.
    pub(crate) unchecked: Option<&'a Warning>,
    pub(crate) scope: Scope<'a>,
    pub(crate) strategy: Strategy,
    pub(crate) rotation: &'a Rotation,
    pub(crate) thresholds: Thresholds,
    /// Where the workload's spread group already is.
    pub(crate) spread_over: Option<&'a BTreeSet<ClusterName>>,
    /// Where the allocation is that it replaces.
    pub(crate) leaving: Option<&'a ClusterName>,
    /// The placement that the workload is for.
    pub(crate) placement: Option<&'a Placement>,
    /// What that one's other clusters rule out.
    pub(crate) siblings: Option<&'a Siblings>,
    /// Where it was preempted, and still has pods.
    pub(crate) making_way_on: Vec<&'a ClusterName>,
    pub(crate) nominees: &'a Nominees,
    /// Whether to fit-check and list every cluster.
    pub(crate) is_exhaustive: bool,
    /// Whether nobody will read the reasons, so that the first will do.
    pub(crate) is_terse: bool,
    /// Whether the clusters outside the pool are only counted, since the tenant may not know them.
    pub(crate) hides_other_pools: bool,
    pub(crate) verification: Option<&'a Verification>,
    pub(crate) work: &'a Work,
    pub(crate) now: Timestamp,
}

impl<'a> Query<'a> {
    /// With the pods as the cluster's dry run gave them back, if it has had one.
    pub(crate) fn demand_on(&self, cluster: &ClusterName) -> &'a Demand {
        let acceptance = self.verification.and_then(|it| it.acceptance(cluster));
        acceptance.map_or(&self.workload.demand, |it| &it.demand)
    }

    /// Refuses a fit that could take room which is saved for a placement ahead of the workload.
    pub(crate) fn check_saved_room(
        &self,
        entry: &ClusterEntry,
        fit: &Fit,
    ) -> Result<(), FilterFailure<'static>> {
        let cluster = &entry.cluster.name;
        let ahead = self.nominees.ahead_of(cluster, self.workload.priority, self.placement);
        let demand = fit.admitted.as_ref().unwrap_or_else(|| self.demand_on(cluster));
        let landing = self.nominees.landing_on(cluster, self.workload.priority);
        check_saved_room(entry, self, (&ahead, &landing), (demand, &fit.assignments))
    }

    /// Whether the cluster has yet to be asked for a dry run.
    pub(super) fn may_ask(&self, entry: &ClusterEntry) -> bool {
        self.verification.is_some_and(|it| it.may_ask(&entry.cluster.name))
    }
}
