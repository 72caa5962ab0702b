//! Moves that an operator asks for: of one placement, or of all on a cluster that is drained.

use std::sync::Arc;

use berth_model::allocation::Allocation;
use berth_model::decision::{Action, Decision, Rejection, RejectionReason};
use berth_model::placement::{Departure, Part, Placement, PlacementKey};
use berth_model::{AllocationId, ClusterName, Error, Reason, Timestamp, listed};

use super::admission::{Admission, Occasion};
use super::departures::wait_to_leave;
use super::{Applied, Progress};
use crate::ledger::{Ledger, Reassignment};
use crate::schedule;

const HAS_VOLUMES: &str =
    "has volumes, whose data would stay behind: set abandon_volumes to let it move";

#[derive(Clone, Debug)]
pub struct MoveRequest {
    pub key: PlacementKey,
    /// It may be left out where there is only one choice.
    pub from: Option<ClusterName>,
    pub action: MoveAction,
}

#[derive(Clone, Debug)]
pub enum MoveAction {
    Start { to: Option<ClusterName> },
    Cancel,
}

fn forbidden(key: &PlacementKey, problem: impl std::fmt::Display) -> Error {
    Error::new(Reason::ForbiddenTransition, format!("placement {key} {problem}"))
}

fn is_made_by_move(placement: &Placement, part: &Part) -> bool {
    let mut arrivals = placement.moves.iter().flat_map(|it| &it.to);
    arrivals.any(|it| it.allocation == part.allocation && it.before.is_none())
}

fn part_to_leave<'a>(
    placement: &'a Placement,
    from: Option<&ClusterName>,
) -> Result<&'a Part, Error> {
    let (key, live) = (&placement.key, || placement.parts.iter().filter(|it| it.is_live()));
    let names = listed(live().map(|it| &it.cluster));
    // In the middle of its move, a placement on one cluster still has only the old one to leave.
    let is_meant =
        |part: &&Part| from.map_or(!is_made_by_move(placement, part), |from| part.cluster == *from);
    let mut matching = live().filter(is_meant);
    match (matching.next(), matching.next(), from) {
        (Some(part), None, _) => Ok(part),
        (Some(_), Some(_), _) => {
            Err(Error::invalid("from_cluster", format!("is required, since {key} is on {names}")))
        }
        (None, _, Some(from)) if placement.is_live() => {
            Err(forbidden(key, format!("runs on {names}, and has nothing running on {from}"))
                .at("from_cluster"))
        }
        (None, ..) => {
            Err(forbidden(key, format!("is {}, so it has nothing to move", placement.state())))
        }
    }
}

impl Ledger {
    /// Like [`Self::apply_placement`], it must be called under a savepoint.
    pub fn move_placement(
        &mut self,
        request: &MoveRequest,
        now: Timestamp,
    ) -> Result<Applied, Error> {
        self.move_and_try(request, Occasion::Call, now)
    }

    pub(super) fn move_and_try(
        &mut self,
        MoveRequest { key, from, action }: &MoveRequest,
        occasion: Occasion,
        now: Timestamp,
    ) -> Result<Applied, Error> {
        let placement = Arc::clone(self.placement(key)?);
        let MoveAction::Start { to } = action else {
            return Ok(Applied::at_once(self.cancel_moves(&placement, from.as_ref(), now)));
        };
        let part = part_to_leave(&placement, from.as_ref())?;
        let departure = Departure::Requested {
            to: to.clone(),
            knows_of_outage: self.is_down(&part.cluster, now),
        };
        if !placement.spec.may_move() {
            return Err(forbidden(key, HAS_VOLUMES));
        }
        if let Some(under_way) = placement.move_from(part.allocation) {
            let (_, targets) = placement.clusters_of(under_way);
            if to.as_ref().is_some_and(|to| !targets.contains(to)) {
                let (from, targets) = (&part.cluster, listed(targets));
                return Err(forbidden(
                    key,
                    format!("is moving from {from} to {targets}: cancel that first"),
                ));
            }
            return Ok(Applied::at_once(false));
        }
        if is_made_by_move(&placement, part) {
            return Err(forbidden(
                key,
                format!("is still moving to {}: wait, or cancel that", part.cluster),
            ));
        }
        if part.departure.as_ref() == Some(&departure) {
            return Ok(Applied::at_once(false));
        }
        to.iter().try_for_each(|to| self.check_target(&placement, part, to, now))?;
        self.edit_placement(key, now, |new| {
            new.abandoned = None;
            new.former.iter_mut().for_each(|it| it.retry_time = None);
        });
        self.ask_to_leave(key, part.allocation, departure, now);
        self.try_in_turn(key, occasion, true, now)
    }

