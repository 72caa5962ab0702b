//! The allocations in memory, and the indexes over them.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::hash::Hash;
use std::sync::Arc;

use berth_model::allocation::{Allocation, AllocationState, Workload};
use berth_model::{
    AllocationId, ApplicationName, ClusterName, Namespace, RequestId, SpreadGroup, TenantName,
    Timestamp,
};
use imbl::{HashMap, OrdSet};

use crate::cluster_entry::Allocations;

type Scoped<T> = (Option<TenantName>, T);

fn scoped<T: Clone>(workload: &Workload, name: Option<&T>) -> Option<Scoped<T>> {
    Some((workload.tenant.clone(), name?.clone()))
}

/// A namespace, a cluster and an allocation. `None` sorts first, and so marks where a range begins.
type Occupant = (Namespace, Option<ClusterName>, Option<AllocationId>);

fn occupant(allocation: &Allocation) -> Option<Occupant> {
    let scope = allocation.workload.pods.as_ref()?;
    Some((scope.namespace.clone(), Some(allocation.cluster.clone()), Some(allocation.id)))
}

/// A cluster, a priority and an allocation: the order in which they give way.
type Yielding = (ClusterName, i32, Option<Reverse<AllocationId>>);

fn yielding(
    allocation @ Allocation { id, cluster, workload, .. }: &Allocation,
) -> Option<Yielding> {
    (allocation.is_preemptible() || allocation.is_making_way())
        .then(|| (cluster.clone(), workload.priority, Some(Reverse(*id))))
}

fn idle_list(ended: AllocationState) -> usize {
    match ended {
        AllocationState::Expired => 0,
        AllocationState::Failed => 1,
        _ => 2,
    }
}

/// Keeps each list sorted.
fn add_id<K: Clone + Eq + Hash>(
    index: &mut HashMap<K, Vec<AllocationId>>,
    key: K,
    id: AllocationId,
) {
    let ids = index.entry(key).or_insert_with(|| Vec::with_capacity(1));
    ids.insert(ids.partition_point(|other| *other < id), id);
}

fn remove_id<K: Clone + Eq + Hash>(
    index: &mut HashMap<K, Vec<AllocationId>>,
    key: &K,
    id: AllocationId,
) {
    if let Some(ids) = index.get_mut(key) {
        ids.retain(|other| *other != id);
        if ids.is_empty() {
            index.remove(key);
        }
    }
}

/// The indexes depend only on which allocations are here, so removing one undoes inserting it.
/// A clone shares them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct AllocationIndex {
    all: Allocations,
    /// A request id that was forgotten and used again belongs to its latest use.
    by_request: HashMap<Scoped<RequestId>, Vec<AllocationId>>,
    /// Each application's live allocations, those that are making way, and expired ones that may
    /// still come back, by id.
    by_name: HashMap<Scoped<ApplicationName>, Vec<AllocationId>>,
    /// Where each group's live allocations are.
    spread: HashMap<Scoped<SpreadGroup>, BTreeSet<ClusterName>>,
    /// The allocations that name a namespace.
    by_namespace: OrdSet<Occupant>,
    /// Those that may be preempted, or have been and still have pods.
    preemptible: OrdSet<Yielding>,
    /// The same, by priority alone.
    by_priority: OrdSet<(i32, AllocationId)>,
    /// Those of them that have been.
    making_way: OrdSet<(ClusterName, Option<AllocationId>)>,
    /// For each state that an allocation can end in.
    idle: [OrdSet<(Timestamp, AllocationId)>; 3],
}

impl AllocationIndex {
    pub(super) fn get(&self, id: AllocationId) -> Option<&Arc<Allocation>> {
        self.all.get(&id)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Allocation>> {
        self.all.values()
    }

    pub(super) fn made_by(
        &self,
        tenant: Option<&TenantName>,
        request: &RequestId,
    ) -> Option<&Arc<Allocation>> {
        self.get(*self.by_request.get(&(tenant.cloned(), request.clone()))?.last()?)
    }

    pub(super) fn live(&self, id: Option<AllocationId>) -> Option<&Arc<Allocation>> {
        self.get(id?).filter(|allocation| allocation.state.is_live())
    }

    /// The allocations that have, or may take back, the workload's name.
    pub(super) fn with_same_name(
        &self,
        workload: &Workload,
    ) -> impl Iterator<Item = &Arc<Allocation>> {
        let name = scoped(workload, workload.application.as_ref());
        let ids = name.and_then(|name| self.by_name.get(&name));
        ids.into_iter().flatten().filter_map(|id| self.get(*id))
    }

    pub(super) fn spread_of(&self, workload: &Workload) -> Option<&BTreeSet<ClusterName>> {
        self.spread.get(&scoped(workload, workload.spread_group.as_ref())?)
    }

    /// The live allocations that name this namespace, on any cluster.
    pub(super) fn in_namespace(
        &self,
        namespace: &Namespace,
    ) -> impl Iterator<Item = &Arc<Allocation>> {
        let entries = self.by_namespace.range((namespace.clone(), None, None)..);
        entries.take_while(move |it| it.0 == *namespace).filter_map(|it| self.live(it.2))
    }

    /// The allocations on one cluster that name this namespace, ended ones too, in order.
    pub(super) fn naming(
        &self,
        namespace: &Namespace,
        cluster: &ClusterName,
    ) -> impl Iterator<Item = AllocationId> {
        let entries = self.by_namespace.range((namespace.clone(), Some(cluster.clone()), None)..);
        entries
            .take_while(move |it| it.0 == *namespace && it.1.as_ref() == Some(cluster))
            .filter_map(|it| it.2)
    }

    /// The lowest priority and the newest first, with those that are making way already.
    pub(super) fn preemptible_on(
        &self,
        cluster: &ClusterName,
    ) -> impl Iterator<Item = &Arc<Allocation>> + use<'_> {
        let (all, cluster) =
            (self.preemptible.range((cluster.clone(), i32::MIN, None)..), cluster.clone());
        all.take_while(move |it| it.0 == cluster).filter_map(|it| self.get(it.2?.0))
    }

