//! Finds the placements that must give way to a waiter: the lowest and newest first, as few as make
//! room, and none unless it will then fit.
//!
//! Berth stops no pod. The room of those that were preempted earlier counts as coming, so that
//! nobody is preempted for it a second time.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use berth_model::allocation::Allocation;
use berth_model::placement::{LossCause, Nomination, Placement, PlacementKey, RoomByNode, Victim};
use berth_model::{AllocationId, ClusterName, DecisionId, Timestamp};

use super::division::Outlook;
use super::nomination::Saving;
use super::supposition::{Footing, Supposed, Want};
use crate::cluster_entry::ClusterEntry;
use crate::ledger::Ledger;
use crate::schedule::{self, Nominee};
use crate::work::WORK_LIMIT;

/// They all lose their cluster in one commit.
const MAX_VICTIMS: usize = 1000;
/// Of the clusters where it can make room, so many are compared, those with the lowest priority first.
const COMPARED: usize = 10;

/// One cluster, without the pods that are making way already.
struct Search<'a> {
    ledger: &'a Ledger,
    want: &'a Want<'a>,
    coming: Supposed,
    /// Those ahead of it whose room may never come, so that it must keep out of it as it is.
    patient: Vec<Nominee<'a>>,
    work_limit: u64,
    now: Timestamp,
}

impl<'a> Search<'a> {
    fn on(ledger: &'a Ledger, entry: &ClusterEntry, want: &'a Want<'a>, now: Timestamp) -> Self {
        let (name, mut coming) = (&entry.cluster.name, Supposed(entry.clone()));
        let leaving = ledger.allocations.making_way_on(name);
        coming.remove(Vec::from_iter(leaving.map(|it| ledger.footing(entry, it))).iter());
        let (preempting, patient): (Vec<_>, _) =
            ledger.ahead_of(want.placement, name).into_iter().partition(|(_, it)| it.is_preemption);
        coming.count_as_placed(&preempting);
        Self { ledger, want, coming, patient, work_limit: ledger.effort.spent() + WORK_LIMIT, now }
    }

    fn without(&self, victims: &[&Footing]) -> Option<RoomByNode> {
        let mut supposed = self.coming.clone();
        supposed.remove(victims.iter().copied());
        self.ledger.effort.spend(victims.iter().map(|it| 50 + it.pods.len() as u64).sum());
        self.ledger.room_needed(&supposed, self.want, &self.patient, self.now).ok()
    }

    /// Takes twice as many each time, until that is enough. Returns them, and how many were too few.
    fn enough(
        &self,
        mut rest: impl Iterator<Item = Footing>,
    ) -> Option<(Vec<Footing>, usize, RoomByNode)> {
        let (mut taken, mut low) = (Vec::new(), 0);
        loop {
            if let Some(nodes) = self.without(&Vec::from_iter(&taken)) {
                return Some((taken, low, nodes));
            }
            low = taken.len() + 1;
            taken.push(rest.next()?);
            taken.extend(rest.by_ref().take(low - 1));
        }
    }

    /// `candidates` are in the order in which they give way.
    fn fewest(
        &self,
        candidates: impl Iterator<Item = Footing>,
    ) -> Option<(Vec<Arc<Allocation>>, RoomByNode)> {
        let (all, mut low, mut nodes) = self.enough(candidates)?;
        let (mut high, all) = (all.len(), Vec::from_iter(&all));
        while low < high {
            let count = low.midpoint(high);
            match self.without(&all[..count]) {
                Some(found) => (high, nodes) = (count, found),
                None => low = count + 1,
            }
        }
        let mut victims = all[..high].to_vec();
        // Most of those before the last are on other nodes, and one trial spares them all.
        let capacity = &self.coming.0.observed.as_ref()?.capacity;
        let used: BTreeSet<_> =
            nodes.keys().filter_map(|name| capacity.node_set.find(name)).collect();
        let is_there = |it: &&Footing| {
            let held = capacity
                .holds
                .get(&it.id())
                .into_iter()
                .flat_map(|it| &it.held)
                .filter_map(|it| it.node);
            it.pods.iter().map(|(node, _)| *node).chain(held).any(|node| used.contains(&node))
        };
        let there: Vec<_> = victims.iter().copied().filter(is_there).collect();
        if let Some(found) = (there.len() < victims.len()).then(|| self.without(&there)).flatten() {
            (victims, nodes) = (there, found);
        }
        for place in (0..victims.len()).rev() {
            if self.ledger.effort.spent() > self.work_limit {
                return None;
            }
            let spared = victims.remove(place);
            match self.without(&victims) {
                Some(found) => nodes = found,
                None => victims.insert(place, spared),
            }
        }
        let allocations = victims.iter().map(|it| Arc::clone(&it.allocation));
        (victims.len() <= MAX_VICTIMS).then(|| (allocations.collect(), nodes))
    }
}

fn harm(Saving { victims, .. }: &Saving) -> impl Ord + use<> {
    let oldest = victims.iter().map(|it| it.id).min();
    (victims.iter().map(|it| it.workload.priority).max(), victims.len(), Reverse(oldest))
}

