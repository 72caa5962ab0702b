//! Works out a cluster's free capacity from an observation and its allocations. It changes nothing.
//!
//! Pods are counted and the replicas that they replace are let go in the one pass, so room is
//! counted neither twice nor zero times.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::Allocation;
use berth_model::observation::Job;
use berth_model::{AllocationId, NodeName, Resources, Timestamp};

use super::hold_progress::HoldProgress;
use super::ownership::{self, OwnedPod, Ownership};
use super::status::{AllocationStatus, Review};
use crate::capacity::{Capacity, Held, Holding, Placeholders};
use crate::node_set::NodeSet;
use crate::schedule::{Applicant, Claims, Fate, Neighbours, Surroundings, has_claims};
use crate::work::Work;

pub(super) struct Outcome {
    pub(super) capacity: Capacity,
    /// Parallel to the allocations.
    pub(super) statuses: Vec<AllocationStatus>,
    pub(super) has_unassigned: bool,
    pub(super) ownership: Ownership,
}

/// The node set's observation was true at `as_of`, and `allocations` are in order of id.
pub(super) fn settle(
    node_set: &Arc<NodeSet>,
    allocations: &[Arc<Allocation>],
    as_of: Timestamp,
    grace: Duration,
) -> Outcome {
    let unrequested: Vec<_> = node_set.iter().map(|node| node.allocatable.clone()).collect();
    let work = Work::up_to(u64::MAX);
    let mut nodes = Nodes {
        node_set,
        allocations,
        free: unrequested.clone(),
        unrequested,
        placeholders: Placeholders::new(),
        expected: Vec::new(),
        changed: Vec::new(),
        neighbours: Neighbours::none(node_set, &work),
        claims: None,
    };
    let (mut pods, mut unbound) = (vec![Vec::new(); allocations.len()], Vec::new());
    let ownership::Attribution { pods: all, jobs } =
        ownership::attribute(&node_set.observation, allocations);
    let ownership = Ownership::of(allocations, &all, &jobs);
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

    let (mut reviews, mut holds) = (Vec::with_capacity(allocations.len()), BTreeMap::new());
    for (index, (allocation, pods)) in allocations.iter().zip(&pods).enumerate() {
        let jobs = ownership.jobs(allocation.id, &node_set.observation);
        let mut review = Review::new(allocation, pods, node_set, as_of, grace);
        if let Some(mut progress) = review.open_hold(&jobs) {
            progress.follow_nodes(node_set, &nodes.unrequested);
            nodes.hold(&progress);
            holds.insert(index, progress);
        }
        reviews.push(review);
    }
    nodes.look_around(&all, &holds, &work);
    nodes.assign_pending(unbound, &mut holds);
    let has_unassigned = !nodes.relocate(&mut holds);

    let mut capacity = Capacity::new(Arc::clone(node_set), nodes.unrequested.into());
    (capacity.placeholders, capacity.expected) = (nodes.placeholders.into(), nodes.expected.into());
    let conclude = |(index, review): (usize, Review<'_>)| {
        let progress = holds.remove(&index).filter(|progress| !review.ends(progress));
        if let Some(progress) = &progress {
            capacity.hold(allocations[index].id, progress.holding(node_set));
        }
        review.conclude(progress.map(|progress| progress.hold))
    };
    let statuses = reviews.into_iter().enumerate().map(conclude).collect();
    Outcome { capacity, statuses, has_unassigned, ownership }
}

