//! One hold while its pods arrive: which replicas they replace, and where the rest are held.

use berth_model::NodeName;
use berth_model::allocation::{Hold, NodeAssignments};
use berth_model::demand::{Component, Demand};
use berth_model::observation::{Pod, PodGroup};

use crate::capacity::{self, Held, Reusable};
use crate::node_set::NodeSet;

/// A pod that has a node.
pub(super) type Bound<'a> = (&'a PodGroup, Pod, &'a NodeName);

/// The vectors run parallel to the components.
pub(super) struct HoldProgress<'a> {
    demand: &'a Demand,
    /// Its stored form, which says where every replica is held, replaced or not.
    pub(super) hold: Hold,
    /// The nodes of the replicas that no pod has replaced.
    pub(super) waiting: Vec<NodeAssignments>,
    reusable: Reusable,
    /// Whether a replica's pod may not last: it has no node yet, or is from before the allocation.
    has_provisional_pod: bool,
}

/// Takes one replica off `node`, if one is there.
fn unassign(assignments: &mut NodeAssignments, node: &NodeName) -> bool {
    match assignments.get_mut(node) {
        None => return false,
        Some(1) => drop(assignments.remove(node)),
        Some(count) => *count -= 1,
    }
    true
}

fn shift(assignments: &mut NodeAssignments, from: &NodeName, to: Option<&NodeName>) {
    if let (true, Some(to)) = (unassign(assignments, from), to) {
        *assignments.entry(to.clone()).or_default() += 1;
    }
}

impl<'a> HoldProgress<'a> {
    pub(super) fn new(demand: &'a Demand, hold: &Hold) -> Self {
        let (hold, waiting) = (hold.clone(), hold.assignments.clone());
        Self { demand, hold, waiting, reusable: Reusable::new(), has_provisional_pod: false }
    }

    pub(super) fn components(&self) -> &'a [Component] {
        self.demand.components()
    }

    /// Whether every replica has a pod that can be relied on, so that the hold may be forgotten.
    pub(super) fn is_met(&self) -> bool {
        !self.has_provisional_pod && self.waiting.iter().all(NodeAssignments::is_empty)
    }

    /// The room that the waiting replicas need.
    pub(super) fn needed(&self, node_set: &NodeSet) -> Vec<Held> {
        capacity::needed(node_set, self.components(), &self.waiting, self.reusable.clone())
    }

    /// Lets each pod replace a waiting replica.
    pub(super) fn replace_with_bound(&mut self, mut pods: Vec<Bound<'_>>) {
        // The surest go first, so that a stray pod does not take the place of a true replica.
        pods.sort_by_cached_key(|(group, pod, _)| {
            (self.hold.is_prior(*pod), !self.demand.recognises(group), *pod)
        });
        let mut unclaimed: Vec<u32> =
            self.waiting.iter().map(|nodes| nodes.values().sum()).collect();
        let (mut elsewhere, mut outgoing) = (Vec::new(), Vec::new());
        for bound @ (group, pod, node) in pods {
            let matches = self.hold.matches(self.demand, group, pod);
            let open = matches.iter().filter(|index| !pod.terminating && unclaimed[**index] > 0);
            match open.min_by_key(|index| !self.waiting[**index].contains_key(node)) {
                Some(&index) => {
                    unclaimed[index] -= 1;
                    self.has_provisional_pod |=
                        self.hold.is_prior(pod) && self.hold.rollout.is_none();
                    if !unassign(&mut self.waiting[index], node) {
                        elsewhere.push((index, node));
                    }
                }
                None if matches.is_empty() || self.hold.is_prior(pod) => outgoing.push(bound),
                None => {}
            }
        }
        self.inherit_from(outgoing);
        // Recording where such a pod landed makes the next observation match it the same way.
        for (index, node) in elsewhere {
            if let Some(from) = self.node_to_vacate(index) {
                unassign(&mut self.waiting[index], &from);
                shift(&mut self.hold.assignments[index], &from, Some(node));
            }
        }
    }

    /// The node of a waiting replica: if possible, of one that inherits no old pod's room.
    fn node_to_vacate(&self, component: usize) -> Option<NodeName> {
        self.waiting[component].keys().min_by_key(|node| self.reusable.contains_key(node)).cloned()
    }

    /// In a rollout the old pods make way, but for the surge. A controller keeps the oldest longest.
    fn inherit_from(&mut self, mut outgoing: Vec<Bound<'_>>) {
        let Some(rollout) = &self.hold.rollout else { return };
        let mut lingering = rollout.lingering.clone();
        outgoing.sort_by_key(|(_, pod, _)| (pod.terminating, pod.create_time, pod.node));
        for (group, _, node) in outgoing {
            match lingering.iter().position(|size| *size == group.requests) {
                Some(place) => drop(lingering.swap_remove(place)),
                None => *self.reusable.entry(node.clone()).or_default() += &group.requests,
            }
        }
    }

    /// Lets a pod with no node replace a waiting replica, and returns the node that it was held on.
    pub(super) fn replace_with_unbound(&mut self, group: &PodGroup, pod: Pod) -> Option<NodeName> {
        let first_waiting = |index: usize| Some((index, self.node_to_vacate(index)?));
        let matches = self.hold.matches(self.demand, group, pod);
        let (index, node) = matches.into_iter().find_map(first_waiting)?;
        unassign(&mut self.waiting[index], &node);
        self.has_provisional_pod = true;
        Some(node)
    }

    /// Moves a waiting replica or, with nowhere `to` go, drops it.
    pub(super) fn relocate(&mut self, component: usize, from: &NodeName, to: Option<&NodeName>) {
        shift(&mut self.waiting[component], from, to);
        shift(&mut self.hold.assignments[component], from, to);
    }
}
