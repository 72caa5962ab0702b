//! Carries out one goal of a placement: all its allocations and resizes, or none.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_model::allocation::Allocation;
use berth_model::decision::{Decision, Outcome};
use berth_model::placement::{Arrival, Departure, Landing, LossCause, Move, Part, Placement};
use berth_model::tenant::QuotaUse;
use berth_model::{AllocationId, ClusterName, ComponentName, Error, Reason, Timestamp};

use super::division::{Division, NoDivision, Outlook};
use super::goal::{Goal, Slot};
use crate::ledger::{AllocationRequest, Ledger};
use crate::schedule::{Scope, Siblings};

/// A deploy tool may take this long to act.
const LANDING: Duration = Duration::from_mins(30);
/// For this long after an outage, a move goes to a cluster only if no other has room.
const CONVALESCENCE: Duration = Duration::from_mins(10);

pub(super) enum Setback {
    /// The decision has no id.
    Refused(Box<Decision>),
    /// Its tenant is suspended, or its pool or its name cannot be used.
    Barred(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Barred(error)
    }
}

pub(super) fn request_for(placement: &Placement, share: &[u32]) -> AllocationRequest {
    AllocationRequest {
        warnings: placement.spec.warnings(),
        ..placement.spec.workload_with(share).into()
    }
}

