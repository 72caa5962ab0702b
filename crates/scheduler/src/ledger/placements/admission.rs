//! Tries to give one waiting placement what it needs: other room for each cluster that it is to
//! leave, and then what its spec asks. Each of those stands or falls alone.

use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::Allocation;
use berth_model::decision::{Action, Decision};
use berth_model::placement::{Departure, Part, Placement, PlacementKey};
use berth_model::{AllocationId, Error, Reason, Timestamp};

use super::arrangement::Setback;
use super::failover::Pause;
use super::goal::Goal;
use crate::ledger::{Ledger, Scheduled};

/// What a step has done for a placement.
#[derive(Debug, Default)]
pub struct Progress {
    /// To be recorded. A refusal is not among them.
    pub decisions: Vec<Decision>,
    /// How long it had waited, if it has left the queue with its room.
    pub waited: Option<Duration>,
    /// Whether its clusters or their sizes have changed, which needs no decision where one only goes.
    pub(super) has_arranged: bool,
}

/// Who tries it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    /// Only the queue starts a failover, so that those go by priority.
    Queue,
    Call,
    /// A dry run, which is as if none waited.
    Rehearsal,
}

pub(super) enum Admission {
    Met,
    /// The decision has no id.
    Refused(Box<Decision>),
    Barred(Error),
    Paused(Pause),
    /// It has been served in part, and the rest is for another step.
    Unfinished,
}

impl Admission {
    /// The first thing that stands in the way.
    fn or(self, later: Self) -> Self {
        if matches!(self, Self::Met) { later } else { self }
    }
}

fn names_its_target(part: &Part) -> bool {
    matches!(part.departure, Some(Departure::Requested { to: Some(_), .. }))
}

/// A move that is under way must be undone before one of its new clusters can be left.
fn can_go_with_others(placement: &Placement, part: &Part) -> bool {
    !names_its_target(part) && !placement.is_moving_to(part.allocation)
}

impl Ledger {
    /// Looks for new clusters only at the positions `among`, if given, and then explains no more than it must.
    pub(super) fn admit(
        &mut self,
        key: &PlacementKey,
        occasion: Occasion,
        among: Option<&[usize]>,
        progress: &mut Progress,
        now: Timestamp,
    ) -> Admission {
        let placement = match self.prepare(key, progress, now) {
            Ok(placement) => placement,
            Err(error) => return Admission::Barred(error),
        };
        if let Err(error) = self.check_confirmed(&placement) {
            self.impose_spec(key, now);
            self.leave_queue_if_met(key, now);
            return Admission::Barred(error);
        }
        let (mut admission, mut present) = (Admission::Met, Some(Arc::clone(&placement)));
        if placement.departing().next().is_some() {
            admission = self.admit_moves(&placement, occasion, among, progress, now);
            present = self.placements.get(key).cloned();
        }
        if let Some(present) = present.filter(|it| !it.has_given_up) {
            admission =
                admission.or(self.pursue(self.spec_goal(&present, now), among, progress, now));
        }
        // One that had nothing has left the queue with its allocations, which are as its spec says.
        if !placement.parts.is_empty() {
            self.impose_spec(key, now);
            self.leave_queue_if_met(key, now);
        }
        if matches!(admission, Admission::Met) {
            let waiting = placement.waiting.as_ref().filter(|_| !progress.decisions.is_empty());
            progress.waited = waiting.map(|it| now.since(it.since));
        }
        admission
    }

    /// Gives it the size of its spec if that needs no new cluster, whether or not it is confirmed.
    pub(super) fn resize_in_place(
        &mut self,
        key: &PlacementKey,
        now: Timestamp,
    ) -> Result<Vec<Decision>, Error> {
        let (placement, mut progress) = (Arc::clone(self.placement(key)?), Progress::default());
        self.pursue(self.spec_goal(&placement, now), Some(&[]), &mut progress, now);
        Ok(progress.decisions)
    }

    fn prepare(
        &mut self,
        key: &PlacementKey,
        progress: &mut Progress,
        now: Timestamp,
    ) -> Result<Arc<Placement>, Error> {
        let placement = self.placement(key)?;
        // Most are such, and a long queue makes each look at the index count.
        if placement.is_blank() && self.namesakes(placement.spec.workload()).is_empty() {
            return Ok(Arc::clone(placement));
        }
        // A leader of 0.1.0 may have given its name away.
        if let Some(decision) = self.take_over(key, now)? {
            progress.decisions.push(decision);
            progress.has_arranged = true;
        }
        self.mend_moves(key, now);
        // A cluster that has just come back is not to be left.
        self.note_departures(key, now);
        self.placement(key).cloned()
    }

    fn pursue(
        &mut self,
        goal: Goal,
        among: Option<&[usize]>,
        progress: &mut Progress,
        now: Timestamp,
    ) -> Admission {
        if !goal.is_move() && goal.is_met() {
            return Admission::Met;
        }
        // A rehearsal's fits are recalled by allocation, so one that this step has made is not resized in it.
        if goal.spec().is_divided()
            && progress.decisions.iter().any(|it| it.action == Action::Place)
        {
            return Admission::Unfinished;
        }
        match self.arrange(goal, among, now) {
            Ok(decisions) => {
                progress.decisions.extend(decisions);
                progress.has_arranged = true;
                Admission::Met
            }
            Err(Setback::Refused(refusal)) => Admission::Refused(refusal),
            Err(Setback::Barred(error)) => Admission::Barred(error),
        }
    }

