//! Ends the moves that are under way: drops the old cluster once the new pods are Ready, or gives
//! the new room back. Admission starts them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use berth_model::allocation::Workload;
use berth_model::health::HealthStatus;
use berth_model::placement::{
    AbandonedMove, Arrival, Departure, FormerCluster, Move, Part, PartState, Placement,
    PlacementKey, Waiting,
};
use berth_model::pool::Pool;
use berth_model::{AllocationId, ClusterId, ClusterName, PoolName, Timestamp, listed};

use crate::ledger::Ledger;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum MoveOutcome {
    Finished,
    /// Its new pods were not Ready in time.
    Abandoned,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EndedMove {
    pub from: Vec<ClusterName>,
    pub to: Vec<ClusterName>,
    pub outcome: MoveOutcome,
}

enum Verdict {
    End(MoveOutcome),
    /// Its time is up, but it has not had a fair try.
    Extend,
}

/// Whether it has lost an allocation that it leads to, or the Jobs that it moves have finished.
pub(super) fn is_broken(placement: &Placement, under_way: &Move) -> bool {
    under_way.to.iter().any(|it| placement.part(it.allocation).is_none())
        || under_way.from.iter().any(|it| !placement.part(*it).is_some_and(Part::is_live))
}

/// Finds on a snapshot the placements that [`Ledger::tend`] has work for.
#[derive(Default)]
pub struct MoveScan {
    /// As they were when all the placements on them were last looked at.
    revisions: HashMap<ClusterId, u64>,
    pools: Option<Arc<BTreeMap<PoolName, Pool>>>,
}

impl MoveScan {
    /// In the queue's order of priority, since the first to wait are the first to get room.
    pub fn due(&mut self, ledger: &Ledger, now: Timestamp) -> Vec<PlacementKey> {
        if ledger.placements.is_empty() {
            return Vec::new();
        }
        let has_same_pools = self.pools.as_ref().is_some_and(|it| Arc::ptr_eq(it, &ledger.pools));
        let clusters = ledger.clusters.iter().filter(|entry| {
            !has_same_pools
                || self.revisions.get(&entry.cluster.id) != Some(&entry.cluster.revision)
                || entry.health_status(now) == HealthStatus::Unhealthy
        });
        let allocations = clusters.flat_map(|it| it.allocations.values());
        let own = allocations.filter(|it| it.workload.is_of_placement && it.state.is_live());
        let all = own
            .filter_map(|it| ledger.placement_of(&it.workload))
            .chain(ledger.placements.unsettled.values());
        let mut due: Vec<_> = all.filter(|it| ledger.needs_tending(it, now)).collect();
        due.sort_by_key(|it| (Reverse(it.priority()), it.ticket));
        due.dedup_by_key(|it| it.ticket);
        self.revisions = ledger.clusters().map(|it| (it.id, it.revision)).collect();
        self.pools = Some(Arc::clone(&ledger.pools));
        due.into_iter().map(|it| it.key.clone()).collect()
    }
}

impl Ledger {
    fn needs_tending(&self, placement: &Placement, now: Timestamp) -> bool {
        let is_due = |it| is_broken(placement, it) || self.verdict_on(placement, it, now).is_some();
        placement.moves.iter().any(is_due) || self.has_news_of_departures(placement, now)
    }

    pub(in crate::ledger) fn is_down(&self, cluster: &ClusterName, now: Timestamp) -> bool {
        self.clusters.get(cluster).is_some_and(|it| {
            !it.cluster.is_probed() || it.health_status(now) == HealthStatus::Unhealthy
        })
    }

    /// Whether some of a move's new pods are Ready, and the old ones may be gone.
    pub(super) fn may_be_all_that_runs(
        &self,
        placement: &Placement,
        under_way: &Move,
        now: Timestamp,
    ) -> bool {
        let (from, _) = placement.clusters_of(under_way);
        let mut arrivals =
            under_way.to.iter().filter_map(|it| self.allocations.live(Some(it.allocation)));
        from.iter().any(|it| self.is_down(it, now) || !self.is_reachable(it, now))
            && arrivals
                .any(|it| self.readiness_of(placement, it, now).is_some_and(|it| it.ready > 0))
    }

    /// For a move that is not broken.
    fn verdict_on(
        &self,
        placement: &Placement,
        under_way: &Move,
        now: Timestamp,
    ) -> Option<Verdict> {
        let readiness = self.readiness(placement, under_way, now);
        let is_paused = |it: &Arrival| {
            placement.part(it.allocation).is_some_and(|it| it.state == PartState::Paused)
        };
        if readiness.is_some_and(|it| it.ready == it.wanted) {
            Some(Verdict::End(MoveOutcome::Finished))
        } else if under_way
            .to
            .iter()
            .any(|it| !placement.part(it.allocation).is_some_and(Part::is_live))
        {
            // Its Jobs have ended there, perhaps at once. They are not run on and on for a cluster that is down.
            let is_gone = placement.clusters_of(under_way).0.iter().all(|it| self.is_down(it, now));
            Some(Verdict::End(if is_gone { MoveOutcome::Finished } else { MoveOutcome::Abandoned }))
        } else if now < under_way.give_up_time {
            None
        } else if under_way.to.iter().any(is_paused)
            || self.may_be_all_that_runs(placement, under_way, now)
        {
            Some(Verdict::Extend)
        } else {
            let is_lost = || {
                placement.clusters_of(under_way).1.iter().any(|it| self.is_down(it, now))
                    && self.brake(now).is_none()
            };
            (readiness.is_some() || is_lost()).then_some(Verdict::End(MoveOutcome::Abandoned))
        }
    }

    /// Ends a placement's moves that are over, and notes which clusters it is to leave.
    pub fn tend(&mut self, key: &PlacementKey, now: Timestamp) -> Vec<EndedMove> {
        let mut ended = Vec::new();
        loop {
            self.mend_moves(key, now);
            let Some(placement) = self.placements.get(key).cloned() else { return ended };
            let due = placement
                .moves
                .iter()
                .find_map(|it| Some((it, self.verdict_on(&placement, it, now)?)));
            let Some((under_way, verdict)) = due else { break };
            let (from, to) = placement.clusters_of(under_way);
            match verdict {
                Verdict::Extend => {
                    let give_up_time = now + self.config.moves.timeout;
                    self.edit_placement(key, now, |new| {
                        new.moves
                            .iter_mut()
                            .filter(|it| *it == under_way)
                            .for_each(|it| it.give_up_time = give_up_time);
                    });
                    continue;
                }
                Verdict::End(MoveOutcome::Finished) => self.finish_move(key, under_way, &to, now),
                Verdict::End(MoveOutcome::Abandoned) => {
                    let readiness = self.readiness(&placement, under_way, now);
                    let abandoned = AbandonedMove { from: from.clone(), to: to.clone(), readiness };
                    self.give_up_move(key, under_way, abandoned, now);
                }
            }
            if let Verdict::End(outcome) = verdict {
                ended.push(EndedMove { from, to, outcome });
            }
        }
        self.note_departures(key, now);
        self.leave_queue_if_met(key, now);
        ended
    }

    /// Stops listing a cluster, and releases the allocation there.
    pub(super) fn drop_part(
        &mut self,
        key: &PlacementKey,
        id: AllocationId,
        why: &str,
        now: Timestamp,
    ) {
        let own = self.allocations.live(Some(id)).cloned();
        let has_pods = own.as_ref().is_some_and(|it| it.observed_replicas > 0);
        self.edit_placement(key, now, |new| {
            let Some(part) = new.parts.extract_if(.., |it| it.allocation == id).next() else {
                return;
            };
            new.former.retain(|it| it.cluster != part.cluster);
            let has_failed = part.departure == Some(Departure::Failover);
            if has_pods || has_failed {
                new.former.push(FormerCluster {
                    cluster: part.cluster,
                    allocation: Some(id),
                    retry_time: None,
                    has_failed,
                });
            }
        });
        own.iter().for_each(|own| self.end_allocation(own, why.into(), false, now));
    }

    fn finish_move(&mut self, key: &PlacementKey, done: &Move, to: &[ClusterName], now: Timestamp) {
        self.edit_placement(key, now, |new| {
            new.moves.retain(|it| it != done);
            new.abandoned = None;
        });
        let why = match to {
            [] => "its placement needs fewer clusters".into(),
            to => format!("its placement has moved to {}", listed(to)),
        };
        done.from.iter().for_each(|old| self.drop_part(key, *old, &why, now));
    }

    fn give_up_move(
        &mut self,
        key: &PlacementKey,
        late: &Move,
        abandoned: AbandonedMove,
        now: Timestamp,
    ) {
        self.undo_move(
            key,
            late,
            "its pods did not become Ready in time, so its move was abandoned",
            now,
        );
        let retry_time = Some(now + self.config.moves.timeout);
        self.edit_placement(key, now, |new| {
            for cluster in &abandoned.to {
                let earlier = new.former.extract_if(.., |it| it.cluster == *cluster).next();
                let (allocation, has_failed) =
                    earlier.map(|it| (it.allocation, it.has_failed)).unwrap_or_default();
                new.former.push(FormerCluster {
                    cluster: cluster.clone(),
                    allocation,
                    retry_time,
                    has_failed,
                });
            }
            late.from.iter().for_each(|old| new.withdraw_request(*old));
            new.abandoned = Some(abandoned);
        });
    }

    /// Gives the new room back. The placement then waits to leave its old clusters, as it did before.
    pub(super) fn undo_move(
        &mut self,
        key: &PlacementKey,
        undone: &Move,
        why: &str,
        now: Timestamp,
    ) {
        self.edit_placement(key, now, |new| {
            new.moves.retain(|it| it != undone);
            new.waiting.get_or_insert_with(|| Waiting::new(new.ticket, now));
            new.forget_nominations();
        });
        for Arrival { allocation, before } in &undone.to {
            let Some(before) = before else {
                self.drop_part(key, *allocation, why, now);
                continue;
            };
            let Some(own) = self.allocations.live(Some(*allocation)).cloned() else { continue };
            let demand = own.workload.demand.changed(|_, component| {
                component.scale_to(
                    before
                        .get(&component.name)
                        .map_or(component.replicas, |it| component.replicas.min(*it)),
                );
            });
            self.shrink(&own, &Workload { demand, ..Workload::clone(&own.workload) }, now);
        }
        for old in &undone.from {
            if let Some(old) = self.allocations.live(Some(*old)).cloned() {
                self.edit_allocation(&old, |new| (new.replaced_by, new.handed_over) = (None, None));
            }
        }
    }

    /// Undoes the moves that an earlier spec asked for, and the present one does not.
    pub(super) fn call_off_needless_moves(&mut self, placement: &Placement, now: Timestamp) {
        let is_for_spec = |id: &AllocationId| {
            placement
                .part(*id)
                .is_some_and(|it| matches!(it.departure, Some(Departure::NotAllowed(_))))
        };
        for under_way in placement.moves.iter().filter(|it| it.from.iter().all(is_for_spec)) {
            if self.may_be_all_that_runs(placement, under_way, now) {
                continue;
            }
            let (key, savepoint) = (&placement.key, self.savepoint());
            self.undo_move(key, under_way, "its placement's spec no longer asks for the move", now);
            self.note_departures(key, now);
            let is_needless = self.placements.get(key).is_some_and(|after| {
                let is_leaving = |it: &Part| under_way.from.contains(&it.allocation);
                !after.parts.iter().any(|it| is_leaving(it) && it.departure.is_some())
                    && !self.spec_goal(after, now).dropped.iter().any(is_leaving)
                    && !after.moves.iter().any(|it| is_broken(after, it))
            });
            if is_needless { self.keep(savepoint) } else { self.roll_back_to(savepoint) }
        }
    }

    /// Undoes the moves that [are broken](is_broken). Undoing one may break another.
    pub(super) fn mend_moves(&mut self, key: &PlacementKey, now: Timestamp) {
        while let Some(placement) = self.placements.get(key)
            && let Some(broken) =
                placement.moves.iter().find(|it| is_broken(placement, it)).cloned()
        {
            self.undo_move(key, &broken, "the move that it was for was abandoned", now);
            self.note_departures(key, now);
        }
    }
}
