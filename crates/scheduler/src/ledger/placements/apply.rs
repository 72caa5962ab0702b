//! Creating, changing and deleting a placement.

use std::sync::Arc;

use berth_model::allocation::{Allocation, Workload};
use berth_model::decision::{Action, Decision};
use berth_model::placement::{
    PartState, Placement, PlacementChange, PlacementKey, PlacementSpec, Revision, Waiting,
};
use berth_model::{Error, Reason, TenantName, Ticket, Timestamp, quote};

use super::admission::{Admission, Occasion};
use super::arrangement::request_for;
use super::{Current, MoveRequest, Progress};
use crate::ledger::Ledger;

pub const MAX_WAITING: usize = 100_000;
pub const MAX_WAITING_A_TENANT: usize = 10_000;

#[derive(Clone, Debug)]
pub struct PlacementRequest {
    pub key: PlacementKey,
    pub spec: Arc<PlacementSpec>,
    pub owner: String,
    /// Whether it may take the placement from another owner.
    pub is_forced: bool,
    /// The revision that it must have. `Some(None)` means that it must not exist.
    pub expected: Option<Option<Revision>>,
    /// What it is given back if the ledger has forgotten that.
    pub current: Option<Current>,
}

impl PlacementRequest {
    pub fn new(key: PlacementKey, spec: Arc<PlacementSpec>) -> Self {
        Self { key, spec, owner: String::new(), is_forced: false, expected: None, current: None }
    }
}

#[derive(Debug)]
pub struct Applied {
    pub change: PlacementChange,
    pub progress: Progress,
    /// Whether the next survey may well place it, or preempt for it.
    pub awaits_survey: bool,
}

impl Applied {
    /// With nothing to try.
    pub(super) fn at_once(has_changed: bool) -> Self {
        let change =
            if has_changed { PlacementChange::Changed } else { PlacementChange::Unchanged };
        Self { change, progress: Progress::default(), awaits_survey: false }
    }
}

fn check_owner(placement: &Placement, caller: &str) -> Result<(), Error> {
    if placement.owner.is_empty() || placement.owner == caller {
        return Ok(());
    }
    let problem = format!("placement {} is managed by {}", placement.key, quote(&placement.owner));
    Err(Error::new(Reason::OwnedByAnother, problem).at("owner"))
}

/// The order of its files does not make a Job run again.
fn is_same_work(one: &Workload, other: &Workload) -> bool {
    let [one, other] = [one, other].map(|workload| {
        let mut components = Vec::from_iter(workload.demand.components());
        components.sort_by_key(|it| &it.name);
        components
    });
    one == other
}

impl Ledger {
    /// Creates or changes a placement, and places it at once unless it does not fit, or others
    /// may be ahead of it. It must be called under a savepoint, since it may fail halfway.
    pub fn apply_placement(
        &mut self,
        request: &PlacementRequest,
        now: Timestamp,
    ) -> Result<Applied, Error> {
        self.apply_and_try(request, Occasion::Call, now)
    }

    fn apply_and_try(
        &mut self,
        request: &PlacementRequest,
        occasion: Occasion,
        now: Timestamp,
    ) -> Result<Applied, Error> {
        let key = &request.key;
        let old = self.placements.get(key);
        let had_waited = old.is_some_and(|it| it.waiting.is_some());
        let forgotten = request.current.as_ref().filter(|it| it.is_forgotten_by(old));
        let (mut change, is_to_be_tried) = self.store_spec(request, now)?;
        if !is_to_be_tried && forgotten.is_none() {
            return Ok(Applied { change, ..Applied::at_once(false) });
        }
        let mut adoptions = Vec::from_iter(self.take_over(key, now)?);
        if let Some(current) = forgotten {
            adoptions.extend(self.take_back(key, current, now)?);
        }
        if change == PlacementChange::Unchanged {
            change = PlacementChange::Changed;
        }
        self.check_clusters_of(key, now)?;
        let mut applied =
            self.try_in_turn(key, occasion, had_waited || forgotten.is_some(), now)?;
        applied.progress.decisions.splice(..0, adoptions);
        Ok(Applied { change, ..applied })
    }

