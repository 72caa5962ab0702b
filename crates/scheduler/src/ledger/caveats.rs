//! What a placement tells its caller besides the cluster.

use berth_model::allocation::{PodScope, Workload};
use berth_model::decision::{Decision, Rejection, RejectionReason, Warning};
use berth_model::demand::{Component, Evidence, Runs};
use berth_model::observation::PodGroup;
use berth_model::pool::{Pool, Strategy};

use super::Ledger;
use crate::cluster_entry::ClusterEntry;
use crate::schedule::Applicant;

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
        }
        warnings
    }

    /// An application that runs already is in its own way, which no freed room would mend.
    pub(super) fn suggest_adoption(&self, Decision { workload, rejections, .. }: &mut Decision) {
        use RejectionReason::{InsufficientResources, NamespaceQuota, NoNodeFits, OverThreshold};
        let Some(scope) = &workload.pods else { return };
        for Rejection { cluster, reason, message, .. } in rejections {
            if matches!(reason, InsufficientResources | NamespaceQuota | NoNodeFits | OverThreshold)
                && self
                    .clusters
                    .get(cluster)
                    .is_some_and(|it| self.runs_unallocated(workload, scope, it))
            {
                let namespace = &scope.namespace;
                *message = format!(
                    "it already runs there in namespace {namespace}, so use `berth adopt`; a second copy does not fit: {message}"
                );
            }
        }
    }

    fn runs_unallocated(
        &self,
        workload: &Workload,
        scope: &PodScope,
        entry: &ClusterEntry,
    ) -> bool {
        let Some(node_set) = entry.observed.as_ref().map(|it| &*it.capacity.node_set) else {
            return false;
        };
        let is_alike = |group: &PodGroup| {
            let is_named =
                workload.application.as_ref().is_some_and(|it| it.as_str() == &*group.controller);
            let likeness = || workload.demand.likeness(&workload.demand, group);
            scope.covers(group)
                && (is_named
                    || !scope.selector.is_empty()
                    || likeness().evidence >= Evidence::Labels)
        };
        if !Applicant::new(None, workload, &node_set.observation.objects)
            .may_see(scope.namespace.as_str())
            || !node_set.groups_of(scope).any(|(_, group)| is_alike(group))
        {
            return false;
        }
        let (allocations, found) = self.attribute_namespace(entry, node_set, &scope.namespace);
        found.pods.iter().any(|owned| {
            !owned.pod.terminating
                && owned.owner.is_none_or(|owner| !allocations[owner].state.is_live())
                && is_alike(owned.group)
        })
    }
}
