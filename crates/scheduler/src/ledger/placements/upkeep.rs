//! Keeps placements in step with their allocations, their clusters and the time.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_model::Timestamp;
use berth_model::allocation::{Allocation, AllocationState};
use berth_model::placement::{
    Landing, Loss, LossCause, Part, PartState, Placement, PlacementKey, Waiting,
};

use super::PlacementIndex;
use super::goal::has_size;
use super::moving::is_broken;
use crate::ledger::{Ledger, ROWS_AT_ONCE};

/// So that the leader's memory does not grow with the rate at which Jobs finish.
const MAX_ENDED: usize = 100_000;

impl Ledger {
    /// `None` if the part is lost.
    fn state_of(&self, part: &Part) -> Option<PartState> {
        let allocation = self.allocations.get(part.allocation);
        let has_finished =
            allocation.is_some_and(|it| it.state == AllocationState::Released && it.has_finished());
        match allocation.map(|it| it.state) {
            _ if !part.is_live() => self.clusters.contains(&part.cluster).then_some(part.state),
            _ if has_finished => {
                self.clusters.contains(&part.cluster).then_some(PartState::Finished)
            }
            Some(AllocationState::Paused) => Some(PartState::Paused),
            state => state.filter(|it| it.is_live()).map(|_| PartState::Running),
        }
    }

    fn has_landed(&self, landing: &Landing) -> bool {
        self.allocations.live(Some(landing.allocation)).is_none_or(|it| it.hold.is_none())
    }

    fn is_in_step(&self, placement: &Placement) -> bool {
        placement.parts.iter().all(|part| self.state_of(part) == Some(part.state))
            && !placement.landings.iter().any(|it| self.has_landed(it))
            && placement.nominations().iter().all(|it| self.clusters.contains(&it.cluster))
    }

    /// Whether the Jobs that have just finished there are not those that its spec waits to run.
    fn has_run_other_work(&self, placement: &Placement, part: &Part) -> bool {
        let is_outdated = |it: &Arc<Allocation>| {
            !has_size(
                it,
                &placement.spec.workload_with(&placement.spec.share_in(&it.workload.demand)),
            )
        };
        placement.waiting.is_some()
            && self.allocations.get(part.allocation).is_some_and(is_outdated)
    }

    fn loss_of(&self, part: &Part) -> Loss {
        let has_failed = self
            .allocations
            .get(part.allocation)
            .is_some_and(|it| it.state == AllocationState::Failed);
        let cause = if has_failed { LossCause::Failed } else { LossCause::Released };
        Loss { cluster: part.cluster.clone(), allocation: part.allocation, cause }
    }

    /// It changes only the record, since it runs while an allocation is written.
    fn bring_in_step(&mut self, key: &PlacementKey, now: Timestamp) {
        let Some(old) = self.placements.get(key).filter(|it| !self.is_in_step(it)) else { return };
        let mut new = Placement { parts: Vec::new(), update_time: now, ..Placement::clone(old) };
        for part in &old.parts {
            match self.state_of(part) {
                Some(PartState::Finished) if part.is_live() => {
                    let state = if self.has_run_other_work(old, part) {
                        PartState::Due
                    } else {
                        PartState::Finished
                    };
                    new.parts.push(Part {
                        state,
                        departure: None,
                        is_drained: false,
                        ..part.clone()
                    });
                    new.forget_nominations();
                }
                Some(state) => new.parts.push(Part { state, ..part.clone() }),
                // What takes over from it has its room already.
                None if old.move_from(part.allocation).is_some() => {
                    new.moves.iter_mut().for_each(|it| it.from.retain(|id| *id != part.allocation));
                    new.moves.retain(|it| !it.from.is_empty());
                }
                None if part.is_live() => {
                    (new.loss, new.has_given_up) = (Some(self.loss_of(part)), false);
                    new.waiting = Some(Waiting::new(old.ticket, now));
                }
                None => {}
            }
        }
        new.has_given_up &= new.is_live() || !old.is_live();
        new.landings.retain(|it| !self.has_landed(it));
        if !new.nominations().iter().all(|it| self.clusters.contains(&it.cluster)) {
            new.forget_nominations();
        }
        new.revise(old);
        if new.moves.iter().any(|it| is_broken(&new, it)) {
            self.out_of_step.insert(key.clone());
        }
        self.write_placement(new);
    }

