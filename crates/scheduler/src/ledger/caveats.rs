//! What a placement tells its caller besides the cluster.

use berth_model::decision::{Decision, Warning};
use berth_model::demand::{Component, Runs};
use berth_model::pool::{Pool, Strategy};

use super::Ledger;

impl Ledger {
    /// How a decision departs from what its caller would assume.
    pub(super) fn fallback_reason(&self, decision: &Decision) -> Option<String> {
        let is_passed_over = |pool: &&Pool| pool.settings.is_default && pool.settings.disabled;
        let of_pool = (self.pools.values().find(is_passed_over))
            .filter(|_| decision.workload.pool.is_none())
            .filter(|pool| self.may_use(decision.workload.tenant.as_ref(), &pool.name))
            .map(|pool| format!("the default pool {} is disabled, and was passed over", pool.name));

        let preferred = decision.workload.preferred_region.as_ref();
        let of_region = (preferred
            .zip(decision.cluster().and_then(|name| self.clusters.get(name))))
        .filter(|_| decision.strategy == Strategy::RegionBased)
        .filter(|(region, entry)| entry.cluster.settings.region.as_ref() != Some(region))
        .map(|(region, entry)| {
            format!("{} is outside the preferred region {region}", entry.cluster.name)
        });
        of_pool.into_iter().chain(of_region).reduce(|first, second| format!("{first}; {second}"))
    }

    pub(super) fn warnings(&self, decision: &Decision) -> Vec<Warning> {
        let Decision { workload, strategy, fallback_reason, .. } = decision;
        let mut warnings = Vec::from_iter(fallback_reason.clone().map(Warning::Fallback));
        if workload.preferred_region.is_some() && *strategy != Strategy::RegionBased {
            warnings.push(Warning::RegionIgnored(*strategy));
        }
        let unknown = workload.exclude_clusters.iter().filter(|name| !self.clusters.contains(name));
        let unknown: Vec<_> = unknown.cloned().collect();
        // It would tell a tenant which clusters there are outside its pools.
        if !unknown.is_empty() && self.limited_tenant(workload.tenant.as_ref()).is_none() {
            warnings.push(Warning::UnknownClusters(unknown));
        }
        if workload.release_when_finished {
            let never_ends = |it: &&Component| {
                it.expects_pods() && it.runs.is_some_and(|runs| runs != Runs::Once)
            };
            let names = workload.demand.components().iter().filter(never_ends);
            let names: Vec<_> = names.map(|component| component.name.clone()).collect();
            warnings.extend((!names.is_empty()).then_some(Warning::NeverFinishes(names)));
            let observed =
                decision.cluster().and_then(|name| self.clusters.get(name)?.observed.as_ref());
            let unread = observed.and_then(|it| it.capacity.observation().jobs_unread.as_deref());
            let what = "when its Jobs finish";
            warnings.extend(unread.map(|why| Warning::NotChecked { what, why: why.into() }));
        }
        warnings
    }
}
