//! Scores the clusters that passed the filters, from their sums alone.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use berth_model::Timestamp;
use berth_model::decision::Candidate;
use berth_model::pool::Strategy;

use super::{Fit, LISTED, Query, Summary};
use crate::cluster_entry::ClusterEntry;

/// A cluster in the running. The better one compares greater.
pub(super) struct Contender<'a> {
    pub(super) entry: &'a ClusterEntry,
    /// Ranks behind all others, whatever its score.
    pub(super) is_suspect: bool,
    /// Set once it is found to need more nodes, which ranks it behind those that may have room now.
    pub(super) scale_up: Option<Box<Fit>>,
    /// Ranks behind those that have accepted a dry run, or a busy fleet would change its winner
    /// faster than it can be asked.
    is_unasked: bool,
    score: f64,
    /// Breaks a tie ahead of the load.
    precedence: i32,
    load: f64,
    /// Where it comes by name.
    index: usize,
}

/// `admitted` is in order of name.
pub(super) fn score<'a>(
    admitted: &[(&'a ClusterEntry, &Summary)],
    query: &Query<'_>,
) -> impl ExactSizeIterator<Item = Contender<'a>> {
    let next_in_turn =
        admitted.partition_point(|(entry, _)| query.rotation.has_passed(&entry.cluster));
    let contender = move |(index, &(entry, summary)): (usize, &(&'a ClusterEntry, &Summary))| {
        let (weight, apps) = (f64::from(summary.weight.get()), f64::from(summary.applications));
        let (load, crowd) = (summary.load, 0.75 * apps.min(100.0));
        let headroom = headroom(summary, query);

        let mut precedence = 0;
        let score = match query.strategy {
            Strategy::WeightedResource => 100.0 * weight + 100.0 * headroom - crowd,
            Strategy::LeastLoaded => 1000.0 + 200.0 * headroom - 100.0 * load - crowd,
            Strategy::RegionBased => {
                let (preferred, region) =
                    (&query.workload.preferred_region, &entry.cluster.settings.region);
                let bonus = if preferred.is_some() && preferred == region { 250.0 } else { 0.0 };
                bonus + 50.0 * weight + 150.0 * headroom - crowd
            }
            Strategy::LeastApps => headroom - apps,
            Strategy::BinPack => load,
            Strategy::RoundRobin => {
                let turns_to_wait = (index + admitted.len() - next_in_turn) % admitted.len();
                (admitted.len() - turns_to_wait) as f64
            }
            Strategy::WeightedRoundRobin => {
                // Were load to order clusters of unequal weight, the cycle would differ from one
                // round to the next, and six calls in a row could miss 3:2:1.
                precedence = summary.weight.get();
                query.rotation.claim(&entry.cluster)
            }
        };
        let is_suspect = summary.is_suspect(query.now);
        let is_unasked = query.may_ask(entry);
        Contender { entry, is_suspect, scale_up: None, is_unasked, score, precedence, load, index }
    };
    admitted.iter().enumerate().map(contender)
}

/// From 0 to 1: how many times over, up to ten, the request would fit.
fn headroom(summary: &Summary, query: &Query<'_>) -> f64 {
    let ratio = |free: Option<i64>, needed: i64| match (free, needed) {
        (_, 0) => 1.0,
        (None, _) => 0.7,
        (Some(free), _) if free >= needed.saturating_mul(10) => 1.0,
        (Some(free), _) => free as f64 / needed as f64 / 10.0,
    };
    let (free, needed) = (&summary.free, &query.total);
    0.35 * ratio(Some(free.cpu.0), needed.cpu.0)
        + 0.35 * ratio(Some(free.memory.0), needed.memory.0)
        + 0.1 * ratio(summary.free_storage.map(|free| free.0), query.storage.0)
        + 0.2 * ratio(Some(free.pods), needed.pods)
}

/// Gives the contenders from the best down. Most decisions take only the few that they list, so
/// the rest are put in order only if it comes to them.
pub(super) struct Ranking<'a> {
    front: BinaryHeap<Contender<'a>>,
    /// Each is worse than all in front.
    rest: Vec<Contender<'a>>,
}

impl<'a> Ranking<'a> {
    pub(super) fn new(mut all: impl ExactSizeIterator<Item = Contender<'a>>) -> Self {
        let mut best: BinaryHeap<_> = all.by_ref().take(LISTED + 2).map(Reverse).collect();
        let loser = |contender: Contender<'a>| match best.peek_mut() {
            Some(mut last) if contender > last.0 => std::mem::replace(&mut last.0, contender),
            _ => contender,
        };
        let rest = all.map(loser).collect();
        Self { front: best.into_iter().map(|Reverse(contender)| contender).collect(), rest }
    }

    pub(super) fn pop(&mut self) -> Option<Contender<'a>> {
        if self.front.is_empty() {
            self.front = std::mem::take(&mut self.rest).into();
        }
        self.front.pop()
    }

    pub(super) fn push(&mut self, contender: Contender<'a>) {
        self.front.extend(self.rest.drain(..).chain([contender]));
    }

    /// In no order.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Contender<'a>> {
        self.front.iter().chain(&self.rest)
    }
}

impl Contender<'_> {
    pub(super) fn candidate(&self, now: Timestamp) -> Candidate {
        self.entry.candidate(self.score, self.scale_up.is_some(), now)
    }
}

impl Ord for Contender<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.is_suspect.cmp(&self.is_suspect))
            .then_with(|| other.scale_up.is_some().cmp(&self.scale_up.is_some()))
            .then_with(|| other.is_unasked.cmp(&self.is_unasked))
            .then_with(|| self.score.total_cmp(&other.score))
            .then_with(|| self.precedence.cmp(&other.precedence))
            .then_with(|| other.load.total_cmp(&self.load))
            .then_with(|| other.index.cmp(&self.index))
    }
}

impl PartialOrd for Contender<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Contender<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Contender<'_> {}
