//! The allocations in memory, and the indexes over them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::{
    Allocation, AllocationId, AllocationState, ApplicationName, ClusterName, RequestId,
    SpreadGroup, TenantName, Timestamp, Workload,
};

type Scoped<T> = (Option<TenantName>, T);

fn scoped<T: Clone>(workload: &Workload, name: Option<&T>) -> Option<Scoped<T>> {
    Some((workload.tenant.clone(), name?.clone()))
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Book {
    all: HashMap<AllocationId, Arc<Allocation>>,
    by_request: HashMap<RequestId, AllocationId>,
    /// The live allocation of each application, or else an expired one that may still come back.
    by_name: HashMap<Scoped<ApplicationName>, AllocationId>,
    /// Where each group's live allocations are.
    spread: HashMap<Scoped<SpreadGroup>, BTreeSet<ClusterName>>,
    idle: BTreeSet<(Timestamp, AllocationId)>,
}

impl Book {
    pub(super) fn get(&self, id: AllocationId) -> Option<&Arc<Allocation>> {
        self.all.get(&id)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Allocation>> {
        self.all.values()
    }

    pub(super) fn made_by(&self, request: &RequestId) -> Option<&Arc<Allocation>> {
        self.get(*self.by_request.get(request)?)
    }

    /// The allocation that has, or may take back, the workload's name.
    pub(super) fn namesake(&self, workload: &Workload) -> Option<&Arc<Allocation>> {
        self.get(*self.by_name.get(&scoped(workload, workload.application.as_ref())?)?)
    }

    pub(super) fn spread_of(&self, workload: &Workload) -> Option<&BTreeSet<ClusterName>> {
        self.spread.get(&scoped(workload, workload.spread_group.as_ref())?)
    }

    /// Returns the version that it replaces.
    pub(super) fn insert(&mut self, allocation: Arc<Allocation>) -> Option<Arc<Allocation>> {
        let old = self.remove(allocation.id);
        let Allocation { id, state, ref workload, .. } = *allocation;
        if let Some(request) = &allocation.request {
            // An id that was forgotten and used again belongs to its later use.
            let latest = self.by_request.entry(request.id.clone()).or_insert(id);
            *latest = id.max(*latest);
        }
        if let Some(name) = scoped(workload, workload.application.as_ref()) {
            if state.is_live() {
                self.by_name.insert(name, id);
            } else if state == AllocationState::Expired && !allocation.is_superseded {
                self.by_name.entry(name).or_insert(id);
            }
        }
        if let Some(group) =
            scoped(workload, workload.spread_group.as_ref()).filter(|_| state.is_live())
        {
            self.spread.entry(group).or_default().insert(allocation.cluster.clone());
        }
        self.idle.extend(allocation.idle_since().map(|time| (time, id)));
        self.all.insert(id, allocation);
        old
    }

    /// Removes an allocation that has been idle since before `cutoff`, if there is one.
    pub(super) fn pop_idle(&mut self, cutoff: Timestamp) -> Option<Arc<Allocation>> {
        let &(_, id) = self.idle.first().filter(|(since, _)| *since < cutoff)?;
        self.remove(id)
    }

    fn remove(&mut self, id: AllocationId) -> Option<Arc<Allocation>> {
        let allocation = self.all.remove(&id)?;
        let workload = &allocation.workload;
        if let Some(request) = &allocation.request
            && self.by_request.get(&request.id) == Some(&id)
        {
            self.by_request.remove(&request.id);
        }
        if let Some(name) = scoped(workload, workload.application.as_ref())
            && self.by_name.get(&name) == Some(&id)
        {
            self.by_name.remove(&name);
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
        if let Some(since) = allocation.idle_since() {
            self.idle.remove(&(since, id));
        }
        Some(allocation)
    }
}