    /// A cluster that does not exist gets the same answer as one outside its pool, which a tenant may not know.
    fn check_target(
        &self,
        placement: &Arc<Placement>,
        part: &Part,
        to: &ClusterName,
        now: Timestamp,
    ) -> Result<(), Error> {
        let (scope, mut siblings) = (
            self.scope_of(placement)?,
            self.move_goal(placement, &[part.allocation], now).siblings,
        );
        siblings.only = None;
        siblings.left.clear();
        let cluster = self
            .cluster(to)
            .ok()
            .filter(|_| scope.pool().is_none_or(|it| it.settings.clusters.contains(to)));
        let why = match cluster {
            None => Some("it is not among the clusters that the placement may use".into()),
            Some(cluster) => (schedule::check_bounds(cluster, scope, placement.spec.workload()))
                .and_then(|()| siblings.check_allowed(cluster))
                .err()
                .map(|it| it.to_string()),
        };
        why.map_or(Ok(()), |why| {
            Err(forbidden(&placement.key, format!("cannot move to {to}: {why}")).at("to_cluster"))
        })
    }

    fn ask_to_leave(
        &mut self,
        key: &PlacementKey,
        id: AllocationId,
        departure: Departure,
        now: Timestamp,
    ) {
        self.edit_placement(key, now, |new| {
            if new
                .part_mut(id)
                .is_some_and(|it| it.departure.replace(departure.clone()) != Some(departure))
            {
                new.forget_nominations();
                wait_to_leave(new, now);
            }
        });
        self.note_departures(key, now);
    }

    /// Returns whether there was any. A move whose cause lasts starts again.
    fn cancel_moves(
        &mut self,
        placement: &Placement,
        from: Option<&ClusterName>,
        now: Timestamp,
    ) -> bool {
        let (key, mut has_changed) = (&placement.key, false);
        for part in placement.parts.iter().filter(|it| from.is_none_or(|from| it.cluster == *from))
        {
            if let Some(under_way) =
                self.placements.get(key).and_then(|it| it.move_from(part.allocation)).cloned()
            {
                self.undo_move(key, &under_way, "the move that it was for was cancelled", now);
                has_changed = true;
            }
            has_changed |= matches!(part.departure, Some(Departure::Requested { .. }));
            self.edit_placement(key, now, |new| new.withdraw_request(part.allocation));
        }
        self.mend_moves(key, now);
        self.note_departures(key, now);
        self.leave_queue_if_met(key, now);
        has_changed
    }

    /// The allocation that a move from this one leads to.
    pub(in crate::ledger) fn successor_of(&self, old: &Allocation) -> Option<&Arc<Allocation>> {
        let to = &self.placement_of(&old.workload)?.move_from(old.id)?.to;
        let own = self.allocations.get(old.id).and_then(|it| it.replaced_by);
        self.allocations.live(own).or_else(|| self.allocations.live(Some(to.last()?.allocation)))
    }

    /// Has a placement leave a cluster that is drained: at once, or when there is room.
    pub(in crate::ledger) fn drain_part(
        &mut self,
        old: &Arc<Allocation>,
        why: &str,
        now: Timestamp,
    ) -> Option<Reassignment> {
        let placement =
            Arc::clone(self.placement_of(&old.workload).filter(|it| it.part(old.id).is_some())?);
        let (key, mut progress) = (&placement.key, Progress::default());
        let mut admission = Admission::Met;
        self.edit_placement(key, now, |new| {
            new.part_mut(old.id).into_iter().for_each(|it| it.is_drained = true)
        });
        if placement.move_from(old.id).is_none() {
            self.ask_to_leave(key, old.id, Departure::Drain, now);
            admission = match placement.spec.may_move() {
                true => self.admit_move(key, &[old.id], Occasion::Call, None, &mut progress, now),
                false => Admission::Barred(forbidden(key, HAS_VOLUMES)),
            };
            self.leave_queue_if_met(key, now);
        }
        let mut decision = match admission {
            Admission::Refused(refusal) => Some(*refusal),
            Admission::Barred(error) => {
                let mut refusal =
                    Decision::new(Action::Place, Arc::clone(&old.workload), None, now);
                let (cluster, reason) = (old.cluster.clone(), RejectionReason::CannotPlaceAgain);
                refusal.rejections.push(Rejection {
                    cluster,
                    reason,
                    message: error.message,
                    saved_for: None,
                });
                Some(refusal)
            }
            Admission::Met | Admission::Paused(_) | Admission::Unfinished => {
                progress.decisions.pop()
            }
        };
        if let Some(decision) = &mut decision {
            decision.id = decision.id.or_else(|| Some(self.identify(decision)));
            decision.fallback_reason = Some(why.into());
        }
        let replacement = self.successor_of(old).or_else(|| {
            self.allocations.live(decision.as_ref().filter(|it| it.refusal().is_none())?.allocation)
        });
        Some(Reassignment {
            old: Arc::clone(self.allocations.get(old.id)?),
            replacement: replacement.cloned(),
            decision,
            other_decisions: progress.decisions,
            warnings: Vec::new(),
        })
    }
}
