//! One hold while its pods arrive: which replicas they replace, and where the rest are held.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use berth_model::allocation::{Allocation, Hold, NodeAssignments};
use berth_model::demand::{Component, Likeness};
use berth_model::observation::{Pod, PodGroup};
use berth_model::{NodeName, Resources};

use crate::capacity::{self, Held, Holding, Reusable};
use crate::node_set::NodeSet;

/// A pod that has a node.
pub(super) type Bound<'a> = (&'a PodGroup, Pod, &'a NodeName);

/// The vectors run parallel to the components.
pub(super) struct HoldProgress<'a> {
    pub(super) allocation: &'a Allocation,
    /// Its stored form, which says where every replica is held, replaced or not.
    pub(super) hold: Hold,
    /// The nodes of the replicas that no pod has replaced.
    pub(super) waiting: Vec<NodeAssignments>,
    reusable: Reusable,
    /// By component: a node up to which every waiting replica has an old pod's room to reuse.
    reusing_until: BTreeMap<usize, NodeName>,
    /// Whether a replica's pod may not last: it has no node yet, or is from before the allocation.
    has_provisional_pod: bool,
}

pub(super) fn assign(assignments: &mut NodeAssignments, node: &NodeName) {
    *assignments.entry(node.clone()).or_default() += 1;
}

/// Takes one replica off `node`, if one is there.
pub(super) fn unassign(assignments: &mut NodeAssignments, node: &NodeName) -> bool {
    match assignments.get_mut(node) {
        None => return false,
        Some(1) => drop(assignments.remove(node)),
        Some(count) => *count -= 1,
    }
    true
}

fn shift(assignments: &mut NodeAssignments, from: &NodeName, to: Option<&NodeName>) {
    if let (true, Some(to)) = (unassign(assignments, from), to) {
        assign(assignments, to);
    }
}

impl<'a> HoldProgress<'a> {
    pub(super) fn new(allocation: &'a Allocation, hold: Hold) -> Self {
        let (waiting, reusable) = (hold.assignments.clone(), Reusable::new());
        Self {
            allocation,
            hold,
            waiting,
            reusable,
            reusing_until: BTreeMap::new(),
            has_provisional_pod: false,
        }
    }

