//! Records applications that already run, with the demand that their pods show.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_model::allocation::{Allocation, AllocationState, PodScope, Workload};
use berth_model::decision::{Action, Decision, Outcome, Warning};
use berth_model::{
    AllocationId, ApplicationName, AtField, Bytes, ClusterName, Error, Namespace, PoolName, Reason,
    Resources, Selector, TenantName, Timestamp,
};

use super::accounts::share;
use super::budgets::beyond_budget;
use super::ownership::{self, OwnedPod};
use super::{Ledger, Scheduled, jobs, observed_demand};
use crate::capacity::Capacity;
use crate::schedule;

#[derive(Clone, Debug)]
pub struct Adoption {
    pub cluster: ClusterName,
    pub pods: PodScope,
    pub tenant: Option<TenantName>,
    pub application: Option<ApplicationName>,
    /// Its persistent storage, which pods do not show.
    pub storage: Bytes,
    /// Whether it is known to have volumes, even if no storage is given.
    pub has_volumes: bool,
    /// These two say where a drain may move it.
    pub pool: Option<PoolName>,
    pub cluster_selector: Selector,
}

/// What one namespace's pods take.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NamespaceUsage {
    pub requested: Resources,
    /// Those of no live allocation.
    pub unallocated: Resources,
}

impl Ledger {
    /// Each namespace that has pods.
    pub fn namespaces(
        &self,
        cluster: &ClusterName,
        now: Timestamp,
    ) -> Result<BTreeMap<Namespace, NamespaceUsage>, Error> {
        let mut namespaces = BTreeMap::<_, NamespaceUsage>::new();
        let allocations: Vec<_> = self.entry(cluster)?.allocations.values().cloned().collect();
        let all =
            ownership::attribute(self.fresh_capacity(cluster, now)?.observation(), &allocations);
        for (OwnedPod { group, .. }, owner) in staying(all.pods, &allocations) {
            let usage = namespaces.entry(group.namespace.clone()).or_default();
            usage.requested += &group.requests;
            if owner.is_none() {
                usage.unallocated += &group.requests;
            }
        }
        Ok(namespaces)
    }

    /// Refuses an adoption for a suspended tenant, or whose cluster has no pods in its scope.
    pub fn check_adoptable(&self, adoption: &Adoption, now: Timestamp) -> Result<(), Error> {
        let Adoption { cluster, pods: scope, tenant, .. } = adoption;
        tenant.iter().try_for_each(|tenant| self.check_not_suspended(tenant))?;
        let groups = self.fresh_capacity(cluster, now)?.node_set.groups_of(scope);
        if groups.flat_map(|(_, group)| &group.pods).any(|pod| !pod.terminating) {
            return Ok(());
        }
        let problem =
            format!("cluster {cluster} has no such pods in the namespace {}", scope.namespace);
        Err(Error::new(Reason::NoPods, problem))
    }

    /// Makes an active allocation of the pods in scope that no live one has. They are counted
    /// already, so no free room changes. With `is_dry_run` it only says what it would record.
    pub fn adopt(
        &mut self,
        adoption: Adoption,
        is_dry_run: bool,
        now: Timestamp,
    ) -> Result<Scheduled, Error> {
        self.check_adoptable(&adoption, now)?;
        let Adoption {
            cluster,
            pods: scope,
            tenant,
            application,
            storage,
            has_volumes,
            pool,
            cluster_selector,
        } = adoption;
        pool.iter().try_for_each(|pool| self.allowed_pool(tenant.as_ref(), pool).map(drop))?;
        let node_set = Arc::clone(&self.fresh_capacity(&cluster, now)?.node_set);
        let (allocations, found) =
            self.attribute_namespace(self.entry(&cluster)?, &node_set, &scope.namespace);
        let mut pods = staying(found.pods, &allocations);
        pods.retain(|(owned, _)| scope.covers(owned.group));
        let taken: Vec<AllocationId> = pods.iter().filter_map(|(_, owner)| *owner).collect();
        let unowned: Vec<_> =
            pods.iter().filter(|(_, owner)| owner.is_none()).map(|(it, _)| *it).collect();
        let demand = observed_demand::of_pods(&[], &observed_demand::staying(&unowned), None);
        let demand = demand.at("pod_selector")?.changed(|index, first| {
            if index == 0 {
                (first.storage, first.has_volumes) = (storage, has_volumes || storage.0 > 0);
            }
        });
        let namespace = scope.namespace.clone();
        let workload = Arc::new(Workload {
            tenant,
            application,
            pool,
            cluster_selector,
            pods: Some(scope),
            is_observed: true,
            ..Workload::new(demand.with_daemons_uncounted())
        });
        self.check_name_is_free(&workload, None)?;
        if let Some(owner) = taken.first().filter(|_| unowned.is_empty()) {
            let problem =
                format!("those pods in {namespace} belong to the live allocation {owner}");
            return Err(Error::new(Reason::PodsTaken, problem));
        }
        let wanted =
            || beyond_budget(share(&workload, &demand), self.lingering(&workload, &cluster));
        if let Some(excess) = self.over_quota(&workload, wanted, None) {
            return Err(Error::new(Reason::QuotaExceeded, excess));
        }

        let mut decision =
            Decision::new(Action::Adopt, Arc::clone(&workload), workload.pool.clone(), now);
        decision.outcome = Outcome::Placed;
        let entry = self.entry(&cluster)?;
        decision.candidates.push(entry.candidate(0.0, false, now));
        let is_bounded =
            workload.pool.is_some() || self.limited_tenant(workload.tenant.as_ref()).is_some();
        let pool = self.pool_for(&workload).ok().flatten().filter(|_| is_bounded);
        let outside = pool.filter(|pool| !pool.settings.clusters.contains(&cluster));
        decision.warnings.extend(outside.map(|pool| Warning::OutsidePool(pool.name.clone())));
        if !entry.cluster.matches(&workload.cluster_selector) {
            decision.warnings.push(Warning::OutsideSelector);
        }
        if !taken.is_empty() {
            decision.warnings.push(Warning::PodsLeftOut(taken.len()));
        }
        if is_dry_run {
            decision.laid = Some(demand);
            return Ok(Scheduled::new(decision, None));
        }
        let mut allocation = Allocation {
            state: AllocationState::Active,
            observed_replicas: demand.replicas(),
            laid: (demand != workload.demand).then_some(demand),
            ..self.new_allocation(&mut decision, cluster.clone())
        };
        jobs::begin_run(&mut allocation, Some(&node_set), now);
        let allocation = Arc::new(allocation);
        self.supersede_expired(&workload);
        self.write(Arc::clone(&allocation));
        self.inherit_budget(&allocation);
        self.follow_change(&cluster, allocation.id, now);
        Ok(Scheduled::new(decision, Some(self.allocation(allocation.id)?)))
    }

    fn fresh_capacity(&self, cluster: &ClusterName, now: Timestamp) -> Result<&Capacity, Error> {
        let entry = self.entry(cluster)?;
        schedule::fresh_capacity(entry, now).map_err(|_| entry.unobserved(now))
    }
}

/// Each pod that is not terminating, with its live allocation.
fn staying<'a>(
    pods: Vec<OwnedPod<'a>>,
    allocations: &[Arc<Allocation>],
) -> Vec<(OwnedPod<'a>, Option<AllocationId>)> {
    let with_owner = |owned @ OwnedPod { owner, .. }| {
        let owner = owner.map(|owner| &allocations[owner]).filter(|a| a.state.is_live());
        (owned, owner.map(|owner| owner.id))
    };
    pods.into_iter().filter(|owned| !owned.pod.terminating).map(with_owner).collect()
}