    /// Tries a placement that a call has changed. It gets no new cluster while others may be ahead
    /// of it, and the queue's limits apply to it unless it `may_wait`.
    pub(super) fn try_in_turn(
        &mut self,
        key: &PlacementKey,
        occasion: Occasion,
        may_wait: bool,
        now: Timestamp,
    ) -> Result<Applied, Error> {
        let priority = self.placement(key)?.priority();
        let mut others =
            self.placements.queue.values().map(|it| &it.placement).filter(|it| it.key != *key);
        let is_first = others.next().is_none_or(|first| first.priority() < priority);
        let (savepoint, mut progress) = (self.savepoint(), Progress::default());
        let admission = self.admit(key, occasion, None, &mut progress, now);
        let has_new_cluster = progress.decisions.iter().any(|it| it.action == Action::Place);
        // Room may have appeared since the others were last tried.
        if has_new_cluster && !is_first && occasion == Occasion::Call {
            self.roll_back_to(savepoint);
            self.impose_spec(key, now);
            return Ok(Applied { awaits_survey: true, ..Applied::at_once(true) });
        }
        self.keep(savepoint);
        let refusal = match admission {
            Admission::Refused(refusal) => refusal.refusal(),
            Admission::Barred(error) => Some(error),
            Admission::Unfinished => {
                return Ok(Applied { progress, awaits_survey: true, ..Applied::at_once(true) });
            }
            Admission::Met | Admission::Paused(_) => None,
        };
        let Some(refusal) = refusal else {
            return Ok(Applied { progress, ..Applied::at_once(true) });
        };
        if !may_wait {
            self.check_queue_limits(key, &refusal)?;
        }
        self.edit_placement(key, now, |new| {
            new.waiting.iter_mut().for_each(|it| it.refusal = refusal.to_string())
        });
        Ok(Applied {
            progress,
            awaits_survey: self.allocations.has_victim_below(priority),
            ..Applied::at_once(true)
        })
    }

    /// Returns what it changed, and whether the placement is then to be tried.
    fn store_spec(
        &mut self,
        request: &PlacementRequest,
        now: Timestamp,
    ) -> Result<(PlacementChange, bool), Error> {
        let PlacementRequest { key, spec, owner, is_forced, expected, .. } = request;
        let (old, wanted) = (self.placements.get(key).cloned(), spec.workload());
        if expected.is_some_and(|it| it != old.as_ref().map(|old| old.revision())) {
            let problem = format!("placement {key} has changed since it was read");
            return Err(Error::new(Reason::EtagMismatch, problem).at("expected_revision"));
        }
        old.iter().filter(|_| !is_forced).try_for_each(|old| check_owner(old, owner))?;
        if let Some(old) = old.as_ref().filter(|old| old.spec == *spec) {
            self.edit_placement(key, now, |new| new.owner.clone_from(owner));
            return Ok((
                if old.owner == *owner {
                    PlacementChange::Unchanged
                } else {
                    PlacementChange::Changed
                },
                false,
            ));
        }
        if let Some(pool) = &wanted.pool {
            self.allowed_pool(key.tenant.as_ref(), pool)?;
        }
        let ticket = Ticket(self.ids.next(now));
        let Some(old) = old else {
            let new = Placement::new(key.clone(), Arc::clone(spec), ticket, now);
            self.write_placement(Placement { owner: owner.clone(), ..new });
            return Ok((PlacementChange::Created, true));
        };

        let is_same_work = is_same_work(old.spec.workload(), wanted);
        let is_as_wide = old.spec.terms().min_clusters == spec.terms().min_clusters;
        let has_run = old.has_ended() && !old.has_given_up && is_same_work && is_as_wide;
        if old.spec.shape() != spec.shape() {
            self.withdraw_nominations(key, now);
        }
        self.edit_placement(key, now, |new| {
            (new.spec, new.owner, new.generation) =
                (Arc::clone(spec), owner.clone(), old.generation + 1);
            // The change may be what its pods lacked.
            new.abandoned = None;
            new.former.iter_mut().for_each(|it| it.retry_time = None);
            let finished = new.parts.iter_mut().filter(|it| !it.is_live() && !is_same_work);
            finished.for_each(|it| it.state = PartState::Due);
            if !has_run {
                new.has_given_up = false;
                new.waiting.get_or_insert_with(|| Waiting::new(ticket, now));
            }
        });
        Ok((PlacementChange::Changed, !has_run))
    }

