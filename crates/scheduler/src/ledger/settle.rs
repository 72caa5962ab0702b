//! Works out a cluster's free capacity from an observation and its allocations. It changes nothing.
//!
//! Pods are counted and the replicas that they replace are let go in the one pass, so room is
//! counted neither twice nor zero times.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::Allocation;
use berth_model::demand::Component;
use berth_model::observation::{Pod, PodGroup};
use berth_model::{NodeName, Resources, Timestamp};

use super::hold_progress::HoldProgress;
use super::ownership::{self, OwnedPod};
use super::status::{AllocationStatus, Review};
use crate::capacity::{Capacity, Held};
use crate::node_set::NodeSet;
use crate::schedule::Layout;

pub(super) struct Settlement {
    pub(super) capacity: Capacity,
    /// Parallel to the allocations.
    pub(super) statuses: Vec<AllocationStatus>,
    pub(super) has_unassigned: bool,
}

/// The node set's observation was true at `as_of`, and `allocations` are in order of id.
pub(super) fn settle(
    node_set: &Arc<NodeSet>,
    allocations: &[Arc<Allocation>],
    as_of: Timestamp,
    grace: Duration,
) -> Settlement {
    let mut unrequested: Vec<_> = node_set.iter().map(|node| node.allocatable.clone()).collect();
    let (mut pods, mut unbound) = (vec![Vec::new(); allocations.len()], Vec::new());
    for owned in ownership::attribute(&node_set.observation, allocations) {
        if let Some(owner) = owned.owner {
            pods[owner].push(owned);
        }
        match owned.pod.node {
            Some(node) => unrequested[node] -= &owned.group.requests,
            None if owned.pod.terminating => {}
            None => unbound.push(owned),
        }
    }

    let mut jobs = ownership::attribute_jobs(&node_set.observation, allocations);
    let mut nodes = Nodes { node_set, free: unrequested.clone(), unrequested };
    let (mut reviews, mut holds) = (Vec::with_capacity(allocations.len()), BTreeMap::new());
    for (index, (allocation, pods)) in allocations.iter().zip(&pods).enumerate() {
        let jobs = jobs.remove(&index).unwrap_or_default();
        let mut review = Review::new(allocation, pods, node_set, as_of, grace);
        if let Some(mut progress) = review.open_hold(&jobs) {
            progress.follow_nodes(node_set, &nodes.unrequested);
            nodes.hold(&progress);
            holds.insert(index, progress);
        }
        reviews.push(review);
    }
    nodes.assign_pending(unbound, &mut holds);
    // A node that has just arrived is for what was held in its place, before any other.
    if !node_set.templates.is_empty() {
        for progress in holds.values_mut() {
            nodes.reassign(progress, |name| node_set.find(name).is_none());
        }
    }
    // The newest hold is moved first.
    let assigned = holds.values_mut().rev().map(|progress| nodes.reassign(progress, |_| true));
    let has_unassigned = assigned.filter(|is_assigned| !is_assigned).count() > 0;

    let mut capacity = Capacity::new(Arc::clone(node_set), nodes.unrequested);
    let conclude = |(index, review): (usize, Review<'_>)| {
        let progress = holds.remove(&index).filter(|progress| !review.ends(progress));
        if let Some(progress) = &progress {
            capacity.hold(allocations[index].id, progress.needed(node_set));
        }
        review.conclude(progress.map(|progress| progress.hold))
    };
    let statuses = reviews.into_iter().enumerate().map(conclude).collect();
    Settlement { capacity, statuses, has_unassigned }
}

/// The nodes' room while it is being worked out.
struct Nodes<'a> {
    node_set: &'a NodeSet,
    /// Allocatable, less pods.
    unrequested: Vec<Resources>,
    /// Allocatable, less pods and waiting replicas.
    free: Vec<Resources>,
}

