//! Passes over, in nanoseconds, the waiters for which no cluster can have room. It may let one
//! through that does not fit, and never stops one that does.

use std::collections::{BTreeSet, HashMap, HashSet};

use berth_model::{ClusterName, Resources, Timestamp};

use super::index::{Need, Waiter};
use crate::ledger::Ledger;
use crate::schedule::{self, Scope, Thresholds};

/// The most that a cluster, or any one of several, has to give.
#[derive(Clone, Default)]
struct Opening {
    total: Resources,
    /// On one node.
    largest: Resources,
    /// The lowest priority that can be preempted there, or has been.
    lowest: Option<i32>,
}

impl Opening {
    fn at(ledger: &Ledger, position: usize) -> Self {
        let entry = ledger.clusters.at(position);
        let first = ledger.allocations.preemptible_on(&entry.cluster.name).next();
        let mut opening = Self { lowest: first.map(|it| it.workload.priority), ..Self::default() };
        for capacity in entry.observed.iter().map(|it| &it.capacity) {
            for free in &capacity.free {
                opening.total += &free.at_least_zero();
                opening.largest.raise_to(free);
            }
        }
        opening
    }

    fn may_fit(&self, waiter: &Waiter) -> bool {
        self.largest.covers(&waiter.largest) && self.total.covers(&waiter.total)
    }

    fn may_preempt(&self, priority: i32) -> bool {
        self.lowest.is_some_and(|lowest| lowest < priority)
    }
}

/// The open clusters that some waiters may use.
struct Reach {
    clusters: Vec<usize>,
    limits: Thresholds,
    /// With the [`Openings::revision`] that it was made at.
    best: Option<(u64, Opening)>,
}

/// Positions of clusters, in order.
#[derive(Default)]
pub(super) struct Chances {
    pub(super) to_fit: Vec<usize>,
    pub(super) to_preempt: Vec<usize>,
}

impl Chances {
    pub(super) fn is_empty(&self) -> bool {
        self.to_fit.is_empty() && self.to_preempt.is_empty()
    }
}

/// For one survey.
pub(super) struct Openings {
    /// By position.
    has_news: Vec<bool>,
    each: Vec<Option<Opening>>,
    /// By [`Waiter::reach`], and whether only the clusters with news count.
    reaches: HashMap<(u64, bool), Reach>,
    revision: u64,
    now: Timestamp,
}

impl Openings {
    pub(super) fn new(ledger: &Ledger, news: &BTreeSet<ClusterName>, now: Timestamp) -> Self {
        let has_news: Vec<_> = ledger.clusters.names().map(|name| news.contains(name)).collect();
        Self {
            each: vec![None; has_news.len()],
            has_news,
            reaches: HashMap::new(),
            revision: 0,
            now,
        }
    }

    pub(super) fn note_change(&mut self, position: usize) {
        (self.each[position], self.revision) = (None, self.revision + 1);
    }

    /// Whether the clusters that have changed may serve a waiter of a priority, which needs at least so much on a node.
    pub(super) fn sieve(&mut self, ledger: &Ledger) -> impl Fn(i32, &Resources) -> bool + use<> {
        let (mut best, has_any) = (Opening::default(), self.has_news.contains(&true));
        for position in (0..self.each.len()).filter(|it| self.has_news[*it]) {
            let opening = self.each[position].get_or_insert_with(|| Opening::at(ledger, position));
            best.largest.raise_to(&opening.largest);
            best.lowest = best.lowest.into_iter().chain(opening.lowest).min();
        }
        move |priority, floor| has_any && (best.largest.covers(floor) || best.may_preempt(priority))
    }

    /// With `needs_news`, only on the clusters that have changed.
    pub(super) fn chances(
        &mut self,
        ledger: &Ledger,
        waiter: &Waiter,
        priority: i32,
        needs_news: bool,
    ) -> Chances {
        let own =
            waiter.placement.parts.iter().filter_map(|it| ledger.clusters.position(&it.cluster));
        let mut own: Vec<_> =
            own.filter(|position| !needs_news || self.has_news[*position]).collect();
        own.sort_unstable();
        if waiter.need == Need::Growth {
            return Chances { to_fit: own.clone(), to_preempt: own };
        }
        let new = self.chances_of_new(ledger, waiter, priority, needs_news);
        if waiter.need == Need::One || (own.is_empty() && new.is_empty()) {
            return new;
        }
        // What has changed on one cluster may complete a set of any others.
        let all = Vec::from_iter(0..self.each.len());
        if !waiter.placement.parts.is_empty() {
            return Chances { to_fit: all.clone(), to_preempt: all };
        }
        let Chances { to_fit, to_preempt } = self.chances_of_new(ledger, waiter, priority, false);
        let (terms, mut domains) = (waiter.placement.spec.terms(), HashSet::new());
        let key = terms.spread_by.as_deref().unwrap_or("name");
        let are_enough = to_fit.iter().chain(&to_preempt).any(|position| {
            domains.extend(ledger.clusters.at(*position).cluster.label(key));
            domains.len() >= terms.min_clusters
        });
        if are_enough { Chances { to_fit, to_preempt: all } } else { Chances::default() }
    }

    fn chances_of_new(
        &mut self,
        ledger: &Ledger,
        waiter: &Waiter,
        priority: i32,
        needs_news: bool,
    ) -> Chances {
        let Self { has_news, each, reaches, revision, now } = self;
        let counts = |position: &usize| !needs_news || has_news[*position];
        let reach = reaches.entry((waiter.reach, needs_news)).or_insert_with(|| {
            let (workload, limits) = (waiter.placement.spec.workload(), ledger.config.thresholds);
            let Ok(pool) = ledger.pool_for(workload) else {
                return Reach { clusters: Vec::new(), limits, best: None };
            };
            let is_open = |position: &usize| {
                let entry = ledger.clusters.at(*position);
                schedule::check_bounds(
                    &entry.cluster,
                    pool.map_or(Scope::Fleet, Scope::Pool),
                    workload,
                )
                .is_ok()
                    && schedule::check_open(entry, *now).is_ok()
            };
            let clusters = (0..has_news.len()).filter(counts).filter(is_open).collect();
            Reach { clusters, limits: limits.within(pool), best: None }
        });
        if reach
            .best
            .as_ref()
            .is_some_and(|(_, best)| !best.may_fit(waiter) && !best.may_preempt(priority))
        {
            return Chances::default();
        }

        let (mut chances, mut best) = (Chances::default(), Opening::default());
        let is_outdated = reach.best.as_ref().is_none_or(|(made_at, _)| made_at != revision);
        for &position in &reach.clusters {
            let opening = each[position].get_or_insert_with(|| Opening::at(ledger, position));
            let capacity = ledger.clusters.at(position).observed.as_ref().map(|it| &it.capacity);
            let is_full = capacity.is_some_and(|it| {
                it.has_usable_node && reach.limits.reached_by(it.utilisation).is_some()
            });
            chances.to_fit.extend((!is_full && opening.may_fit(waiter)).then_some(position));
            chances.to_preempt.extend(opening.may_preempt(priority).then_some(position));
            if is_outdated && !is_full {
                best.total.raise_to(&opening.total);
                best.largest.raise_to(&opening.largest);
            }
            best.lowest = best.lowest.into_iter().chain(opening.lowest).min();
        }
        if is_outdated {
            reach.best = Some((*revision, best));
        }
        chances
    }
}