/// Settles one allocation, and leaves the others' holds and the Pending pods where `capacity` has
/// them. So its own replicas stay where they are held, too.
pub(super) fn settle_one(
    capacity: &Capacity,
    allocation: &Allocation,
    (pods, jobs): (&[OwnedPod<'_>], &[&Job]),
    as_of: Timestamp,
    grace: Duration,
) -> (AllocationStatus, Option<Arc<Holding>>) {
    let node_set = &*capacity.node_set;
    let mut review = Review::new(allocation, pods, node_set, as_of, grace);
    let mut progress = review.open_hold(jobs);
    if let Some(progress) = &mut progress {
        progress.follow_nodes(node_set, &capacity.unrequested);
        for (group, pods) in OwnedPod::by_group(pods) {
            let waiting = pods.iter().filter(|it| it.pod.node.is_none() && !it.pod.terminating);
            for (owned, counted) in waiting.zip(capacity.expected_nodes(pods[0].place)) {
                let counted = Some(&node_set[counted].name);
                if let Some((component, node)) =
                    progress.replica_for_unbound(group, owned.pod, counted, node_set)
                {
                    progress.replace_provisionally(component, &node);
                }
            }
        }
    }
    let progress = progress.filter(|progress| !review.ends(progress));
    let holding = progress.as_ref().map(|progress| progress.holding(node_set));
    (review.conclude(progress.map(|progress| progress.hold)), holding)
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
    /// The nodes whose room has changed since every bound pod and hold was counted, in order.
    pub(super) changed: Vec<usize>,
    pub(super) neighbours: Neighbours<'a>,
    /// Unless no Pending pod and no hold has a claim.
    pub(super) claims: Option<Claims<'a>>,
}

impl<'a> Nodes<'a> {
    fn hold(&mut self, progress: &HoldProgress<'_>) {
        for Held { node, amount, .. } in progress.needed(self.node_set) {
            if let Some(node) = node {
                self.free[node] -= &amount;
            }
        }
    }

    /// Makes a `change` to what a hold has on some nodes, and follows it in their room.
    pub(super) fn change_hold<'p, const N: usize>(
        &mut self,
        progress: &mut HoldProgress<'p>,
        names: [&NodeName; N],
        change: impl FnOnce(&mut HoldProgress<'p>),
    ) {
        let before = names.map(|name| progress.needed_on(name));
        change(progress);
        for (name, before) in names.into_iter().zip(before) {
            if let Some(node) = self.node_set.find(name) {
                self.free[node] += &before.less(&progress.needed_on(name));
                self.changed.push(node);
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
    fn look_around(
        &mut self,
        pods: &[OwnedPod<'a>],
        holds: &BTreeMap<usize, HoldProgress<'a>>,
        work: &'a Work,
    ) {
        let pending = || pods.iter().filter(|it| it.pod.node.is_none()).map(|it| it.group);
        let held = || {
            holds.values().flat_map(|progress| {
                let scope = progress.allocation.workload.pods.as_ref();
                progress.components().iter().map(move |it| (it, it.identity(scope).namespace))
            })
        };
        let of_pods = pending().map(|it| (it.pod_rules(), Some(it.namespace.as_str())));
        let rules = of_pods.chain(held().map(|(it, home)| (it.pod_rules(), home)));
        let rules = rules.filter(|(rules, _)| !rules.is_empty());
        // `None` is every namespace.
        let seen: BTreeSet<_> = rules
            .map(|(rules, home)| home.filter(|_| rules.terms().all(|it| it.is_local())))
            .collect();
        let (index, is_whole) = (&self.node_set.index, !seen.is_empty());
        let mut groups =
            [&index.repelling[..], if is_whole { &index.with_ports } else { &[] }].concat();
        for namespace in seen {
            match namespace {
                Some(namespace) => groups.extend(index.groups_in(namespace)),
                None => groups.extend(0..self.node_set.observation.pod_groups.len()),
            }
        }
        groups.sort_unstable();
        groups.dedup();
        let owner = |place: usize| {
            let first = pods.get(pods.partition_point(|owned| owned.place < place))?;
            self.holder_of(
                Some(first).filter(|it| it.owner.is_some_and(|it| holds.contains_key(&it)))?,
            )
        };
        self.neighbours = Neighbours::of_pods(self.node_set, work, is_whole, &groups, owner);
        let mut traits = pending().filter_map(|it| it.traits.as_ref());
        if traits.any(|it| !it.claims.is_empty() || !it.device_claims.is_empty())
            || held().any(|it| has_claims(it.0))
        {
            self.claims = Some(Claims::of_pods(self.node_set, |_| Fate::Stays));
        }
    }
}
