//! Keeps placements in step with their allocations, their clusters and the time.

use std::sync::Arc;

use berth_model::Timestamp;
use berth_model::allocation::{Allocation, AllocationState};
use berth_model::placement::{
    Landing, Loss, LossCause, Part, PartState, Placement, PlacementKey, Waiting,
};

use super::PlacementIndex;
use crate::ledger::{Ledger, ROWS_AT_ONCE};

/// So that the leader's memory does not grow with the rate at which Jobs finish.
const MAX_ENDED: usize = 100_000;

impl Ledger {
    /// `None` if the part is lost.
    fn state_of(&self, part: &Part) -> Option<PartState> {
        let allocation = self.allocations.get(part.allocation);
        let has_finished = part.state == PartState::Finished
            || allocation
                .is_some_and(|it| it.state == AllocationState::Released && it.has_finished());
        match allocation.map(|it| it.state) {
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
            && placement.landing.as_ref().is_none_or(|it| !self.has_landed(it))
            && placement.nomination().is_none_or(|it| self.clusters.contains(&it.cluster))
    }

    fn bring_in_step(&mut self, key: &PlacementKey, now: Timestamp) {
        let Some(old) = self.placements.get(key).filter(|it| !self.is_in_step(it)) else { return };
        let mut new = Placement { parts: Vec::new(), update_time: now, ..Placement::clone(old) };
        for part in &old.parts {
            let state = self.state_of(part);
            new.parts.extend(state.map(|state| Part { state, ..part.clone() }));
            if part.state != PartState::Finished && state.is_none() {
                let has_failed = self
                    .allocations
                    .get(part.allocation)
                    .is_some_and(|it| it.state == AllocationState::Failed);
                let cause = if has_failed { LossCause::Failed } else { LossCause::Released };
                new.loss = Some(Loss {
                    cluster: part.cluster.clone(),
                    allocation: part.allocation,
                    cause,
                });
                new.waiting = Some(Waiting::new(old.ticket, now));
            }
        }
        if old.live_part().is_some() && new.live_part().is_none() {
            (new.has_given_up, new.misplacement) = (false, None);
        }
        new.landing.take_if(|it| self.has_landed(it));
        if let Some(waiting) = &mut new.waiting {
            waiting.nomination.take_if(|it| !self.clusters.contains(&it.cluster));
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
        let found = self.placements.all.values().filter(|it| !self.is_in_step(it));
        let found: Vec<_> = found.map(|it| it.key.clone()).collect();
        self.out_of_step.extend(found);
    }

    pub(in crate::ledger) fn catch_up_placements(&mut self, now: Timestamp) {
        while self.pending_rows() < ROWS_AT_ONCE {
            if let Some(key) = self.out_of_step.pop_first() {
                self.bring_in_step(&key, now);
            } else if let Some((_, key)) =
                self.placements.by_give_up_time.get_min().filter(|it| it.0 <= now).cloned()
            {
                self.withdraw_nomination(&key, now);
                self.edit_placement(&key, now, |new| {
                    (new.waiting, new.has_given_up) = (None, true)
                });
            } else if let Some((_, key)) =
                self.placements.by_landing_end.get_min().filter(|it| it.0 <= now).cloned()
            {
                self.edit_placement(&key, now, |new| new.landing = None);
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
            self.edit_placement(key, now, |new| (new.is_deleted, new.parts) = (true, Vec::new()));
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
        }
        for Allocation { id, workload, .. } in
            self.allocations.iter().map(|it| &**it).filter(|it| it.state.is_live())
        {
            let part = self.placement_of(workload).and_then(|it| it.live_part());
            if workload.is_of_placement != part.is_some_and(|part| part.allocation == *id) {
                faults.push(format!("allocation {id} and the placement of its name disagree"));
            }
        }
        faults
    }
}