    fn admit_moves(
        &mut self,
        placement: &Arc<Placement>,
        occasion: Occasion,
        among: Option<&[usize]>,
        progress: &mut Progress,
        now: Timestamp,
    ) -> Admission {
        // A cluster that it no longer needs is not replaced.
        let (key, fewer) = (&placement.key, self.spec_goal(placement, now));
        if !fewer.dropped.is_empty() && !placement.has_given_up {
            self.pursue(fewer, among, progress, now);
        }
        let together = placement.departing().filter(|it| can_go_with_others(placement, it));
        let together = Vec::from_iter(together.map(|it| it.allocation));
        if placement.spec.is_divided() && together.len() > 1 {
            self.admit_move(key, &together, occasion, among, progress, now);
        }
        placement.departing().fold(Admission::Met, |admission, part| {
            admission.or(self.admit_move(key, &[part.allocation], occasion, among, progress, now))
        })
    }

    fn still_departing(
        &self,
        key: &PlacementKey,
        among: &[AllocationId],
    ) -> Option<(Arc<Placement>, Vec<AllocationId>)> {
        let placement = self.placements.get(key)?;
        let ids = Vec::from_iter(
            placement.departing().map(|it| it.allocation).filter(|it| among.contains(it)),
        );
        (!ids.is_empty()).then(|| (Arc::clone(placement), ids))
    }

    /// Starts one move, from those of these allocations that still wait for it.
    pub(super) fn admit_move(
        &mut self,
        key: &PlacementKey,
        from: &[AllocationId],
        occasion: Occasion,
        among: Option<&[usize]>,
        progress: &mut Progress,
        now: Timestamp,
    ) -> Admission {
        let Some((placement, mut from)) = self.still_departing(key, from) else {
            return Admission::Met;
        };
        let parts = from.iter().filter_map(|it| placement.part(*it));
        let failed = Vec::from_iter(parts.filter(|it| it.departure == Some(Departure::Failover)));
        let pause = failed.iter().find_map(|it| self.pause_of(&placement, it, now));
        let is_out_of_turn = !failed.is_empty() && occasion == Occasion::Call;
        if let Some(pause) = pause.or(is_out_of_turn.then_some(Pause::Rate)) {
            return Admission::Paused(pause);
        }

        // A move to a cluster that is itself to be left starts over, but only if there is other room.
        let misled = placement.moves.iter().filter(|it| from.iter().any(|id| it.leads_to(*id)));
        let misled = Vec::from_iter(misled);
        if misled.iter().any(|it| self.may_be_all_that_runs(&placement, it, now)) {
            let problem = "its move must end first, since the new pods may be all that runs";
            return Admission::Barred(Error::new(Reason::ForbiddenTransition, problem));
        }
        let savepoint = self.savepoint();
        for under_way in misled {
            self.undo_move(key, under_way, "the move that it was for has gone elsewhere", now);
            // A request for that very cluster can no longer be met.
            let names_it = |id: &&AllocationId| placement.part(**id).is_some_and(names_its_target);
            for old in under_way.from.iter().filter(names_it) {
                self.edit_placement(key, now, |new| new.withdraw_request(*old));
            }
            self.mend_moves(key, now);
            self.note_departures(key, now);
            from.extend(&under_way.from);
        }
        let admission =
            self.still_departing(key, &from).map_or(Admission::Met, |(placement, from)| {
                self.pursue(self.move_goal(&placement, &from, now), among, progress, now)
            });
        if !matches!(admission, Admission::Met) {
            self.roll_back_to(savepoint);
            return admission;
        }
        if !failed.is_empty() {
            self.count_failover(now);
        }
        self.keep(savepoint);
        progress.has_arranged = true;
        admission
    }

    /// For a placement that may have nothing left to wait for.
    pub(super) fn leave_queue_if_met(&mut self, key: &PlacementKey, now: Timestamp) {
        let waits = |it: &&Arc<Placement>| {
            (it.waiting.is_some() || it.has_given_up) && it.departing().next().is_none()
        };
        let Some(placement) = self.placements.get(key).filter(waits) else { return };
        let is_met = self.has_size_of_spec(placement, now);
        self.edit_placement(key, now, |new| match is_met {
            true => (new.waiting, new.loss, new.has_given_up) = (None, None, false),
            false => drop(new.waiting.take_if(|_| new.has_given_up)),
        });
    }

    /// For a call that has just ended an allocation, and places others again at once. `None` if it
    /// was no placement's, or that is not waiting for another, or may not have one now.
    pub(in crate::ledger) fn admit_again(
        &mut self,
        ended: &Allocation,
        now: Timestamp,
    ) -> Option<Scheduled> {
        let placement =
            self.placement_of(&ended.workload).filter(|_| ended.workload.is_of_placement)?;
        let has_lost_it = placement.loss.as_ref().is_some_and(|it| it.allocation == ended.id);
        let key =
            placement.waiting.as_ref().filter(|_| has_lost_it).map(|_| placement.key.clone())?;
        let mut progress = Progress::default();
        let admission = self.admit(&key, Occasion::Call, None, &mut progress, now);
        let is_made_up_for = self.placements.get(&key)?.loss.is_none();
        let decision = match admission {
            Admission::Refused(mut refusal) if !is_made_up_for || progress.decisions.is_empty() => {
                self.identify(&mut refusal);
                *refusal
            }
            _ => progress.decisions.pop()?,
        };
        let allocation = self
            .allocations
            .live(decision.allocation)
            .filter(|_| decision.refusal().is_none())
            .cloned();
        Some(Scheduled { decision, allocation, others: progress.decisions })
    }
}