    pub(super) fn making_way_on(
        &self,
        cluster: &ClusterName,
    ) -> impl Iterator<Item = &Arc<Allocation>> + use<'_> {
        let (all, cluster) = (self.making_way.range((cluster.clone(), None)..), cluster.clone());
        all.take_while(move |it| it.0 == cluster).filter_map(|it| self.get(it.1?))
    }

    pub(super) fn has_victim_below(&self, priority: i32) -> bool {
        self.by_priority.get_min().is_some_and(|(lowest, _)| *lowest < priority)
    }

    /// No other version of it may be here.
    pub(super) fn insert(&mut self, allocation: Arc<Allocation>) {
        let Allocation { id, state, ref workload, .. } = *allocation;
        if let Some(request) = &allocation.request {
            add_id(&mut self.by_request, (workload.tenant.clone(), request.id.clone()), id);
        }
        let may_return = state == AllocationState::Expired && !allocation.is_superseded;
        if let Some(name) = scoped(workload, workload.application.as_ref())
            && (state.is_live() || may_return || allocation.is_making_way())
        {
            add_id(&mut self.by_name, name, id);
        }
        if let Some(group) =
            scoped(workload, workload.spread_group.as_ref()).filter(|_| state.is_live())
        {
            self.spread.entry(group).or_default().insert(allocation.cluster.clone());
        }
        self.by_namespace.extend(occupant(&allocation));
        if let Some(entry) = yielding(&allocation) {
            self.by_priority.insert((entry.1, id));
            self.making_way.extend(allocation.is_preempted.then(|| (entry.0.clone(), Some(id))));
            self.preemptible.insert(entry);
        }
        self.idle[idle_list(state)].extend(allocation.idle_since().map(|time| (time, id)));
        self.all.insert(id, allocation);
    }

    /// An allocation that has been idle since before `cutoff`, if there is one.
    pub(super) fn first_idle(&self, cutoff: Timestamp) -> Option<Arc<Allocation>> {
        let &(_, id) =
            self.idle.iter().filter_map(OrdSet::get_min).find(|(since, _)| *since < cutoff)?;
        self.get(id).cloned()
    }

    /// The idle allocations of each state, but for the newest `kept`.
    pub(super) fn idle_beyond(&self, kept: usize) -> impl Iterator<Item = &Arc<Allocation>> {
        let oldest =
            self.idle.iter().flat_map(move |all| all.iter().take(all.len().saturating_sub(kept)));
        oldest.filter_map(|(_, id)| self.get(*id))
    }

    pub(super) fn remove(&mut self, id: AllocationId) -> Option<Arc<Allocation>> {
        let allocation = self.all.remove(&id)?;
        let workload = &allocation.workload;
        if let Some(request) = &allocation.request {
            remove_id(&mut self.by_request, &(workload.tenant.clone(), request.id.clone()), id);
        }
        if let Some(name) = scoped(workload, workload.application.as_ref()) {
            remove_id(&mut self.by_name, &name, id);
        }
        if allocation.state.is_live()
            && let Some(group) = scoped(workload, workload.spread_group.as_ref())
            && let Some(clusters) = self.spread.get_mut(&group)
        {
            clusters.remove(&allocation.cluster);
            if clusters.is_empty() {
                self.spread.remove(&group);
            }
        }
        if let Some(entry) = occupant(&allocation) {
            self.by_namespace.remove(&entry);
        }
        if let Some(entry) = yielding(&allocation) {
            self.by_priority.remove(&(entry.1, id));
            self.preemptible.remove(&entry);
            self.making_way.remove(&(entry.0, Some(id)));
        }
        if let Some(since) = allocation.idle_since() {
            self.idle[idle_list(allocation.state)].remove(&(since, id));
        }
        Some(allocation)
    }
}
