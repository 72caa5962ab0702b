//! Whether a fit that was found on a snapshot still holds, by a look only at what it touches.
//!
//! Pods that a later observation shows count by the room that they take. Their rules do not: they
//! are like pods that come just after the answer, for which the next settlement moves the hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_model::Resources;
use berth_model::allocation::{NodeAssignments, Workload};
use berth_model::demand::{Component, Demand};

use super::admission::may_share_quota;
use super::{Applicant, claims_anything};
use crate::capacity::{Capacity, Reusable, needed};
use crate::node_set::NodeSet;
use crate::work::{self, Work};

/// The nodes that a fit uses, and the room that it found.
pub(crate) struct Footprint {
    node_set: Arc<NodeSet>,
    /// Each with what the fit puts there, and its [`room`] beforehand.
    nodes: Vec<(usize, Resources, [Resources; 2])>,
    /// A hold that has lost its node shows only in this.
    total_free: Resources,
}

/// With the room of placeholders, and without.
pub(super) fn room(capacity: &Capacity, node: usize) -> [Resources; 2] {
    let placeholders = capacity.placeholders.get(&node).into_iter().flatten();
    let free = &capacity.free[node];
    [free.clone(), free.less(&placeholders.map(|(_, size)| size).sum())]
}

/// Where there was less than the `amount`, the rest is room that the allocation has already.
fn is_enough(amount: &Resources, then: &Resources, now: &Resources) -> bool {
    amount.amounts().all(|(resource, needed)| now.get(resource) >= needed.min(then.get(resource)))
}

impl Footprint {
    /// `capacity` is what the fit was found on.
    pub(crate) fn of(
        capacity: &Capacity,
        demand: &Demand,
        assignments: &[NodeAssignments],
    ) -> Self {
        let mut amounts = BTreeMap::<usize, Resources>::new();
        for held in needed(&capacity.node_set, demand.components(), assignments, Reusable::new()) {
            held.node
                .into_iter()
                .for_each(|node| *amounts.entry(node).or_default() += &held.amount);
        }
        Self {
            node_set: Arc::clone(&capacity.node_set),
            nodes: amounts
                .into_iter()
                .map(|(node, amount)| (node, amount, room(capacity, node)))
                .collect(),
            total_free: capacity.total_free.clone(),
        }
    }

    /// Whether each node is as it was, and still has the room.
    pub(crate) fn fits(&self, capacity: &Capacity) -> bool {
        let has_room = |(place, amount, then): &(usize, Resources, [Resources; 2])| {
            let node = &self.node_set[*place];
            let place =
                capacity.node_set.find(&node.name).filter(|it| capacity.node_set[*it] == *node);
            place.is_some_and(|it| {
                then.iter().zip(&room(capacity, it)).all(|(then, now)| is_enough(amount, then, now))
            })
        };
        let total = self.nodes.iter().map(|(_, amount, _)| amount).sum();
        is_enough(&total, &self.total_free, &capacity.total_free) && self.nodes.iter().all(has_room)
    }
}

/// Whether a hold for `other` may change where `workload` fits, other than by the room that it takes.
pub(crate) fn may_interfere(
    workload: &Workload,
    other: &Workload,
    node_set: &NodeSet,
    work: &Work,
) -> bool {
    let objects = &node_set.observation.objects;
    let (ours, theirs) =
        (Applicant::new(None, workload, objects), Applicant::new(None, other, objects));
    let has_daemon = |it: &Workload| it.demand.components().iter().any(|it| it.is_daemon);
    !work.spend(work::LOOKUP)
        || (claims_anything(workload) && claims_anything(other))
        || (!node_set.to_come().is_empty() && (has_daemon(workload) || has_daemon(other)))
        || may_share_quota(ours, &workload.demand, theirs, &other.demand)
        || minds(ours, theirs, work)
        || minds(theirs, ours, work)
}

/// Whether a pod of one could keep a pod of the other off its node, whatever room that has.
pub(super) fn are_rivals(
    one: &Workload,
    other: &Workload,
    node_set: &NodeSet,
    work: &Work,
) -> bool {
    let claims_devices = |it: &Workload| {
        it.demand
            .components()
            .iter()
            .flat_map(|it| &it.pod)
            .any(|pod| !pod.device_claims.is_empty())
    };
    let [ours, theirs] =
        [one, other].map(|it| Applicant::new(None, it, &node_set.observation.objects));
    (claims_devices(one) && claims_devices(other))
        || minds(ours, theirs, work)
        || minds(theirs, ours, work)
}

/// Whether a rule of one's pods concerns a pod of the other's.
fn minds<'a>(one: Applicant<'a>, other: Applicant<'a>, work: &Work) -> bool {
    let concerns = |own: &'a Component, theirs: &'a Component| {
        let (rules, home, pod) =
            (own.pod_rules(), one.identity(own).namespace, other.identity(theirs));
        // The labels of its namespace may come with its own manifests.
        let selects = |lookup| rules.terms().any(|term| term.selects(home, pod, lookup));
        !work.spend(work::of_pod_rules(rules))
            || selects(&one.lookup)
            || selects(&other.lookup)
            || rules.spread.iter().any(|constraint| constraint.counts(home, pod))
            || rules.port_shared_with(theirs.pod_rules()).is_some()
    };
    let mut with_rules = one.components.iter().filter(|it| !it.pod_rules().is_empty());
    with_rules.any(|own| other.components.iter().any(|theirs| concerns(own, theirs)))
}