    /// The counts include the placement. One that loses its cluster waits whatever they are.
    fn check_queue_limits(&self, key: &PlacementKey, refusal: &Error) -> Result<(), Error> {
        let of_tenant = self.placements.waiting_by_tenant.get(&key.tenant).copied().unwrap_or(0);
        let whose = if of_tenant > MAX_WAITING_A_TENANT {
            format!("{MAX_WAITING_A_TENANT} of the tenant's")
        } else if self.placements.queue.len() > MAX_WAITING {
            MAX_WAITING.to_string()
        } else {
            return Ok(());
        };
        let problem = format!(
            "it would have to wait, and {whose} placements do already, which is the limit; {refusal}"
        );
        Err(Error::new(Reason::QueueFull, problem))
    }

    /// Applies a placement to this [snapshot](Self::snapshot) as if none waited, and has it preempt
    /// if it can. Returns the decision that says most, which explains every cluster.
    pub fn try_placement(
        &mut self,
        request: &PlacementRequest,
        now: Timestamp,
    ) -> Result<(PlacementChange, Option<Decision>), Error> {
        let explain = |ledger: &mut Self| {
            let is_to_be_tried = ledger.store_spec(request, now).ok()?.1;
            let is_simple = |it: &&Arc<Placement>| {
                it.parts.is_empty() && it.former.is_empty() && !it.spec.may_have_several()
            };
            let placement = ledger.placements.get(&request.key).filter(is_simple)?;
            (is_to_be_tried || placement.waiting.is_some()).then(|| {
                ledger.dry_run(request_for(placement, &placement.spec.whole()), now).ok()
            })?
        };
        let explained = request.current.is_none().then(|| self.trial(explain)).flatten();
        let applied = self.apply_and_try(request, Occasion::Rehearsal, now)?;
        self.rehearsed(&request.key, applied, explained, now)
    }

    /// Likewise, for a move.
    pub fn try_move(
        &mut self,
        request: &MoveRequest,
        now: Timestamp,
    ) -> Result<(PlacementChange, Option<Decision>), Error> {
        let applied = self.move_and_try(request, Occasion::Rehearsal, now)?;
        self.rehearsed(&request.key, applied, None, now)
    }

    fn rehearsed(
        &mut self,
        key: &PlacementKey,
        Applied { change, mut progress, .. }: Applied,
        explained: Option<Decision>,
        now: Timestamp,
    ) -> Result<(PlacementChange, Option<Decision>), Error> {
        let placement = Arc::clone(self.placement(key)?);
        let mut decision = explained.or(progress.decisions.pop());
        if placement.waiting.is_some() {
            let all = Vec::from_iter(0..self.clusters.iter().len());
            let plan =
                (!placement.has_preempted()).then(|| self.plan_preemption(&placement, &all, now));
            if let Some(plan) = plan.flatten() {
                decision = self.save_room(&placement, &plan, now).or(decision);
            } else if decision.as_ref().is_none_or(|it| it.action == Action::Adopt)
                && let Admission::Refused(refusal) =
                    self.trial(|it| it.admit(key, Occasion::Rehearsal, None, &mut progress, now))
            {
                decision = Some(*refusal);
            }
        }
        Ok((change, decision.map(|it| Decision { id: None, ..it })))
    }

    /// Returns whether there was one. An empty `owner` may delete any.
    pub fn delete_placement(
        &mut self,
        key: &PlacementKey,
        owner: &str,
        now: Timestamp,
    ) -> Result<bool, Error> {
        let Some(old) = self.placements.get(key).cloned() else { return Ok(false) };
        if !owner.is_empty() {
            check_owner(&old, owner)?;
        }
        self.withdraw_nominations(key, now);
        self.edit_placement(key, now, Placement::delete);
        self.unconfirmed.remove(key);
        for Allocation { id, .. } in self.live_allocations_of(&old).iter().map(|it| &**it) {
            self.end_allocation(
                &*self.allocation(*id)?,
                "its placement was deleted".into(),
                false,
                now,
            );
        }
        Ok(true)
    }

    /// Refuses a tenant's own token a priority that the tenant has not been allowed.
    pub fn check_priority(
        &self,
        tenant: Option<&TenantName>,
        priority: i32,
        field: &str,
    ) -> Result<(), Error> {
        let most = self.queueing(tenant).max_priority;
        if priority <= most {
            return Ok(());
        }
        let problem = format!("{priority} is above the tenant's max_priority of {most}");
        Err(Error::new(Reason::PermissionDenied, problem).at(field))
    }
}