    /// For an allocation that has just been written.
    pub(in crate::ledger) fn follow_allocation(&mut self, allocation: &Allocation) {
        if allocation.workload.is_of_placement
            && let Some(placement) = self.placement_of(&allocation.workload).cloned()
        {
            self.bring_in_step(
                &placement.key,
                allocation.end_time.unwrap_or(placement.update_time),
            );
        }
    }

    /// After a cluster has gone, or 0.1.0 may have led. They are left to [`Self::catch_up`].
    pub(in crate::ledger) fn find_placements_out_of_step(&mut self) {
        let found = self
            .placements
            .all
            .values()
            .filter(|it| !self.is_in_step(it) || it.moves.iter().any(|own| is_broken(it, own)));
        let found: Vec<_> = found.map(|it| it.key.clone()).collect();
        self.out_of_step.extend(found);
    }

    pub(in crate::ledger) fn catch_up_placements(&mut self, now: Timestamp) {
        while self.pending_rows() < ROWS_AT_ONCE {
            if let Some(key) = self.out_of_step.pop_first() {
                self.bring_in_step(&key, now);
                self.mend_moves(&key, now);
                self.leave_queue_if_met(&key, now);
            } else if let Some((_, key)) =
                self.placements.by_give_up_time.get_min().filter(|it| it.0 <= now).cloned()
            {
                self.withdraw_nominations(&key, now);
                self.edit_placement(&key, now, |new| {
                    (new.waiting, new.has_given_up) = (None, true)
                });
            } else if let Some((_, key)) =
                self.placements.by_landing_end.get_min().filter(|it| it.0 <= now).cloned()
            {
                self.edit_placement(&key, now, |new| new.landings.retain(|it| now < it.end_time));
            } else {
                return;
            }
        }
    }

    /// Deletes a commit's worth of those that have no owner, and ended before `cutoff` or are too
    /// many. Returns whether there may be more.
    pub fn delete_ended_placements(&mut self, cutoff: Timestamp, now: Timestamp) -> bool {
        let ended = &self.placements.by_end_time;
        let surplus = ended.len().saturating_sub(MAX_ENDED);
        let old =
            ended.iter().enumerate().take_while(|(place, it)| *place < surplus || it.0 < cutoff);
        let keys: Vec<_> = old.map(|(_, it)| it.1.clone()).take(ROWS_AT_ONCE / 4).collect();
        for key in &keys {
            self.edit_placement(key, now, Placement::delete);
        }
        !keys.is_empty()
    }

    pub(in crate::ledger) fn audit_placements(&self) -> Vec<String> {
        let (all, mut faults) = (&self.placements.all, Vec::new());
        if PlacementIndex::of(all.values().map(Arc::clone)) != self.placements {
            faults.push("the placements' indexes differ from a recount".into());
        }
        for placement in all.values().filter(|it| !self.out_of_step.contains(&it.key)) {
            if !self.is_in_step(placement) {
                faults.push(format!("placement {} is not as its allocations are", placement.key));
            }
            let clusters = BTreeSet::from_iter(placement.parts.iter().map(|it| &it.cluster));
            if clusters.len() < placement.parts.len() {
                faults.push(format!("placement {} lists a cluster twice", placement.key));
            }
            if placement.departing().next().is_some() && placement.waiting.is_none() {
                faults.push(format!("placement {} is to move, and does not wait", placement.key));
            }
        }
        for Allocation { id, workload, .. } in
            self.allocations.iter().map(|it| &**it).filter(|it| it.state.is_live())
        {
            let part = self.placement_of(workload).and_then(|it| it.part(*id));
            if workload.is_of_placement != part.is_some_and(Part::is_live) {
                faults.push(format!("allocation {id} and the placement of its name disagree"));
            }
        }
        faults
    }
}
