//! Tries to give one waiting placement what its spec asks.

use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::{Allocation, AllocationState, Workload};
use berth_model::decision::{Action, Decision, Outcome};
use berth_model::placement::{Landing, LossCause, Part, PartState, Placement, PlacementKey};
use berth_model::{Error, Reason, Timestamp};

use crate::ledger::inheritance::with_rules_of;
use crate::ledger::{AllocationRequest, Ledger, Scheduled};
use crate::schedule::{self, Scope};

/// A deploy tool may take this long to act.
const LANDING: Duration = Duration::from_mins(30);

/// What a step has done for a placement.
#[derive(Debug, Default)]
pub struct Progress {
    /// To be recorded. A refusal is not among them.
    pub decisions: Vec<Decision>,
    /// How long it had waited, if it has left the queue with its room.
    pub waited: Option<Duration>,
}

pub(super) fn request_for(placement: &Placement) -> AllocationRequest {
    let warnings = placement.spec.warnings();
    AllocationRequest { warnings, ..Arc::clone(placement.spec.workload()).into() }
}

/// Whether an allocation has the size that `wanted` asks.
fn has_size(allocation: &Allocation, wanted: &Workload) -> bool {
    let own = &allocation.workload;
    (&own.pods, &own.pod_overhead) == (&wanted.pods, &wanted.pod_overhead)
        && !own.is_observed
        && with_rules_of(&own.demand, &wanted.demand) == own.demand
}

/// Refuses what a resize cannot change: its pods would be taken for those that it has.
fn check_can_become(allocation: &Allocation, wanted: &Workload) -> Result<(), Error> {
    let Allocation { id, workload: own, .. } = allocation;
    let (field, had) = match (&own.pods, &wanted.pods) {
        (Some(old), Some(new)) if old.namespace == new.namespace && old != new => {
            ("spec.pod_selector", old.selector.to_string())
        }
        (Some(old), new) if Some(old) != new.as_ref() => {
            ("spec.namespace", old.namespace.to_string())
        }
        _ if own.spread_group != wanted.spread_group => {
            ("spec.spread_group", own.spread_group.iter().map(ToString::to_string).collect())
        }
        _ => return Ok(()),
    };
    let problem = format!(
        "cannot change from {had:?} while allocation {id} is live: keep it, or use another name"
    );
    Err(Error::new(Reason::ForbiddenTransition, problem).at(field))
}

impl Ledger {
    /// Makes the live allocation of a placement's name its own, if it has none and there is one.
    pub(super) fn take_over(
        &mut self,
        key: &PlacementKey,
        now: Timestamp,
    ) -> Result<Option<Decision>, Error> {
        let placement = Arc::clone(self.placement(key)?);
        let wanted = placement.spec.workload();
        let Some(old) = self.namesakes(wanted).pop().filter(|_| placement.live_part().is_none())
        else {
            return Ok(None);
        };
        let Allocation { id, cluster, workload, .. } = &*old;
        let is_environments = (workload.pods.iter())
            .flat_map(|scope| self.budgets.in_namespace(&scope.namespace))
            .any(|it| it.environment.as_ref().is_some_and(|it| it.as_str() == key.name.as_str()));
        let obstacle = if is_environments {
            Some("is an environment's: use another name")
        } else if self.partner_of(&old).is_some() {
            Some("is being moved: release one of the two first")
        } else if old.state == AllocationState::Paused && old.suspended_from.is_none() {
            Some("is paused: resume or release it first")
        } else {
            None
        };
        if let Some(obstacle) = obstacle {
            let problem =
                format!("{key} has the live allocation {id} on {cluster}, which {obstacle}");
            return Err(Error::new(Reason::ApplicationTaken, problem));
        }
        let mut decision = Decision::new(Action::Adopt, Arc::clone(wanted), old.pool.clone(), now);
        (decision.outcome, decision.allocation) = (Outcome::Placed, Some(*id));
        decision.candidates.push(self.entry(cluster)?.candidate(0.0, false, now));
        let decided = self.identify(&mut decision);
        self.edit_placement(key, now, |new| {
            new.parts =
                vec![Part { cluster: cluster.clone(), allocation: *id, state: PartState::Running }];
            (new.loss, new.decision) = (None, Some(decided));
        });
        Ok(Some(decision))
    }