impl Ledger {
    /// A placement grows where it is even if its pool cannot be used.
    pub(super) fn scope_of(&self, placement: &Placement) -> Result<Scope<'_>, Error> {
        match self.pool_scope(placement.spec.workload()) {
            Err(_) if placement.is_live() => Ok(Scope::Nobody("its pool cannot be used")),
            other => other,
        }
    }

    /// `among` is as for [`Self::admit`]. Returns the decisions, which are to be recorded.
    pub(super) fn arrange(
        &mut self,
        mut goal: Goal,
        among: Option<&[usize]>,
        now: Timestamp,
    ) -> Result<Vec<Decision>, Setback> {
        let avoided = self.avoided(&goal, now);
        if !avoided.is_empty() {
            let siblings = goal.siblings.clone();
            for (cluster, why) in avoided {
                goal.siblings.barred.entry(cluster).or_insert(why);
            }
            if let Ok(decisions) = self.arrange_or_undo(&goal, among, now) {
                return Ok(decisions);
            }
            goal.siblings = siblings;
        }
        self.arrange_or_undo(&goal, among, now)
    }

    /// The clusters that it goes to only if no other will do.
    fn avoided(&self, goal: &Goal, now: Timestamp) -> Vec<(ClusterName, &'static str)> {
        let failed = goal.placement.loss.iter().filter(|it| it.cause == LossCause::Failed);
        let mut avoided =
            Vec::from_iter(failed.map(|it| (it.cluster.clone(), "this workload has failed there")));
        if goal.is_move() {
            let shaky =
                self.clusters.iter().filter(|it| it.outage.has_ended_since(now - CONVALESCENCE));
            avoided.extend(
                shaky.map(|it| {
                    (it.cluster.name.clone(), "it was unhealthy in the last ten minutes")
                }),
            );
        }
        avoided
    }

    fn arrange_or_undo(
        &mut self,
        goal: &Goal,
        among: Option<&[usize]>,
        now: Timestamp,
    ) -> Result<Vec<Decision>, Setback> {
        let (slots, no_division) = match goal.spec().is_divided() {
            true => self.divide(goal, self.scope_of(&goal.placement)?, now),
            false => (Some(goal.slots_of_copies()), None),
        };
        let (savepoint, mut made) = (self.savepoint(), Vec::new());
        let outcome = match &slots {
            Some(slots) => self.carry_out_all(goal, slots, among, &mut made, now),
            None => Err(Setback::Refused(self.bare_refusal(goal, now).into())),
        };
        let Err(mut setback) = outcome else {
            self.keep(savepoint);
            if goal.spec().may_have_several() {
                self.explain_set(&goal.placement.key, &mut made);
            }
            return Ok(made);
        };
        self.roll_back_to(savepoint);
        if let Setback::Refused(refusal) = &mut setback {
            refusal.id = None;
            if among.is_none() {
                self.explain_shortfall(goal, &made, no_division, refusal);
            }
        }
        Err(setback)
    }

    /// Where no division fits, it gives an even one, if the clusters that are open allow any.
    fn divide(
        &self,
        goal: &Goal,
        scope: Scope<'_>,
        now: Timestamp,
    ) -> (Option<Vec<Slot>>, Option<NoDivision>) {
        let division = Division::new(self, (goal, scope), Outlook::Now, now);
        let seats =
            Vec::from_iter(goal.seats.iter().map(|it| (it.cluster.clone(), it.share.clone())));
        let key =
            (goal.placement.key.clone(), seats, goal.totals.clone(), goal.siblings.barred.len());
        match self.effort.remember(key, || division.fewest()) {
            Ok(slots) => (Some(slots), None),
            Err(no_division) => (division.evenly(), Some(no_division)),
        }
    }

    fn carry_out_all(
        &mut self,
        goal: &Goal,
        slots: &[Slot],
        among: Option<&[usize]>,
        made: &mut Vec<Decision>,
        now: Timestamp,
    ) -> Result<(), Setback> {
        let (placement, spec) = (&goal.placement, goal.spec());
        if goal.is_move() {
            self.check_active(spec.workload())?;
        }
        if goal.strands_volumes(slots) {
            let problem = "its spec would take replicas to another cluster, and it has volumes: set abandon_volumes to allow that";
            return Err(Error::new(Reason::InvalidField, problem).into());
        }
        let lingering = self.shed_surplus(goal, now);
        if spec.is_divided() {
            goal.leaving.iter().for_each(|old| self.hand_over_all(spec, old));
        }

        let (mut siblings, mut replaced) = (goal.siblings.clone(), goal.leaving.iter());
        let (mut arrivals, is_one_of_several) = (Vec::new(), slots.len() > 1);
        for slot in slots {
            let seat = slot.cluster.as_ref().and_then(|it| goal.seat_on(it));
            let own = seat.and_then(|it| self.allocations.live(Some(it.own.as_ref()?.id))).cloned();
            let decision = match &own {
                Some(own) => self.resize_for(own, &spec.workload_with(&slot.share), now)?,
                None => {
                    let replaces = replaced.next().map(|it| it.id);
                    let request =
                        AllocationRequest { replaces, ..request_for(placement, &slot.share) };
                    let pinned =
                        slot.cluster.clone().map(|it| pinned_to(it, seat.is_some(), &siblings));
                    self.allocate_part(request, pinned.as_ref().unwrap_or(&siblings), among, now)?
                }
            };
            let (Outcome::Placed, Some(allocation), Some(cluster)) =
                (decision.outcome, decision.allocation, decision.cluster())
            else {
                return Err(Setback::Refused(decision.into()));
            };
            if is_one_of_several {
                siblings.add(self.cluster(cluster)?);
                own.iter()
                    .filter(|_| spec.is_divided())
                    .for_each(|it| self.hand_over_lingering(it));
            }
            let before = own.as_deref().map(replicas_of);
            arrivals.push((cluster.clone(), Arrival { allocation, before }));
            made.push(decision);
        }
        // Now that the rest is admitted, the pods that are to go count again until they have.
        for (_, resized) in
            arrivals.iter().filter(|(_, it)| spec.is_divided() && it.before.is_some())
        {
            self.set_handed_over(resized.allocation, QuotaUse::default());
        }
        self.note_arrivals(goal, &arrivals, made.last(), now);
        self.note_move(goal, lingering, arrivals.into_iter().map(|(_, it)| it).collect(), now);
        Ok(())
    }

    fn note_arrivals(
        &mut self,
        goal: &Goal,
        arrivals: &[(ClusterName, Arrival)],
        last: Option<&Decision>,
        now: Timestamp,
    ) {
        let is_held = |id| self.allocations.live(Some(id)).is_some_and(|it| it.hold.is_some());
        let landing = arrivals
            .iter()
            .filter(|(_, it)| !goal.placement.nominations().is_empty() && is_held(it.allocation));
        let landings = Vec::from_iter(landing.map(|(cluster, it)| Landing {
            cluster: cluster.clone(),
            allocation: it.allocation,
            end_time: now + LANDING,
        }));
        self.edit_placement(&goal.placement.key, now, |new| {
            new.landings.retain(|old| landings.iter().all(|it| it.cluster != old.cluster));
            new.landings.extend(landings);
            for (cluster, Arrival { allocation, .. }) in
                arrivals.iter().filter(|(_, it)| it.before.is_none())
            {
                let part = Part::new(cluster.clone(), *allocation);
                new.former.retain(|it| it.cluster != *cluster);
                match new.parts.iter_mut().find(|it| it.cluster == *cluster) {
                    Some(finished) => *finished = part,
                    None => new.parts.push(part),
                }
            }
            new.forget_nominations();
            new.decision = last.and_then(|it| it.id).or(new.decision);
            if !goal.is_move() {
                new.loss = None;
                // It saves writing the record twice.
                new.waiting.take_if(|_| goal.placement.departing().next().is_none());
            }
        });
    }

    /// For a surplus that is `lingering`, the new room is what the spec asks, and so is never given back.
    fn note_move(
        &mut self,
        goal: &Goal,
        lingering: Vec<AllocationId>,
        to: Vec<Arrival>,
        now: Timestamp,
    ) {
        let (from, give_up_time) = match goal.is_move() {
            true => {
                (goal.leaving.iter().map(|it| it.id).collect(), now + self.config.moves.timeout)
            }
            false if lingering.is_empty() => return,
            false => (lingering, Timestamp::NEVER),
        };
        let surplus = Departure::surplus(goal.spec());
        self.edit_placement(&goal.placement.key, now, |new| {
            for part in new.parts.iter_mut().filter(|it| from.contains(&it.allocation)) {
                part.departure.get_or_insert_with(|| surplus.clone());
            }
            new.moves.push(Move { from, to, start_time: now, give_up_time });
        });
    }
}

pub(super) fn replicas_of(allocation: &Allocation) -> BTreeMap<ComponentName, u32> {
    allocation
        .workload
        .demand
        .components()
        .iter()
        .map(|it| (it.name.clone(), it.replicas))
        .collect()
}

fn pinned_to(cluster: ClusterName, has_run_there: bool, siblings: &Siblings) -> Siblings {
    match has_run_there {
        true => Siblings { only: Some(("its Jobs run again on", cluster)), ..Siblings::default() },
        false => Siblings {
            only: Some(("this share of the replicas is for", cluster)),
            ..siblings.clone()
        },
    }
}
