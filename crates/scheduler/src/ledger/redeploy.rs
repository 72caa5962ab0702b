//! Changes what an allocation takes on the cluster that it has: resize, pause and resume.

use std::borrow::Cow;
use std::sync::Arc;

use super::accounts::share_of;
use super::lifecycle::forbidden;
use super::ownership::{self, OwnedPod};
use super::succession::{self, Succession};
use super::{Ledger, Scheduled};
use crate::capacity::Capacity;
use crate::cluster_entry::ClusterEntry;
use crate::schedule::{self, FilterFailure, Fit};
use berth_model::allocation::{
    Allocation, AllocationState, Hold, HoldTtl, NodeAssignments, Rollout, Workload,
};
use berth_model::decision::{Action, Decision, Outcome};
use berth_model::demand::Demand;
use berth_model::{AllocationId, Bytes, Error, Resources, Timestamp};

/// An allocation's next demand.
#[derive(Clone, Debug)]
pub struct Resize {
    /// All that it is to need.
    pub demand: Demand,
    /// `None` keeps what the workload has.
    pub pod_overhead: Option<Resources>,
    /// `None` is the workload's.
    pub hold_ttl: Option<HoldTtl>,
    /// Whether every pod is replaced, even where its component has not changed.
    pub restarts_all: bool,
}

/// A change that has been decided, and not made.
struct Redeploy {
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
        let redeploy = self.plan_redeploy(&old, resize, Action::Resize, now)?;
        if is_dry_run {
            let Redeploy { decision, next } = redeploy;
            return Ok(Scheduled { decision, allocation: next.map(Arc::new) });
        }
        self.redeploy(&old, redeploy, now)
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
        self.redeploy(&old, self.plan_redeploy(&old, resize, Action::Resize, now)?, now)
    }

    /// Ends an allocation's hold, and stops counting it as running. It keeps its storage, and stays
    /// paused through the end of any suspension.
    pub fn pause(&mut self, id: AllocationId, now: Timestamp) -> Result<Arc<Allocation>, Error> {
        let old = self.live_allocation(id, "cannot be paused")?;
        self.amend(&old, |new| {
            (new.state, new.hold, new.suspended_from) = (AllocationState::Paused, None, None);
        });
        self.house_unhoused(&old.cluster, now);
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
        let redeploy = self.plan_redeploy(&old, same, Action::Resume, now)?;
        self.redeploy(&old, redeploy, now).map(Some)
    }

    fn live_allocation(&self, id: AllocationId, problem: &str) -> Result<Arc<Allocation>, Error> {
        let allocation = self.allocation(id)?;
        if allocation.state.is_live() {
            Ok(allocation)
        } else {
            Err(forbidden(&allocation, problem))
        }
    }

    fn redeploy(
        &mut self,
        old: &Allocation,
        Redeploy { mut decision, next }: Redeploy,
        now: Timestamp,
    ) -> Result<Scheduled, Error> {
        self.identify(&mut decision);
        let Some(next) = next else { return Ok(Scheduled { decision, allocation: None }) };
        self.amend(old, |allocation| *allocation = next);
        self.settle_again(&old.cluster, now);
        Ok(Scheduled { decision, allocation: Some(self.allocation(old.id)?) })
    }

    fn plan_redeploy(
        &self,
        old: &Allocation,
        resize: Resize,
        action: Action,
        now: Timestamp,
    ) -> Result<Redeploy, Error> {
        let site = self.site(&old.cluster)?;
        let workload = Arc::new(Workload {
            demand: succession::with_rules_of(&old.workload.demand, &resize.demand),
            pod_overhead: resize.pod_overhead.or_else(|| old.workload.pod_overhead.clone()),
            is_observed: old.workload.is_observed && action == Action::Resume,
            ..Workload::clone(&old.workload)
        });
        let mut decision = Decision::new(action, Arc::clone(&workload), old.pool.clone(), now);
        decision.allocation = Some(old.id);
        let overhead = workload.overhead_on(&site.cluster).cloned();
        let demand = workload.demand.with_overhead(overhead.as_ref());
        let mut next = Allocation { workload: Arc::clone(&workload), overhead, ..old.clone() };

        let succession = Succession::new(old, &workload.demand, &demand, resize.restarts_all);
        let allocations = self.allocations_on(site);
        let own = allocations.iter().position(|allocation| allocation.id == old.id);
        let observed = site.sight.iter().map(|sight| sight.room.observation());
        let mut pods: Vec<_> =
            observed.flat_map(|seen| ownership::attribute(seen, &allocations)).collect();
        pods.retain(|owned| owned.owner == own);
        let trial = Trial { site, old, demand: &demand, succession, pods: &pods, now };

        let stays_paused = old.state == AllocationState::Paused && action == Action::Resize;
        let found = trial.check_storage().and_then(|()| match action {
            _ if stays_paused => Ok(None),
            Action::Resume => trial.fit(false).map(Some),
            _ => trial.fit_or_shrink(&workload, &mut decision.warnings).map(Some),
        });
        match found {
            Err(objection) => {
                decision.outcome = schedule::refusal([objection.reason()].into_iter());
                decision.rejections.push(objection.against(site));
                return Ok(Redeploy { decision, next: None });
            }
            Ok(None) => next.lay(&demand, &[]),
            Ok(Some((fit, rollout))) => {
                fit.explain(&mut decision);
                next.lay(&demand, &fit.assignments);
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
            return Ok(Redeploy { decision, next: None });
        }
        decision.outcome = Outcome::Placed;
        decision.candidates.push(site.candidate(0.0, !decision.scale_ups.is_empty(), now));
        Ok(Redeploy { decision, next: Some(next) })
    }
}

