//! What is on a cluster's nodes already, and how likely that makes each for a pod.

use std::borrow::Cow;
use std::cmp::Reverse;

use berth_model::Resources;

use super::{Applicant, Neighbours};
use crate::capacity::Placeholders;

/// How soon a node comes to a pod. The scheduler preempts, and an autoscaler adds a node, only for
/// a pod that fits nowhere without.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    ToCome,
    AfterPreemption,
    Free,
}

/// A node that a replica fits on. The likeliest compares greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NodeScore {
    tier: Tier,
    /// The bits of a float that is not negative, which order as the float does.
    score: u64,
    node: Reverse<usize>,
}

impl NodeScore {
    pub(crate) fn node(self) -> usize {
        self.node.0
    }

    /// The share of the node that would be left, unless it is still to come.
    pub(super) fn share(self) -> Option<f64> {
        (self.tier != Tier::ToCome).then(|| f64::from_bits(self.score))
    }
}

/// What is on a cluster's nodes besides one applicant's replicas.
#[derive(Clone, Copy)]
pub(crate) struct Surroundings<'a> {
    /// With the room of placeholders.
    pub(crate) free: &'a [Resources],
    pub(crate) placeholders: &'a Placeholders,
    pub(crate) neighbours: &'a Neighbours<'a>,
    pub(crate) applicant: Applicant<'a>,
}

/// A node, with what the applicant's own replicas have made of it.
#[derive(Clone, Copy)]
pub(super) struct NodeState<'s> {
    pub(super) index: usize,
    pub(super) free: &'s Resources,
    /// Whether it is still to come, and has one of them.
    pub(super) is_opened: bool,
}

impl Surroundings<'_> {
    /// What a node has for a pod that preempts the placeholders of a priority below `bound`.
    pub(super) fn room_below<'s>(&self, bound: i32, node: NodeState<'s>) -> Cow<'s, Resources> {
        let mut room = Cow::Borrowed(node.free);
        let placeholders = self.placeholders.get(&node.index).into_iter().flatten();
        for (_, size) in placeholders.filter(|(priority, _)| *priority >= bound) {
            *room.to_mut() -= size;
        }
        room
    }

    /// For a pod that is no part of a demand that is being laid out.
    pub(crate) fn score(
        &self,
        bound: i32,
        index: usize,
        requests: &Resources,
    ) -> Option<NodeScore> {
        self.score_of(
            bound,
            NodeState { index, free: &self.free[index], is_opened: false },
            requests,
        )
    }

    /// The scheduler adds the mean of the free shares of cpu and memory to their balance,
    /// `1 - |difference| / 2`. That sum is 1 plus the smaller share, so this ranks by the latter.
    /// An autoscaler instead fills the nodes that it is adding anyway.
    #[inline]
    pub(super) fn score_of(
        &self,
        bound: i32,
        node: NodeState<'_>,
        requests: &Resources,
    ) -> Option<NodeScore> {
        let node_set = self.neighbours.node_set;
        let mut tier = if node_set.exists(node.index) { Tier::Free } else { Tier::ToCome };
        let mut room;
        let free = if self.placeholders.is_empty() {
            node.free
        } else {
            room = self.room_below(i32::MIN, node);
            if !room.covers(requests) {
                (room, tier) = (self.room_below(bound, node), Tier::AfterPreemption);
            }
            &room
        };
        if !free.covers(requests) {
            return None;
        }
        let share = |free: i64, taken: i64, size: i64| {
            free.saturating_sub(taken).max(0) as f64 / size.max(1) as f64
        };
        let score = if tier == Tier::ToCome {
            (self.free[node.index].pods < node_set[node.index].allocatable.pods || node.is_opened)
                .into()
        } else {
            let size = node_set.summaries[node.index];
            let cpu = share(free.cpu.0, requests.cpu.0, size.cpu.0);
            cpu.min(share(free.memory.0, requests.memory.0, size.memory.0)).to_bits()
        };
        Some(NodeScore { tier, score, node: Reverse(node.index) })
    }
}
