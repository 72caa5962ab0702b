//! Works out a cluster's free capacity from an observation and its allocations. It changes nothing.
//!
//! Pods are counted and the replicas that they replace are let go in the one pass, so room is
//! counted neither twice nor zero times.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::Allocation;
use berth_model::{AllocationId, Resources, Timestamp};

use super::hold_progress::HoldProgress;
use super::ownership::{self, OwnedPod};
use super::status::{AllocationStatus, Review};
use crate::capacity::{Capacity, Held, Placeholders};
use crate::node_set::NodeSet;
use crate::schedule::{Applicant, Claims, Fate, Neighbours, Surroundings, has_claims};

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
    let unrequested: Vec<_> = node_set.iter().map(|node| node.allocatable.clone()).collect();
    let mut nodes = Nodes {
        node_set,
        allocations,
        free: unrequested.clone(),
        unrequested,
        placeholders: Placeholders::new(),
        expected: Vec::new(),
        neighbours: Neighbours::none(node_set),
        claims: None,
    };
    let (mut pods, mut unbound) = (vec![Vec::new(); allocations.len()], Vec::new());
    let all = ownership::attribute(&node_set.observation, allocations);
    for owned in &all {
        if let Some(owner) = owned.owner {
            pods[owner].push(*owned);
        }
        match owned.pod.node {
            Some(node) => nodes.add_pod(owned, node),
            None if owned.pod.terminating => {}
            None => unbound.push(*owned),
        }
    }

    let mut jobs = ownership::attribute_jobs(&node_set.observation, allocations);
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
    nodes.look_around(&all, &holds);
    nodes.assign_pending(unbound, &mut holds);
    let has_unassigned = !nodes.relocate(&mut holds);

    let mut capacity = Capacity::new(Arc::clone(node_set), nodes.unrequested);
    (capacity.placeholders, capacity.expected) = (nodes.placeholders, nodes.expected);
    let conclude = |(index, review): (usize, Review<'_>)| {
        let progress = holds.remove(&index).filter(|progress| !review.ends(progress));
        if let Some(progress) = &progress {
            capacity.hold(allocations[index].id, progress.holding(node_set));
        }
        review.conclude(progress.map(|progress| progress.hold))
    };
    let statuses = reviews.into_iter().enumerate().map(conclude).collect();
    Settlement { capacity, statuses, has_unassigned }
}

/// The nodes' room while it is being worked out.
pub(super) struct Nodes<'a> {
    pub(super) node_set: &'a NodeSet,
    allocations: &'a [Arc<Allocation>],
    /// Allocatable, less pods.
    pub(super) unrequested: Vec<Resources>,
    /// Allocatable, less pods and waiting replicas.
    pub(super) free: Vec<Resources>,
    placeholders: Placeholders,
    /// See [`Capacity::expected`].
    pub(super) expected: Vec<(usize, usize)>,
    pub(super) neighbours: Neighbours<'a>,
    /// Unless no Pending pod and no hold has a claim.
    pub(super) claims: Option<Claims<'a>>,
}

impl<'a> Nodes<'a> {
    pub(super) fn hold(&mut self, progress: &HoldProgress<'_>) {
        for Held { node, amount, .. } in progress.needed(self.node_set) {
            if let Some(node) = node {
                self.free[node] -= &amount;
            }
        }
    }

    pub(super) fn release(&mut self, progress: &HoldProgress<'_>) {
        for Held { node, amount, .. } in progress.needed(self.node_set) {
            if let Some(node) = node {
                self.free[node] += &amount;
            }
        }
    }

    pub(super) fn around<'s>(
        &'s self,
        free: &'s [Resources],
        applicant: Applicant<'s>,
    ) -> Surroundings<'s> {
        Surroundings {
            free,
            placeholders: &self.placeholders,
            neighbours: &self.neighbours,
            applicant,
        }
    }

    /// Takes a pod's room, unless it is a placeholder's.
    pub(super) fn add_pod(&mut self, owned: &OwnedPod<'_>, node: usize) {
        let requests = &owned.group.requests;
        match owned.group.traits.as_ref().and_then(|it| it.low_priority) {
            Some(priority) if self.is_stranger(owned) => {
                self.placeholders.entry(node).or_default().push((priority, requests.clone()));
            }
            _ => {
                self.unrequested[node] -= requests;
                self.free[node] -= requests;
            }
        }
    }

    pub(super) fn is_stranger(&self, owned: &OwnedPod<'_>) -> bool {
        owned.owner.is_none_or(|owner| !self.allocations[owner].state.is_live())
    }

    /// The allocation whose replica a pod is.
    pub(super) fn holder_of(&self, owned: &OwnedPod<'_>) -> Option<AllocationId> {
        let allocation = &self.allocations[owned.owner?];
        (!allocation.likeness(owned.group).components.is_empty()).then_some(allocation.id)
    }

    /// Gathers as much of the pods' rules and claims as the Pending pods and the holds need.
    fn look_around(&mut self, pods: &[OwnedPod<'a>], holds: &BTreeMap<usize, HoldProgress<'a>>) {
        let pending = || {
            pods.iter().filter(|it| it.pod.node.is_none()).filter_map(|it| it.group.traits.as_ref())
        };
        let held = || holds.values().flat_map(HoldProgress::components);
        let is_whole =
            pending().any(|it| !it.rules.is_empty()) || held().any(|it| !it.pod_rules().is_empty());
        let owner = |place: usize| {
            let first = pods.get(pods.partition_point(|owned| owned.place < place))?;
            self.holder_of(
                Some(first).filter(|it| it.owner.is_some_and(|it| holds.contains_key(&it)))?,
            )
        };
        self.neighbours = Neighbours::of_pods(self.node_set, is_whole, owner);
        if pending().any(|it| !it.claims.is_empty() || !it.device_claims.is_empty())
            || held().any(has_claims)
        {
            self.claims = Some(Claims::of_pods(self.node_set, |_| Fate::Stays));
        }
    }
}