/// One allocation's next demand, tried on its cluster.
struct Trial<'a> {
    site: &'a ClusterEntry,
    old: &'a Allocation,
    /// With the overhead.
    demand: &'a Demand,
    succession: Succession<'a>,
    pods: &'a [OwnedPod<'a>],
    now: Timestamp,
}

impl<'a> Trial<'a> {
    fn check_storage(&self) -> Result<(), FilterFailure<'a>> {
        let needed = Bytes(self.demand.storage().0 - self.old.workload.demand.storage().0);
        let short = self.site.free_storage().filter(|free| *free < needed);
        short.map_or(Ok(()), |free| Err(FilterFailure::Storage { needed, free }))
    }

    fn fit(&self, has_surge: bool) -> Result<(Fit, Rollout), FilterFailure<'a>> {
        let mut room: Cow<'_, Capacity> = Cow::Borrowed(schedule::fresh_room(self.site, self.now)?);
        if room.holds.contains_key(&self.old.id) {
            room.to_mut().release(self.old.id);
        }
        let (incumbents, rollout) = self.succession.sort(self.pods, has_surge);
        let fit = schedule::fit(&room, self.demand.components(), &incumbents);
        Ok((fit.map_err(FilterFailure::Misfit)?, rollout))
    }

    /// What takes no more in all may go without its surge, and what only shrinks without a check.
    fn fit_or_shrink(
        &self,
        workload: &Workload,
        warnings: &mut Vec<String>,
    ) -> Result<(Fit, Rollout), FilterFailure<'a>> {
        let objection = match self.fit(true) {
            Ok(found) => return Ok(found),
            Err(objection) => objection,
        };
        let before = &self.old.workload;
        let has_same_overhead = !before.is_observed && before.pod_overhead == workload.pod_overhead;
        let only_shrinks = self.succession.only_shrinks(has_same_overhead);
        if !only_shrinks && !self.old.demand().total().covers(&self.demand.total()) {
            return Err(objection);
        }
        let found = match self.fit(false) {
            Ok(found) => found,
            Err(_) if only_shrinks => {
                let (incumbents, rollout) = self.succession.sort(self.pods, false);
                let node_set = self.site.sight.as_ref().map(|sight| &*sight.room.node_set);
                let assignments = self.succession.in_place(&incumbents, node_set);
                let held: u32 = assignments.iter().flat_map(NodeAssignments::values).sum();
                if let (unheld @ 1.., Some(_)) =
                    (self.demand.replicas().saturating_sub(held), node_set)
                {
                    warnings.push(format!("no room is held for {unheld} of its replicas"));
                }
                (Fit { assignments, ..Fit::default() }, rollout)
            }
            Err(_) => return Err(objection),
        };
        warnings.push(format!(
            "no room is held for the rollout's surge, so old pods must go first: {objection}"
        ));
        Ok(found)
    }
}
