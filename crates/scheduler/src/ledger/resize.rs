//! Changes what an allocation takes on the cluster that it has: resize, pause and resume.

use std::borrow::Cow;
use std::sync::Arc;

use berth_model::allocation::{
    Allocation, AllocationState, Hold, HoldTtl, NodeAssignments, Rollout, Workload,
};
use berth_model::decision::{Action, Decision, Outcome, Warning};
use berth_model::demand::Demand;
use berth_model::{AllocationId, Bytes, Error, Resources, Timestamp};

use super::accounts::share_of;
use super::lifecycle::forbidden;
use super::ownership::{self, OwnedPod};
use super::rollout::{DemandChange, with_rules_of};
use super::{Ledger, Scheduled};
use crate::capacity::Capacity;
use crate::cluster_entry::ClusterEntry;
use crate::schedule::{self, FilterFailure, Fit};

#[derive(Clone, Debug)]
pub struct Resize {
    pub demand: Demand,
    /// `None` keeps what the workload has.
    pub pod_overhead: Option<Resources>,
    /// `None` is the workload's.
    pub hold_ttl: Option<HoldTtl>,
    /// Whether every pod is replaced, even where its component has not changed.
    pub restarts_all: bool,
}

/// A change that has been decided, and not made.
struct ResizePlan {
    decision: Decision,
    /// `None` after a refusal.
    next: Option<Allocation>,
}

impl Ledger {
    /// Gives a live allocation a new demand, and holds what its pods will need beyond what they
    /// have. With `is_dry_run` it only decides.
    pub fn resize(
        &mut self,
        id: AllocationId,
        resize: Resize,
        is_dry_run: bool,
        now: Timestamp,
    ) -> Result<Scheduled, Error> {
        let old = self.live_allocation(id, "cannot be resized")?;
        self.check_active(&old.workload)?;
        let plan = self.plan_resize(&old, resize, Action::Resize, now)?;
        if is_dry_run {
            let ResizePlan { decision, next } = plan;
            return Ok(Scheduled { decision, allocation: next.map(Arc::new) });
        }
        self.apply_resize(&old, plan, now)
    }

    /// Like [`Self::resize`], and also for a suspended tenant: it undoes a resize that the
    /// suspension cut short.
    pub fn resize_back(
        &mut self,
        id: AllocationId,
        resize: Resize,
        now: Timestamp,
    ) -> Result<Scheduled, Error> {
        let old = self.live_allocation(id, "cannot be resized")?;
        self.apply_resize(&old, self.plan_resize(&old, resize, Action::Resize, now)?, now)
    }

    /// Ends an allocation's hold, and stops counting it as running. It keeps its storage, and stays
    /// paused through the end of any suspension.
    pub fn pause(&mut self, id: AllocationId, now: Timestamp) -> Result<Arc<Allocation>, Error> {
        let old = self.live_allocation(id, "cannot be paused")?;
        self.edit_allocation(&old, |new| {
            (new.state, new.hold, new.suspended_from) = (AllocationState::Paused, None, None);
        });
        self.assign_freed_capacity(&old.cluster, now);
        self.allocation(id)
    }

    /// Holds a paused allocation's room again. `None` means that it is not paused.
    pub fn resume(
        &mut self,
        id: AllocationId,
        hold_ttl: Option<HoldTtl>,
        now: Timestamp,
    ) -> Result<Option<Scheduled>, Error> {
        let old = self.live_allocation(id, "cannot be resumed")?;
        self.check_active(&old.workload)?;
        if old.state != AllocationState::Paused {
            return Ok(None);
        }
        let demand = old.workload.demand.clone();
        let same = Resize { demand, pod_overhead: None, hold_ttl, restarts_all: false };
        let plan = self.plan_resize(&old, same, Action::Resume, now)?;
        self.apply_resize(&old, plan, now).map(Some)
    }

    fn live_allocation(&self, id: AllocationId, problem: &str) -> Result<Arc<Allocation>, Error> {
        let allocation = self.allocation(id)?;
        if allocation.state.is_live() {
            Ok(allocation)
        } else {
            Err(forbidden(&allocation, problem))
        }
    }

    fn apply_resize(
        &mut self,
        old: &Allocation,
        ResizePlan { mut decision, next }: ResizePlan,
        now: Timestamp,
    ) -> Result<Scheduled, Error> {
        self.identify(&mut decision);
        let Some(next) = next else { return Ok(Scheduled { decision, allocation: None }) };
        self.edit_allocation(old, |allocation| *allocation = next);
        self.settle_again(&old.cluster, now);
        Ok(Scheduled { decision, allocation: Some(self.allocation(old.id)?) })
    }