impl Nodes<'_> {
    fn hold(&mut self, progress: &HoldProgress<'_>) {
        for Held { node, amount, .. } in progress.needed(self.node_set) {
            if let Some(node) = node {
                self.free[node] -= &amount;
            }
        }
    }

    fn release(&mut self, progress: &HoldProgress<'_>) {
        for Held { node, amount, .. } in progress.needed(self.node_set) {
            if let Some(node) = node {
                self.free[node] += &amount;
            }
        }
    }

    fn best_node(&self, free: &[Resources], group: &PodGroup) -> Option<usize> {
        Layout::new(self.node_set, free, &[]).best_node(&group.requests, &group.rules)
    }

    /// Gives each pod that waits for the scheduler the room that it will take, oldest first. One
    /// that no node could take takes nothing, and so replaces nothing.
    fn assign_pending(
        &mut self,
        mut pods: Vec<OwnedPod<'_>>,
        holds: &mut BTreeMap<usize, HoldProgress<'_>>,
    ) {
        pods.sort_by_key(|owned| owned.pod.create_time);
        let mut unschedulable = HashSet::new();
        for OwnedPod { group, pod, owner } in pods {
            if unschedulable.contains(&std::ptr::from_ref(group)) {
                continue;
            }
            // The scheduler knows nothing of holds, so it takes their room if there is no other.
            let Some(last_resort) = self.best_node(&self.unrequested, group) else {
                unschedulable.insert(std::ptr::from_ref(group));
                continue;
            };

            let progress = owner.and_then(|owner| holds.get_mut(&owner));
            let own = progress.and_then(|progress| self.replace_with_unbound(progress, group, pod));
            let fits = |node: &usize| {
                group.rules.obstacle(&self.node_set[*node]).is_none()
                    && self.free[*node].covers(&group.requests)
            };
            let node = own.filter(fits).or_else(|| self.best_node(&self.free, group));
            let node = node.unwrap_or(last_resort);
            self.unrequested[node] -= &group.requests;
            self.free[node] -= &group.requests;
        }
    }

    /// Frees the replica that a pod of `group` replaces, and returns the node that it was held on.
    fn replace_with_unbound(
        &mut self,
        progress: &mut HoldProgress<'_>,
        group: &PodGroup,
        pod: Pod,
    ) -> Option<usize> {
        self.release(progress);
        let name = progress.replace_with_unbound(group, pod, self.node_set);
        self.hold(progress);
        self.node_set.find(&name?)
    }

    /// Moves each waiting replica whose node has gone, closed or been filled by pods, or is still
    /// to come while an existing one has room. Otherwise the node that it will really take would
    /// look free. Returns whether all on the nodes that it `visits` have an existing node.
    fn reassign(
        &mut self,
        progress: &mut HoldProgress<'_>,
        visits: impl Fn(&NodeName) -> bool,
    ) -> bool {
        let mut are_all_assigned = true;
        let components = progress.components().iter().enumerate();
        for (index, component) in components.filter(|(_, component)| !component.is_daemon) {
            let is_unassigned = |name: &&NodeName| {
                self.node_set.observation.node_index(name).is_none()
                    || self.is_lost(name, component)
            };
            let unassigned =
                progress.waiting[index].keys().filter(|n| visits(n)).filter(is_unassigned);
            for from in unassigned.cloned().collect::<Vec<_>>() {
                while progress.waiting[index].contains_key(&from) {
                    let is_lost = self.is_lost(&from, component);
                    if !is_lost && self.node_set.observation.node_index(&from).is_some() {
                        break;
                    }
                    let to = self.next_node(progress, index, &from);
                    are_all_assigned &= to.is_some_and(|to| self.node_set.exists(to));
                    let Some(to) = to.filter(|to| is_lost || self.node_set.exists(*to)) else {
                        break;
                    };
                    self.release(progress);
                    progress.relocate(index, &from, Some(&self.node_set[to].name));
                    self.hold(progress);
                }
            }
        }
        are_all_assigned
    }

    /// Where a replica that leaves `from` would go.
    fn next_node(
        &self,
        progress: &HoldProgress<'_>,
        component: usize,
        from: &NodeName,
    ) -> Option<usize> {
        let components = progress.components();
        let mut layout = Layout::new(self.node_set, &self.free, components);
        if components.iter().any(|component| !component.peers.is_empty()) {
            for (index, assignments) in progress.hold.assignments.iter().enumerate() {
                for (name, count) in assignments {
                    let leaving = u32::from(index == component && name == from);
                    if let Some(node) = self.node_set.find(name) {
                        layout.note(index, node, count - leaving);
                    }
                }
            }
        }
        layout.next_node(component)
    }

    fn is_closed(&self, name: &NodeName, component: &Component) -> bool {
        self.node_set
            .find(name)
            .is_none_or(|n| component.rules.obstacle(&self.node_set[n]).is_some())
    }

    fn is_lost(&self, name: &NodeName, component: &Component) -> bool {
        let is_overrun = |node: usize| {
            component.requests.amounts().any(|(resource, _)| self.free[node].get(resource) < 0)
        };
        self.is_closed(name, component) || self.node_set.find(name).is_some_and(is_overrun)
    }
}
