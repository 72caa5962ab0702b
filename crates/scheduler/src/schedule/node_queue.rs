//! The nodes that a component's replicas may get, likeliest first, without a look at each of them
//! for every replica.

use std::collections::{BTreeMap, BinaryHeap};

use super::NodeScore;
use super::topology::{Barrier, Topology};

/// A node's entry is out of date once its score has changed, and whoever changed it adds another.
pub(crate) struct NodeQueue {
    /// One with a barrier was the best behind it, and stands for those that are still there.
    open: BinaryHeap<(NodeScore, Option<Barrier>)>,
    /// A whole zone may be closed and opened for each replica, which must not move all its nodes.
    barred: BTreeMap<Barrier, BinaryHeap<NodeScore>>,
}

impl NodeQueue {
    pub(crate) fn new(scores: impl Iterator<Item = NodeScore>) -> Self {
        let mut open = Vec::with_capacity(scores.size_hint().1.unwrap_or(0));
        open.extend(scores.map(|score| (score, None)));
        Self { open: open.into(), barred: BTreeMap::new() }
    }

    pub(crate) fn add(&mut self, score: Option<NodeScore>) {
        self.open.extend(score.map(|score| (score, None)));
    }

    /// The best node that `peers` allow. One that `is_valid` fails is dropped for good.
    pub(crate) fn best(
        &mut self,
        peers: &mut Topology,
        mut is_valid: impl FnMut(NodeScore) -> bool,
    ) -> Option<usize> {
        for lifted in peers.take_lifted() {
            for (barrier, nodes) in self.barred.range_mut(lifted) {
                self.open.extend(nodes.pop().map(|best| (best, Some(*barrier))));
            }
        }
        loop {
            let (score, stands_for) = *self.open.peek()?;
            let mut barrier = None;
            if is_valid(score) {
                let Some((_, found)) = peers.barrier(score.node()) else {
                    return Some(score.node());
                };
                self.barred.entry(found).or_default().push(score);
                barrier = Some(found);
            }
            self.open.pop();
            if let Some(old) = stands_for.filter(|old| Some(*old) != barrier) {
                let next = self.barred.get_mut(&old).and_then(BinaryHeap::pop);
                self.open.extend(next.map(|next| (next, stands_for)));
            }
        }
    }
}