    fn plan_resize(
        &self,
        old: &Allocation,
        resize: Resize,
        action: Action,
        now: Timestamp,
    ) -> Result<ResizePlan, Error> {
        let entry = self.entry(&old.cluster)?;
        let workload = Arc::new(Workload {
            demand: with_rules_of(&old.workload.demand, &resize.demand),
            pod_overhead: resize.pod_overhead.or_else(|| old.workload.pod_overhead.clone()),
            is_observed: old.workload.is_observed && action == Action::Resume,
            ..Workload::clone(&old.workload)
        });
        let mut decision = Decision::new(action, Arc::clone(&workload), old.pool.clone(), now);
        decision.allocation = Some(old.id);
        let overhead = workload.overhead_on(&entry.cluster).cloned();
        let demand = workload.demand.with_overhead(overhead.as_ref());
        let mut next = Allocation { workload: Arc::clone(&workload), overhead, ..old.clone() };

        let change = DemandChange::new(old, &workload.demand, &demand, resize.restarts_all);
        let allocations = self.allocations_on(entry);
        let own = allocations.iter().position(|allocation| allocation.id == old.id);
        let observed = entry.observed.iter().map(|observed| observed.capacity.observation());
        let mut pods: Vec<_> =
            observed.flat_map(|seen| ownership::attribute(seen, &allocations)).collect();
        pods.retain(|owned| owned.owner == own);
        let attempt = ResizeFit { entry, old, demand: &demand, change, pods: &pods, now };

        let stays_paused = old.state == AllocationState::Paused && action == Action::Resize;
        let found = attempt.check_storage().and_then(|()| match action {
            _ if stays_paused => Ok(None),
            Action::Resume => attempt.fit(false).map(Some),
            _ => attempt.fit_or_shrink(&workload, &mut decision.warnings).map(Some),
        });
        match found {
            Err(failure) => {
                decision.outcome = schedule::refusal([failure.reason()].into_iter());
                decision.rejections.push(failure.against(entry));
                return Ok(ResizePlan { decision, next: None });
            }
            Ok(None) => next.record_fit(&demand, &[]),
            Ok(Some((fit, rollout))) => {
                fit.explain(&mut decision);
                next.record_fit(&demand, &fit.assignments);
                let expire_time = now + resize.hold_ttl.unwrap_or(workload.hold_ttl).get();
                let prior_pods = pods.iter().map(|owned| owned.pod.create_time).max();
                let rollout = Some(Box::new(rollout));
                next.hold =
                    Some(Hold { expire_time, assignments: fit.assignments, prior_pods, rollout });
                if action == Action::Resume {
                    next.state = next.suspended_from.take().unwrap_or(AllocationState::Active);
                }
            }
        }
        let pair = [old].into_iter().chain(self.partner_of(old).map(|partner| &**partner));
        if let Some(excess) = self.over_quota(&workload, || share_of(&next), pair) {
            decision.refuse_over_quota(old.cluster.clone(), excess);
            return Ok(ResizePlan { decision, next: None });
        }
        decision.outcome = Outcome::Placed;
        decision.candidates.push(entry.candidate(0.0, !decision.scale_ups.is_empty(), now));
        Ok(ResizePlan { decision, next: Some(next) })
    }
}

/// One allocation's next demand, tried on its cluster.
struct ResizeFit<'a> {
    entry: &'a ClusterEntry,
    old: &'a Allocation,
    /// With the overhead.
    demand: &'a Demand,
    change: DemandChange<'a>,
    pods: &'a [OwnedPod<'a>],
    now: Timestamp,
}

impl<'a> ResizeFit<'a> {
    fn check_storage(&self) -> Result<(), FilterFailure<'a>> {
        let needed = Bytes(self.demand.storage().0 - self.old.workload.demand.storage().0);
        let short = self.entry.free_storage().filter(|free| *free < needed);
        short.map_or(Ok(()), |free| Err(FilterFailure::Storage { needed, free }))
    }

    fn fit(&self, has_surge: bool) -> Result<(Fit, Rollout), FilterFailure<'a>> {
        let mut capacity: Cow<'_, Capacity> =
            Cow::Borrowed(schedule::fresh_capacity(self.entry, self.now)?);
        if capacity.holds.contains_key(&self.old.id) {
            capacity.to_mut().release(self.old.id);
        }
        let (existing, rollout) = self.change.sort(self.pods, has_surge);
        let fit = schedule::fit(&capacity, self.demand.components(), &existing);
        Ok((fit.map_err(FilterFailure::Misfit)?, rollout))
    }

    /// What takes no more in all may go without its surge, and what only shrinks without a check.
    fn fit_or_shrink(
        &self,
        workload: &Workload,
        warnings: &mut Vec<Warning>,
    ) -> Result<(Fit, Rollout), FilterFailure<'a>> {
        let failure = match self.fit(true) {
            Ok(found) => return Ok(found),
            Err(failure) => failure,
        };
        let before = &self.old.workload;
        let has_same_overhead = !before.is_observed && before.pod_overhead == workload.pod_overhead;
        let only_shrinks = self.change.only_shrinks(has_same_overhead);
        if !only_shrinks && !self.old.demand().total().covers(&self.demand.total()) {
            return Err(failure);
        }
        let found = match self.fit(false) {
            Ok(found) => found,
            Err(_) if only_shrinks => {
                let (existing, rollout) = self.change.sort(self.pods, false);
                let node_set =
                    self.entry.observed.as_ref().map(|observed| &*observed.capacity.node_set);
                let assignments = self.change.in_place(&existing, node_set);
                let held: u32 = assignments.iter().flat_map(NodeAssignments::values).sum();
                if let (unheld @ 1.., Some(_)) =
                    (self.demand.replicas().saturating_sub(held), node_set)
                {
                    warnings.push(Warning::ReplicasNotHeld(unheld));
                }
                (Fit { assignments, ..Fit::default() }, rollout)
            }
            Err(_) => return Err(failure),
        };
        warnings.push(Warning::SurgeNotHeld { cause: failure.to_string() });
        Ok(found)
    }
}