impl Ledger {
    /// Those on a cluster that a waiter outranks, in the order in which they give way.
    fn outranked<'a>(
        &'a self,
        entry: &ClusterEntry,
        priority: i32,
    ) -> impl Iterator<Item = &'a Arc<Allocation>> + use<'a> {
        self.allocations
            .preemptible_on(&entry.cluster.name)
            .take_while(move |it| it.workload.priority < priority)
            .filter(|it| !self.is_unconfirmed_allocation(it))
    }

    fn victims_on<'a>(
        &'a self,
        entry: &'a ClusterEntry,
        priority: i32,
    ) -> impl Iterator<Item = Footing> {
        self.outranked(entry, priority)
            .filter(|it| !it.is_preempted)
            .map(|it| self.footing(entry, it))
    }

    fn has_room_coming(&self, cluster: &ClusterName) -> bool {
        self.allocations.making_way_on(cluster).next().is_some()
    }

    pub(super) fn fits_after_preemption(
        &self,
        entry: &ClusterEntry,
        want: &Want<'_>,
        now: Timestamp,
    ) -> bool {
        let victims = self.victims_on(entry, want.placement.priority());
        Search::on(self, entry, want, now).enough(victims).is_some()
    }

    /// A waiter for one cluster looks only at those at the positions `among`. A plan with no victim
    /// saves room that is coming.
    pub(super) fn plan_preemption(
        &self,
        placement: &Arc<Placement>,
        among: &[usize],
        now: Timestamp,
    ) -> Option<Saving> {
        let priority = placement.priority();
        if among.is_empty() || !self.allocations.has_victim_below(priority) {
            return None;
        }
        let plan_one = |want: &Want<'_>, entries: Vec<&ClusterEntry>, is_one_of_several: bool| {
            let plan_on = |entry: &ClusterEntry| {
                schedule::fresh_capacity(entry, now).ok()?;
                let (victims, nodes) =
                    Search::on(self, entry, want, now).fewest(self.victims_on(entry, priority))?;
                Some(Saving {
                    nominations: vec![Self::nomination_on(entry, want, nodes, true, now)],
                    victims,
                })
            };
            // The room that it has on one cluster is saved while it waits for another's.
            let free =
                entries.iter().filter(|it| is_one_of_several && self.fits_now(it, want, now));
            if let Some(plan) = free.filter_map(|it| plan_on(it)).find(|it| it.victims.is_empty()) {
                return Some(plan);
            }
            // Room that is coming spares victims, also where nothing has changed.
            let is_worth_a_look = |entry: &&ClusterEntry| {
                let name = &entry.cluster.name;
                is_one_of_several
                    || self.has_room_coming(name)
                    || self
                        .clusters
                        .position(name)
                        .is_some_and(|it| among.binary_search(&it).is_ok())
            };
            let lowest = |it| Some((self.outranked(it, priority).next()?.workload.priority, it));
            let mut entries: Vec<_> =
                entries.into_iter().filter(is_worth_a_look).filter_map(lowest).collect();
            entries.sort_by_key(|&(lowest, entry)| {
                (!self.has_room_coming(&entry.cluster.name), lowest)
            });
            entries.into_iter().filter_map(|(_, it)| plan_on(it)).take(COMPARED).min_by_key(harm)
        };
        let plans = self.plans(placement, Outlook::Preempted, plan_one, now).into_iter();
        let best = plans.filter(|it| it.victims.len() <= MAX_VICTIMS).min_by_key(harm)?;
        // With no victim and no pod to go, it only waits for a nominee ahead of it to be running.
        let saves = best.nominations.iter().any(|it| self.has_room_coming(&it.cluster))
            && self.backoff_end(placement, now).is_none();
        (saves || !best.victims.is_empty()).then_some(best)
    }

    /// Where a waiter that has preempted would go once the pods have gone, if that is still enough.
    pub(super) fn coming_room(
        &self,
        entry: &ClusterEntry,
        want: &Want<'_>,
        now: Timestamp,
    ) -> Option<RoomByNode> {
        Search::on(self, entry, want, now).without(&[])
    }

    /// Whether a plan that was made on a snapshot still takes only what it may, and frees enough.
    pub(super) fn still_makes_room(
        &self,
        placement: &Placement,
        Saving { nominations, victims }: &Saving,
        now: Timestamp,
    ) -> Option<()> {
        let scope = self.scope_for(placement).ok()?;
        nominations.iter().try_for_each(|Nomination { cluster, share, nodes, .. }| {
            let (entry, mut footings) = (self.clusters.get(cluster)?, Vec::new());
            for victim in victims.iter().filter(|it| it.cluster == *cluster) {
                let present =
                    self.allocations.live(Some(victim.id)).filter(|it| it.is_preemptible())?;
                footings.push(
                    (present.workload.priority < placement.priority())
                        .then(|| self.footing(entry, present))?,
                );
            }
            let mut supposed =
                Search::on(self, entry, &Want::new(placement, scope, share), now).coming;
            supposed.remove(footings.iter());
            let capacity = schedule::fresh_capacity(&supposed.0, now).ok()?;
            let has_room = |(name, need)| {
                capacity.node_set.find(name).is_some_and(|node| capacity.free[node].covers(need))
            };
            (entry.cluster.is_active() && nodes.iter().all(has_room)).then_some(())
        })
    }

    pub(super) fn preempt(
        &mut self,
        id: AllocationId,
        waiter: &Placement,
        decision: DecisionId,
        now: Timestamp,
    ) -> Option<Victim> {
        let old = Arc::clone(self.allocations.live(Some(id))?);
        let (key, priority) = (PlacementKey::of(&old.workload)?, waiter.priority());
        let why =
            format!("it was preempted by a placement of priority {priority} (decision {decision})");
        self.end_allocation(&old, why, true, now);
        self.edit_placement(&key, now, |victim| {
            // A cluster that it was leaving anyway is no loss.
            if let Some(loss) = victim.loss.as_mut().filter(|it| it.allocation == id) {
                loss.cause = LossCause::Preempted { by: waiter.key.clone(), priority };
                victim.decision = Some(decision);
            }
        });
        Some(Victim { placement: key, allocation: id, priority: old.workload.priority })
    }
}
