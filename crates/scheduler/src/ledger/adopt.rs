//! Records applications that already run, with the demand that their pods show.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use berth_model::allocation::{Allocation, AllocationState, PodScope, Workload};
use berth_model::decision::{Action, Decision, Outcome, Warning};
use berth_model::demand::{Component, Demand, NodeRules};
use berth_model::observation::PodGroup;
use berth_model::{
    AllocationId, ApplicationName, AtField, Bytes, ClusterName, ComponentName, Error, Namespace,
    Reason, Resources, TenantName, Timestamp,
};

use super::accounts::share;
use super::ownership::{self, OwnedPod};
use super::{Ledger, Scheduled};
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
        for (group, owner) in self.staying_pods(cluster, now)? {
            let usage = namespaces.entry(group.namespace.clone()).or_default();
            usage.requested += &group.requests;
            if owner.is_none() {
                usage.unallocated += &group.requests;
            }
        }
        Ok(namespaces)
    }

    /// Makes an active allocation of the pods in scope that no live one has. They are counted
    /// already, so no free room changes. With `is_dry_run` it only says what it would record.
    pub fn adopt(
        &mut self,
        adoption: Adoption,
        is_dry_run: bool,
        now: Timestamp,
    ) -> Result<Scheduled, Error> {
        let Adoption { cluster, pods: scope, tenant, application, storage } = adoption;
        let mut pods = self.staying_pods(&cluster, now)?;
        pods.retain(|(group, _)| scope.covers(group));
        let taken: Vec<AllocationId> = pods.iter().filter_map(|(_, owner)| *owner).collect();
        let unowned = pods.iter().filter(|(_, owner)| owner.is_none()).map(|(group, _)| *group);
        let demand = demand_of(unowned, storage).at("pod_selector")?;
        let namespace = scope.namespace.clone();
        let workload = Arc::new(Workload {
            tenant,
            application,
            pods: Some(scope),
            is_observed: true,
            ..Workload::new(demand.with_daemons_uncounted())
        });
        self.check_active(&workload)?;
        self.check_name_is_free(&workload, None)?;
        if demand.components().is_empty() {
            return Err(match taken.first() {
                Some(owner) => Error::new(
                    Reason::PodsTaken,
                    format!("those pods in {namespace} belong to the live allocation {owner}"),
                ),
                None => Error::new(
                    Reason::NoPods,
                    format!("cluster {cluster} has no such pods in the namespace {namespace}"),
                ),
            });
        }
        if let Some(excess) = self.over_quota(&workload, || share(&workload, Some(&demand)), None) {
            return Err(Error::new(Reason::QuotaExceeded, excess));
        }

        let mut decision = Decision::new(Action::Adopt, Arc::clone(&workload), None, now);
        decision.outcome = Outcome::Placed;
        decision.candidates.push(self.entry(&cluster)?.candidate(0.0, false, now));
        if !taken.is_empty() {
            decision.warnings.push(Warning::PodsLeftOut(taken.len()));
        }
        if is_dry_run {
            decision.laid = Some(demand);
            return Ok(Scheduled { decision, allocation: None });
        }
        let allocation = Arc::new(Allocation {
            state: AllocationState::Active,
            observed_replicas: demand.replicas(),
            laid: (demand != workload.demand).then_some(demand),
            ..self.new_allocation(&mut decision, cluster.clone())
        });
        self.supersede_expired(&workload);
        self.write(Arc::clone(&allocation));
        self.settle_again(&cluster, now);
        Ok(Scheduled { decision, allocation: Some(self.allocation(allocation.id)?) })
    }

    /// Each pod that is not terminating, with its live allocation.
    fn staying_pods(
        &self,
        cluster: &ClusterName,
        now: Timestamp,
    ) -> Result<Vec<(&PodGroup, Option<AllocationId>)>, Error> {
        let entry = self.entry(cluster)?;
        let capacity: &Capacity =
            schedule::fresh_capacity(entry, now).map_err(|_| entry.unobserved(now))?;
        let allocations = self.allocations_on(entry);
        let pods = ownership::attribute(capacity.observation(), &allocations).into_iter();
        let with_owner = |OwnedPod { group, owner, .. }| {
            let owner = owner.map(|owner| &allocations[owner]).filter(|a| a.state.is_live());
            (group, owner.map(|owner| owner.id))
        };
        Ok(pods.filter(|owned| !owned.pod.terminating).map(with_owner).collect())
    }
}

/// A component for each controller's pods of one size, given once for each pod. If that makes too
/// many, controllers whose pods are alike share one.
fn demand_of<'a>(
    pods: impl Iterator<Item = &'a PodGroup> + Clone,
    storage: Bytes,
) -> Result<Demand, berth_model::Invalid> {
    let gather = |is_by_controller: bool| {
        let mut places = HashMap::<(&str, &Resources, NodeRules, bool), usize>::new();
        let (mut components, mut names) = (Vec::<Component>::new(), BTreeSet::new());
        for group in pods.clone() {
            let controller = if is_by_controller { &*group.controller } else { "" };
            let rules = if group.is_daemon { group.rules.unpinned() } else { group.rules.clone() };
            let key = (controller, &group.requests, rules.clone(), group.is_daemon);
            let place = *places.entry(key).or_insert_with(|| {
                let name = ComponentName::unique(&group.controller, &mut names);
                let component = Component::new(name, 0, group.requests.clone());
                components.push(Component { rules, is_daemon: group.is_daemon, ..component });
                components.len() - 1
            });
            components[place].replicas += 1;
        }
        components.sort_by(|a, b| a.name.cmp(&b.name));
        if let Some(first) = components.first_mut() {
            first.storage = storage;
        }
        Demand::new(components)
    };
    gather(true).or_else(|_| gather(false))
}
