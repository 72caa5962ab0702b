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

use super::nomination::Saving;
use super::supposition::{Footing, Supposed};
use crate::cluster_entry::ClusterEntry;
use crate::ledger::Ledger;
use crate::schedule::{self, Nominee, Scope};
use crate::work::WORK_LIMIT;

/// They all lose their cluster in one commit.
const MAX_VICTIMS: usize = 1000;
/// Of the clusters where it can make room, so many are compared, those with the lowest priority first.
const COMPARED: usize = 10;

/// One cluster, without the pods that are making way already.
struct Search<'a> {
    ledger: &'a Ledger,
    waiter: (&'a Placement, Scope<'a>),
    coming: Supposed,
    /// Those ahead of it whose room may never come, so that it must keep out of it as it is.
    patient: Vec<Nominee<'a>>,
    work_limit: u64,
    now: Timestamp,
}

impl<'a> Search<'a> {
    fn on(
        ledger: &'a Ledger,
        entry: &ClusterEntry,
        waiter: (&'a Placement, Scope<'a>),
        now: Timestamp,
    ) -> Self {
        let (name, mut coming) = (&entry.cluster.name, Supposed(entry.clone()));
        let leaving = ledger.allocations.making_way_on(name);
        coming.remove(Vec::from_iter(leaving.map(|it| ledger.footing(entry, it))).iter());
        let (preempting, patient): (Vec<_>, _) =
            ledger.ahead_of(waiter.0, name).into_iter().partition(|(_, it)| it.is_preemption);
        coming.count_as_placed(&preempting);
        Self {
            ledger,
            waiter,
            coming,
            patient,
            work_limit: ledger.effort.spent() + WORK_LIMIT,
            now,
        }
    }

    fn without(&self, victims: &[&Footing]) -> Option<RoomByNode> {
        let mut supposed = self.coming.clone();
        supposed.remove(victims.iter().copied());
        self.ledger.effort.spend(victims.iter().map(|it| 50 + it.pods.len() as u64).sum());
        self.ledger.room_needed(&supposed, self.waiter, &self.patient, self.now).ok()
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

impl Ledger {
    /// On one of the clusters at the positions `among`. A plan with no victim saves room that is coming.
    pub(super) fn plan_preemption(
        &self,
        placement: &Placement,
        among: &[usize],
        now: Timestamp,
    ) -> Option<Saving> {
        let waiter @ (_, scope) = (placement, self.scope_for(placement).ok()?);
        let is_lower = |it: &&Arc<Allocation>| it.workload.priority < placement.priority();
        let lower = |entry: &ClusterEntry| {
            self.allocations.preemptible_on(&entry.cluster.name).take_while(is_lower)
        };
        let has_room_coming =
            |cluster: &ClusterName| self.allocations.making_way_on(cluster).next().is_some();
        let mut positions = BTreeSet::from_iter(among.iter().copied());
        if !among.is_empty() {
            // Room that is coming spares victims, also where nothing has changed.
            let all = self.clusters.names().enumerate();
            positions
                .extend(all.filter(|(_, it)| has_room_coming(it)).map(|(position, _)| position));
        }
        let entries = positions.into_iter().map(|position| self.clusters.at(position));
        let entries = entries.filter(|it| Self::is_within_reach(placement, scope, it));
        let mut entries: Vec<_> =
            entries.filter_map(|it| Some((lower(it).next()?.workload.priority, it))).collect();
        entries.sort_by_key(|&(lowest, entry)| (!has_room_coming(&entry.cluster.name), lowest));

        let plan_on = |(_, entry): (i32, &ClusterEntry)| {
            schedule::fresh_capacity(entry, now).ok()?;
            let candidates =
                lower(entry).filter(|it| !it.is_preempted).map(|it| self.footing(entry, it));
            let (victims, nodes) = Search::on(self, entry, waiter, now).fewest(candidates)?;
            Some(Saving {
                nomination: Self::nomination_on(entry, waiter, nodes, true, now),
                victims,
            })
        };
        let harm = |Saving { victims, .. }: &Saving| {
            let oldest = victims.iter().map(|it| it.id).min();
            (victims.iter().map(|it| it.workload.priority).max(), victims.len(), Reverse(oldest))
        };
        let best = entries.into_iter().filter_map(plan_on).take(COMPARED).min_by_key(harm)?;
        // With no victim and no pod to go, it only waits for a nominee ahead of it to be running.
        let saves =
            has_room_coming(&best.nomination.cluster) && self.backoff_end(placement, now).is_none();
        (saves || !best.victims.is_empty()).then_some(best)
    }

    /// Where a waiter that has preempted would go once the pods have gone, if that is still enough.
    pub(super) fn coming_room(
        &self,
        entry: &ClusterEntry,
        waiter: (&Placement, Scope<'_>),
        now: Timestamp,
    ) -> Option<RoomByNode> {
        Search::on(self, entry, waiter, now).without(&[])
    }

    /// Whether a plan that was made on a snapshot still takes only what it may, and frees enough.
    pub(super) fn still_makes_room(
        &self,
        placement: &Placement,
        plan: &Saving,
        now: Timestamp,
    ) -> Option<()> {
        let Saving { nomination: Nomination { cluster, nodes, .. }, victims } = plan;
        let (entry, scope) = (self.clusters.get(cluster)?, self.scope_for(placement).ok()?);
        let mut footings = Vec::new();
        for victim in victims {
            let present =
                self.allocations.live(Some(victim.id)).filter(|it| it.is_preemptible())?;
            footings.push(
                (present.workload.priority < placement.priority())
                    .then(|| self.footing(entry, present))?,
            );
        }
        let mut supposed = Search::on(self, entry, (placement, scope), now).coming;
        supposed.remove(footings.iter());
        let capacity = schedule::fresh_capacity(&supposed.0, now).ok()?;
        let has_room = |(name, need)| {
            capacity.node_set.find(name).is_some_and(|node| capacity.free[node].covers(need))
        };
        (entry.cluster.is_active() && nodes.iter().all(has_room)).then_some(())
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
            victim.loss.iter_mut().for_each(|loss| {
                loss.cause = LossCause::Preempted { by: waiter.key.clone(), priority }
            });
            victim.decision = Some(decision);
        });
        Some(Victim { placement: key, allocation: id, priority: old.workload.priority })
    }
}
