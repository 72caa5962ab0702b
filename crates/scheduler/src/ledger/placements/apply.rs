//! Creating, changing and deleting a placement.

use std::sync::Arc;

use berth_model::allocation::Workload;
use berth_model::decision::Decision;
use berth_model::placement::{Placement, PlacementChange, PlacementKey, PlacementSpec, Waiting};
use berth_model::{Error, Reason, TenantName, Ticket, Timestamp, quote};

use super::Progress;
use super::admission::request_for;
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
}

#[derive(Debug)]
pub struct Applied {
    pub change: PlacementChange,
    pub progress: Progress,
    /// Whether the next survey may well place it, or preempt for it.
    pub awaits_survey: bool,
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
        self.apply_and_try(request, false, now)
    }

    fn apply_and_try(
        &mut self,
        request: &PlacementRequest,
        skips_queue: bool,
        now: Timestamp,
    ) -> Result<Applied, Error> {
        let (key, mut progress) = (&request.key, Progress::default());
        let had_waited = self.placements.get(key).is_some_and(|it| it.waiting.is_some());
        let (change, is_to_be_tried) = self.store_spec(request, now)?;
        if !is_to_be_tried {
            return Ok(Applied { change, progress, awaits_survey: false });
        }
        progress.decisions.extend(self.take_over(key, now)?);
        self.check_cluster_of(key, now)?;

        let placement = Arc::clone(self.placement(key)?);
        let mut others =
            self.placements.queue.values().map(|it| &it.placement).filter(|it| it.key != *key);
        let is_first = others.next().is_none_or(|first| first.priority() < placement.priority());
        let (savepoint, mut tried) = (self.savepoint(), Progress::default());
        let refusal = match self.admit(key, None, &mut tried, now) {
            Ok(refusal) => refusal.as_ref().and_then(Decision::refusal),
            Err(error) => Some(error),
        };
        // Room may have appeared since the others were last tried.
        if refusal.is_none() && !(is_first || skips_queue || placement.live_part().is_some()) {
            self.roll_back_to(savepoint);
            return Ok(Applied { change, progress, awaits_survey: true });
        }
        self.keep(savepoint);
        progress.decisions.append(&mut tried.decisions);
        progress.waited = tried.waited;
        let Some(refusal) = refusal else {
            return Ok(Applied { change, progress, awaits_survey: false });
        };
        if !had_waited {
            self.check_queue_limits(key, &refusal)?;
        }
        self.edit_placement(key, now, |new| {
            new.waiting.iter_mut().for_each(|it| it.refusal = refusal.to_string())
        });
        Ok(Applied {
            change,
            progress,
            awaits_survey: self.allocations.has_victim_below(placement.priority()),
        })
    }

    /// Returns what it changed, and whether the placement is then to be tried.
    fn store_spec(
        &mut self,
        request: &PlacementRequest,
        now: Timestamp,
    ) -> Result<(PlacementChange, bool), Error> {
        let PlacementRequest { key, spec, owner, is_forced } = request;
        let (old, wanted) = (self.placements.get(key).cloned(), spec.workload());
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

        let had = old.spec.workload();
        let has_run = old.has_ended() && !old.has_given_up && is_same_work(had, wanted);
        if had != wanted {
            self.withdraw_nomination(key, now);
        }
        self.edit_placement(key, now, |new| {
            (new.spec, new.owner, new.generation) =
                (Arc::clone(spec), owner.clone(), old.generation + 1);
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
            let placement =
                ledger.placements.get(&request.key).filter(|it| it.live_part().is_none())?;
            (is_to_be_tried || placement.waiting.is_some())
                .then(|| ledger.dry_run(request_for(placement), now).ok())?
        };
        let explained = self.trial(explain);
        let Applied { change, mut progress, .. } = self.apply_and_try(request, true, now)?;
        let placement = Arc::clone(self.placement(&request.key)?);
        let mut decision = explained.or(progress.decisions.pop());
        if placement.waiting.is_some() && placement.nomination().is_none_or(|it| !it.is_preemption)
        {
            let all = Vec::from_iter(0..self.clusters.iter().len());
            if let Some(plan) = self.plan_preemption(&placement, &all, now) {
                decision = self.save_room(&placement, &plan, now).or(decision);
            } else if let Some(own) = self.live_allocation_of(&placement).cloned() {
                decision = self.resize_for(&own, placement.spec.workload(), now).ok();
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
        self.withdraw_nomination(key, now);
        self.edit_placement(key, now, |new| {
            (new.is_deleted, new.waiting, new.parts) = (true, None, Vec::new())
        });
        if let Some(own) = self.live_allocation_of(&old) {
            self.end_allocation(&Arc::clone(own), "its placement was deleted".into(), false, now);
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