    pub(super) fn components(&self) -> &'a [Component] {
        self.allocation.demand().components()
    }

    fn matches(&self, likeness: &Likeness, group: &PodGroup, pod: Pod) -> Vec<usize> {
        self.hold.matches(self.allocation.demand(), likeness, group, pod)
    }

    /// Whether every replica has a pod that can be relied on, so that the hold may be forgotten.
    pub(super) fn is_met(&self) -> bool {
        !self.has_provisional_pod && self.waiting.iter().all(NodeAssignments::is_empty)
    }

    /// The room that the waiting replicas need.
    pub(super) fn needed(&self, node_set: &NodeSet) -> Vec<Held> {
        capacity::needed(node_set, self.components(), &self.waiting, self.reusable.clone())
    }

    /// The part of [`Self::needed`] that is on one node.
    pub(super) fn needed_on(&self, node: &NodeName) -> Resources {
        let mut total = Resources::default();
        for (component, waiting) in self.components().iter().zip(&self.waiting) {
            waiting
                .get(node)
                .into_iter()
                .for_each(|count| total += &component.requests.times(*count));
        }
        self.reusable.get(node).map(|reused| total.less(reused).at_least_zero()).unwrap_or(total)
    }

    /// What the cluster's capacity holds for it.
    pub(super) fn holding(&self, node_set: &NodeSet) -> Arc<Holding> {
        let (workload, held) = (Arc::clone(&self.allocation.workload), self.needed(node_set));
        Arc::new(Holding { workload, held, is_first: self.is_first() })
    }

    /// Whether it is for the allocation's first pods, and not for a rollout or a lost pod.
    pub(super) fn is_first(&self) -> bool {
        self.hold.rollout.is_none() && !self.hold.is_grace
    }

    /// Lets each pod that is recognisably a replica replace a waiting one.
    pub(super) fn replace_with_bound<'p>(&mut self, pods: Vec<Bound<'p>>) {
        let groups = pods.chunk_by(|one, next| std::ptr::eq(one.0, next.0));
        let judge = |group: &[Bound<'p>]| {
            let likeness = self.allocation.likeness(group[0].0);
            Vec::from_iter(group.iter().map(|bound| (likeness.clone(), *bound)))
        };
        let mut pods: Vec<_> = groups.flat_map(judge).collect();
        // The surest go first, so that a stray pod does not take the place of a true replica.
        pods.sort_by_key(|(likeness, (_, pod, _))| {
            (self.hold.is_prior(*pod), Reverse(likeness.evidence), pod.create_time, pod.node)
        });
        let mut unclaimed: Vec<u32> =
            self.waiting.iter().map(|nodes| nodes.values().sum()).collect();
        let (mut elsewhere, mut leftover) = (Vec::new(), Vec::new());
        for (likeness, bound @ (group, pod, node)) in pods {
            let matches = self.matches(&likeness, group, pod);
            let may_replace = likeness.is_sure && !pod.terminating;
            let open = matches.iter().filter(|index| may_replace && unclaimed[**index] > 0);
            let index = open.min_by_key(|index| !self.waiting[**index].contains_key(node));
            // A daemon's pod is the replica of its own node, and of no other.
            match index.filter(|it| {
                !self.components()[**it].is_daemon || self.waiting[**it].contains_key(node)
            }) {
                Some(&index) => {
                    unclaimed[index] -= 1;
                    self.has_provisional_pod |= self.hold.is_prior(pod) && self.is_first();
                    if !unassign(&mut self.waiting[index], node) {
                        elsewhere.push((index, node));
                    }
                }
                None => leftover.push((likeness, matches, bound)),
            }
        }
        self.reuse(leftover);
        // Recording where such a pod landed makes the next observation match it the same way.
        for (index, node) in elsewhere {
            if let Some(from) = self.node_to_vacate(index) {
                unassign(&mut self.waiting[index], &from);
                shift(&mut self.hold.assignments[index], &from, Some(node));
            }
        }
    }

    /// Finds the room that waiting replicas can share with the pods that replace none. No pod gives
    /// back more than it takes, and a stranger gives back nothing.
    fn reuse(&mut self, leftover: Vec<(Likeness, Vec<usize>, Bound<'_>)>) {
        let (mut outgoing, mut stand_ins) = (Vec::new(), BTreeMap::<_, u32>::new());
        for (likeness, matches, bound @ (group, pod, node)) in leftover {
            let (size, is_own) = (&group.requests, !likeness.components.is_empty());
            let waits_here = |index: &&usize| {
                let taken = stand_ins.get(&(**index, node)).copied().unwrap_or(0);
                self.waiting[**index].get(node).is_some_and(|count| *count > taken)
            };
            let is_daemon = |index: &&usize| self.components()[**index].is_daemon;
            if let Some(rollout) = &self.hold.rollout
                && (matches.is_empty() || self.hold.is_prior(pod))
            {
                outgoing.extend((is_own || rollout.seen_sizes.contains(size)).then_some(bound));
            } else if pod.terminating {
                if self.hold.is_grace && likeness.is_sure {
                    *self.reusable.entry(node.clone()).or_default() += size;
                }
            } else if likeness.is_sure {
                if let Some(&index) = matches.iter().find(is_daemon) {
                    self.hold.assignments[index].entry(node.clone()).or_insert(1);
                }
            } else if let Some(&index) = matches.iter().find(waits_here) {
                // It may be a replica that asks for less than was declared. The rest stays held.
                let requests: &Resources = &self.components()[index].requests;
                *stand_ins.entry((index, node)).or_default() += 1;
                *self.reusable.entry(node.clone()).or_default() += &size.at_most(requests);
            }
        }
        self.inherit_from(outgoing);
    }

    /// Stops waiting for all but `most` of a component's replicas, those with pods among them.
    pub(super) fn limit(&mut self, component: usize, most: u32) {
        let listed: u32 = self.hold.assignments[component].values().sum();
        for _ in most..listed {
            let Some(node) = self.node_to_vacate(component) else { return };
            unassign(&mut self.waiting[component], &node);
        }
    }

    /// Drops a daemon's replicas on nodes that are gone or no longer selected, and gives it one on
    /// each node that has opened to it. One on a node that is only closed for now stays.
    pub(super) fn follow_nodes(&mut self, node_set: &NodeSet, unrequested: &[Resources]) {
        for (index, daemon) in self.components().iter().enumerate().filter(|(_, it)| it.is_daemon) {
            let is_gone = |name: &&NodeName| {
                node_set.find(name).is_none_or(|node| !daemon.rules.selects(&node_set[node]))
            };
            for name in self.waiting[index].keys().filter(is_gone).cloned().collect::<Vec<_>>() {
                self.relocate(index, &name, None);
            }
            let nodes = node_set.observation.nodes.iter().zip(unrequested);
            for (node, room) in nodes.filter(|_| !self.hold.is_grace) {
                if daemon.rules.obstacle(node).is_none()
                    && room.covers(&daemon.requests)
                    && !self.hold.assignments[index].contains_key(&node.name)
                {
                    assign(&mut self.hold.assignments[index], &node.name);
                    assign(&mut self.waiting[index], &node.name);
                }
            }
        }
    }

    /// The node of a waiting replica: if possible, of one that inherits no old pod's room.
    fn node_to_vacate(&mut self, component: usize) -> Option<NodeName> {
        let waiting = &self.waiting[component];
        let start = self.reusing_until.get(&component).map_or(Unbounded, Excluded);
        let mut rest =
            waiting.range::<NodeName, _>((start, Unbounded)).map(|(node, _)| node).peekable();
        let passed =
            std::iter::from_fn(|| rest.next_if(|node| self.reusable.contains_key(*node))).last();
        let found = rest.next().or(waiting.keys().next()).cloned();
        self.reusing_until.extend(passed.map(|node| (component, node.clone())));
        found
    }

    /// In a rollout the old pods make way, but for the surge. A controller keeps the oldest longest.
    fn inherit_from(&mut self, mut outgoing: Vec<Bound<'_>>) {
        let Some(rollout) = &self.hold.rollout else { return };
        let mut lingering = HashMap::<_, u32>::new();
        rollout.lingering.iter().for_each(|size| *lingering.entry(size).or_default() += 1);
        outgoing.sort_by_key(|(_, pod, _)| (pod.terminating, pod.create_time, pod.node));
        for (group, _, node) in outgoing {
            match lingering.get_mut(&group.requests) {
                Some(left @ 1..) => *left -= 1,
                _ => *self.reusable.entry(node.clone()).or_default() += &group.requests,
            }
        }
    }

    /// The component and the node of the waiting replica that a pod with no node replaces. A
    /// resize holds the replica of a pod that was waiting already where that pod is `counted`.
    pub(super) fn replica_for_unbound(
        &mut self,
        group: &PodGroup,
        pod: Pod,
        counted: Option<&NodeName>,
        node_set: &NodeSet,
    ) -> Option<(usize, NodeName)> {
        let counted = counted.filter(|_| self.hold.rollout.is_some() && self.hold.is_prior(pod));
        let is_selected = |name: &&NodeName| {
            node_set.find(name).is_some_and(|it| group.rules.selects(&node_set[it]))
        };
        let likeness = Some(self.allocation.likeness(group)).filter(|it| it.is_sure)?;
        self.matches(&likeness, group, pod).into_iter().find_map(|index| {
            let waiting = &self.waiting[index];
            if let Some(node) = counted.filter(|it| waiting.contains_key(*it)) {
                return Some((index, node.clone()));
            }
            let node = match (self.components()[index].is_daemon, group.rules.pinned_node()) {
                (true, Some(name)) => {
                    Some(name).filter(|it| waiting.contains_key(it) && is_selected(&it))
                }
                (true, None) => waiting.keys().find(is_selected).cloned(),
                (false, _) => self.node_to_vacate(index),
            };
            Some((index, node?))
        })
    }

    /// Stops waiting for a replica, whose pod has no node yet.
    pub(super) fn replace_provisionally(&mut self, component: usize, node: &NodeName) {
        unassign(&mut self.waiting[component], node);
        self.has_provisional_pod = true;
    }

    /// Moves a waiting replica or, with nowhere `to` go, drops it.
    pub(super) fn relocate(&mut self, component: usize, from: &NodeName, to: Option<&NodeName>) {
        self.reusing_until.remove(&component);
        shift(&mut self.waiting[component], from, to);
        shift(&mut self.hold.assignments[component], from, to);
    }
}