    /// Resizes a placement's allocation if need be, and gives it the rest of the spec either way.
    fn fit_in_place(
        &mut self,
        placement: &Placement,
        old: &Arc<Allocation>,
        now: Timestamp,
    ) -> Result<Option<Decision>, Error> {
        let wanted = placement.spec.workload();
        // One that is taken over may have let its hold run out.
        let lacks_hold = !old.workload.is_of_placement
            && old.state == AllocationState::Active
            && (old.hold.is_none() && old.observed_replicas == 0 && !old.has_finished());
        let resized = match has_size(old, wanted) && !lacks_hold {
            true => Ok(None),
            false => self.resize_for(old, wanted, now).map(Some),
        };
        let present = self.allocation(old.id)?;
        self.edit_allocation(&present, |new| {
            let Workload {
                demand,
                pods,
                pod_overhead,
                is_observed,
                is_confined,
                pays_overhead,
                was_adopted,
                ..
            } = Workload::clone(&new.workload);
            new.workload = Arc::new(Workload {
                demand,
                pods,
                pod_overhead,
                is_observed,
                is_confined,
                pays_overhead,
                was_adopted,
                ..Workload::clone(wanted)
            });
            if !old.workload.is_of_placement {
                new.hold.iter_mut().for_each(|hold| hold.expire_time = Timestamp::NEVER);
            }
            new.end_if_finished(now);
        });
        resized
    }

    fn place_anew(
        &mut self,
        placement: &Placement,
        among: Option<&[usize]>,
        now: Timestamp,
    ) -> Result<Scheduled, Error> {
        let request = request_for(placement);
        // It goes back to where it failed only if nothing else fits.
        if let Some(loss) = placement.loss.as_ref().filter(|it| it.cause == LossCause::Failed) {
            let mut elsewhere = request.clone();
            Arc::make_mut(&mut elsewhere.workload).failed_clusters.insert(loss.cluster.clone());
            let scheduled = self.allocate_among(elsewhere, among, now)?;
            if scheduled.allocation.is_some() {
                return Ok(scheduled);
            }
        }
        self.allocate_among(request, among, now)
    }

    /// Refuses a spec that the placement's allocation cannot follow, and notes if it forbids its cluster.
    pub(super) fn check_cluster_of(
        &mut self,
        key: &PlacementKey,
        now: Timestamp,
    ) -> Result<(), Error> {
        let placement = Arc::clone(self.placement(key)?);
        let wanted = placement.spec.workload();
        self.live_allocation_of(&placement)
            .iter()
            .try_for_each(|it| check_can_become(it, wanted))?;
        let pool = wanted.pool.as_ref().and_then(|name| self.pool(name).ok());
        let misplacement = placement.parts.iter().find_map(|part| {
            let scope = pool.map_or(Scope::Fleet, Scope::Pool);
            Some(
                schedule::check_bounds(self.cluster(&part.cluster).ok()?, scope, wanted)
                    .err()?
                    .to_string(),
            )
        });
        self.edit_placement(key, now, |new| match new.live_part() {
            None if misplacement.is_some() => new.parts.clear(),
            _ => new.misplacement = misplacement,
        });
        Ok(())
    }

    /// Looks only at the clusters at the positions `among`, if given, and then explains no more than
    /// it must. The decision that it returns is a refusal, and has no id.
    pub(super) fn admit(
        &mut self,
        key: &PlacementKey,
        among: Option<&[usize]>,
        progress: &mut Progress,
        now: Timestamp,
    ) -> Result<Option<Decision>, Error> {
        // A leader of 0.1.0 may have given its name away.
        if let Some(decision) = self.take_over(key, now)? {
            self.check_cluster_of(key, now)?;
            progress.decisions.push(decision);
        }
        let placement = Arc::clone(self.placement(key)?);
        let (decision, made) = match self.live_allocation_of(&placement).cloned() {
            Some(own) => (self.fit_in_place(&placement, &own, now)?, None),
            None => self
                .place_anew(&placement, among, now)
                .map(|it| (Some(it.decision), it.allocation))?,
        };
        if let Some(refusal) = decision.as_ref().filter(|it| it.outcome != Outcome::Placed) {
            return Ok(Some(Decision { id: None, ..refusal.clone() }));
        }
        let own = made.as_ref().or_else(|| self.live_allocation_of(&placement));
        let landing =
            own.filter(|it| it.hold.is_some() && placement.nomination().is_some()).map(|it| {
                Landing { cluster: it.cluster.clone(), allocation: it.id, end_time: now + LANDING }
            });
        self.edit_placement(key, now, |new| {
            new.landing = landing.or(new.landing.take());
            if let Some(made) = made {
                let (cluster, allocation) = (made.cluster.clone(), made.id);
                new.parts = vec![Part { cluster, allocation, state: PartState::Running }];
            }
            (new.waiting, new.loss) = (None, None);
            new.decision = decision.as_ref().and_then(|it| it.id).or(new.decision);
        });
        progress.waited =
            placement.waiting.as_ref().filter(|_| decision.is_some()).map(|it| now.since(it.since));
        progress.decisions.extend(decision);
        Ok(None)
    }

    /// For a call that has just ended a placement's allocation, and places others again at once.
    /// `None` if the placement is not waiting for one, or may not have one now.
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
        let mut refusal = self.admit(&key, None, &mut progress, now).ok()?;
        refusal.iter_mut().for_each(|it| _ = self.identify(it));
        let decision = refusal.or(progress.decisions.pop())?;
        let allocation = self.allocations.live(decision.allocation).cloned();
        Some(Scheduled { decision, allocation })
    }
}
