//! Changes what an allocation takes on the cluster that it has: resize, pause and resume.

use std::sync::Arc;

use berth_model::allocation::{Allocation, AllocationState, Hold, HoldTtl, Workload};
use berth_model::decision::{Action, Decision, Outcome, Warning};
use berth_model::demand::Demand;
use berth_model::{AllocationId, AtField, Error, Reason, Resources, Timestamp};

use super::accounts::declared_share;
use super::inheritance::with_rules_of;
use super::lifecycle::forbidden;
use super::ownership::OwnedPod;
use super::resize_fit::{ResizeFit, check_storage};
use super::rollout::DemandChange;
use super::{Ledger, Scheduled, jobs, observed_demand};
use crate::cluster_entry::ClusterEntry;
use crate::schedule::{self, Applicant, FilterFailure, Footprint};
use crate::work::Work;

#[derive(Clone, Debug)]
pub struct Resize {
    pub demand: Demand,
    /// `None` keeps what the workload has.
    pub pod_overhead: Option<Resources>,
    /// Whether the tenant is charged for that one.
    pub pays_overhead: bool,
    /// `None` is the workload's.
    pub hold_ttl: Option<HoldTtl>,
    /// Whether every pod is replaced, even where its component has not changed.
    pub restarts_all: bool,
}

impl From<Demand> for Resize {
    fn from(demand: Demand) -> Self {
        Self {
            demand,
            pod_overhead: None,
            pays_overhead: false,
            hold_ttl: None,
            restarts_all: false,
        }
    }
}

/// A change that has been decided, and not made.
#[derive(Clone)]
struct ResizePlan {
    decision: Decision,
    /// `None` after a refusal.
    next: Option<Allocation>,
}

/// A plan that a rehearsal made, before the tenant's quota was looked at.
struct Rehearsed {
    old: Arc<Allocation>,
    plan: ResizePlan,
    footprint: Option<Footprint>,
    was_answering: bool,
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
        let plan = self.plan_resize(&old, resize, Action::Resize, is_dry_run, now)?;
        self.finish_resize(&old, plan, is_dry_run, now)
    }

    /// Declares what a live allocation's pods request. They are counted already, so as in an
    /// adoption nothing is fitted or held.
    pub fn resize_to_observed(
        &mut self,
        id: AllocationId,
        is_dry_run: bool,
        now: Timestamp,
    ) -> Result<Scheduled, Error> {
        let old = self.live_allocation(id, "cannot be resized")?;
        self.check_active(&old.workload)?;
        let entry = self.entry(&old.cluster)?;
        if !self.is_reachable(&old.cluster, now) {
            let problem =
                format!("cluster {} is not answering, so its pods are not known", old.cluster);
            return Err(Error::new(Reason::NoFreshObservation, problem));
        }
        let pods = observed_demand::staying(&self.pods_of(&old, entry));
        if pods.is_empty() {
            let problem = format!("allocation {id} has no pods to take its size from");
            return Err(Error::new(Reason::NoPods, problem));
        }
        let counted = observed_demand::as_observed(&old, &pods).at("to_observed")?;
        let demand = counted.with_daemons_uncounted();
        let workload = Arc::new(Workload { demand, ..Workload::clone(&old.workload) });
        let laid = counted.with_overhead(old.overhead.as_ref()).into_owned();
        let mut next = Allocation {
            laid: (laid != workload.demand).then_some(laid),
            workload: Arc::clone(&workload),
            hold: None,
            running: Vec::new(),
            ..Allocation::clone(&old)
        };
        next.observed.forget_drift();
        let mut decision = Decision::new(Action::Resize, workload, old.pool.clone(), now);
        (decision.allocation, decision.laid) = (Some(id), next.laid.clone());
        let pending = old.observed.pending;
        decision.warnings.extend((pending > 0).then_some(Warning::PendingCounted(pending)));
        let plan = self.within_quota(&old, next, decision, now)?;
        self.finish_resize(&old, plan, is_dry_run, now)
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
        self.apply_resize(&old, self.plan_resize(&old, resize, Action::Resize, false, now)?, now)
    }

    /// Ends an allocation's hold, and stops counting it as running. It keeps its storage, and stays
    /// paused through the end of any suspension.
    pub fn pause(&mut self, id: AllocationId, now: Timestamp) -> Result<Arc<Allocation>, Error> {
        let old = self.live_allocation(id, "cannot be paused")?;
        self.edit_allocation(&old, |new| new.pause(None));
        self.outdate_budget(id);
        self.follow_pause(&old.cluster, now);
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
        let same = Resize { hold_ttl, ..old.workload.demand.clone().into() };
        let plan = self.plan_resize(&old, same, Action::Resume, false, now)?;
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

    pub(super) fn pods_of<'a>(
        &self,
        allocation: &Allocation,
        entry: &'a ClusterEntry,
    ) -> Vec<OwnedPod<'a>> {
        entry
            .observed
            .as_ref()
            .map(|it| self.belongings(entry, it, allocation).0)
            .unwrap_or_default()
    }

    fn finish_resize(
        &mut self,
        old: &Allocation,
        plan: ResizePlan,
        is_dry_run: bool,
        now: Timestamp,
    ) -> Result<Scheduled, Error> {
        if is_dry_run {
            let ResizePlan { decision, next } = plan;
            return Ok(Scheduled { decision, allocation: next.map(Arc::new) });
        }
        self.apply_resize(old, plan, now)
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
        self.outdate_budget(old.id);
        self.follow_change(&old.cluster, old.id, now);
        Ok(Scheduled { decision, allocation: Some(self.allocation(old.id)?) })
    }

    fn plan_resize(
        &self,
        old: &Arc<Allocation>,
        resize: Resize,
        action: Action,
        is_dry_run: bool,
        now: Timestamp,
    ) -> Result<ResizePlan, Error> {
        let (entry, work) = (self.entry(&old.cluster)?, self.effort.begin_work());
        let recalled = self.effort.recall(|it: &Rehearsed| it.old.id == old.id);
        let plan = match recalled.filter(|it| is_dry_run || self.still_fits(entry, old, it, now)) {
            Some(rehearsed) => rehearsed.plan.clone(),
            None => {
                let plan = self.fit_resize(entry, old, resize, action, &work, now);
                self.effort.end_work(&work);
                plan
            }
        };
        self.effort.record(|| {
            let footprint = plan.next.as_ref().and_then(|next| {
                Some(Footprint::of(
                    &entry.observed.as_ref()?.capacity,
                    next.demand(),
                    &next.hold.as_ref()?.assignments,
                ))
            });
            let was_answering = self.is_answering(&old.cluster, now);
            Rehearsed { old: Arc::clone(old), plan: plan.clone(), footprint, was_answering }
        });

        let ResizePlan { mut decision, next } = plan;
        decision.time = now;
        if !is_dry_run {
            self.wait_if_early(&decision, next.as_ref().map(|next| &next.cluster));
        }
        match next {
            Some(next) => self.within_quota(old, next, decision, now),
            None => Ok(ResizePlan { decision, next }),
        }
    }

    /// A refusal was right when it was made, which was during the call.
    fn still_fits(
        &self,
        entry: &ClusterEntry,
        old: &Arc<Allocation>,
        rehearsed: &Rehearsed,
        now: Timestamp,
    ) -> bool {
        let Some(next) = &rehearsed.plan.next else {
            return true;
        };
        let has_room = |footprint: &Footprint| {
            entry.observed.as_ref().is_some_and(|it| footprint.fits(&it.capacity))
        };
        let is_there = *old == rehearsed.old
            && self.is_answering(&old.cluster, now) == rehearsed.was_answering
            && check_storage(entry, old, &next.workload.demand).is_ok()
            && rehearsed.footprint.as_ref().is_none_or(has_room);
        self.effort.confirms(entry, &next.workload, is_there)
    }

    /// It does not look at the tenant's quota.
    fn fit_resize(
        &self,
        entry: &ClusterEntry,
        old: &Allocation,
        resize: Resize,
        action: Action,
        work: &Work,
        now: Timestamp,
    ) -> ResizePlan {
        let refuse = |mut decision: Decision, failure: FilterFailure<'_>| {
            decision.outcome = schedule::refusal([failure.reason()].into_iter());
            decision.rejections.push(failure.against(entry));
            ResizePlan { decision, next: None }
        };
        let workload = Arc::new(Workload {
            demand: with_rules_of(&old.workload.demand, &resize.demand),
            pays_overhead: resize
                .pod_overhead
                .as_ref()
                .map_or(old.workload.pays_overhead, |_| resize.pays_overhead),
            pod_overhead: resize.pod_overhead.or_else(|| old.workload.pod_overhead.clone()),
            is_observed: old.workload.is_observed && action == Action::Resume,
            was_adopted: old.is_adopted(),
            ..Workload::clone(&old.workload)
        });
        let mut decision = Decision::new(action, Arc::clone(&workload), old.pool.clone(), now);
        decision.allocation = Some(old.id);
        if !work.spend(schedule::steps_to_admit(&resize.demand)) {
            return refuse(decision, FilterFailure::WorkLimit);
        }
        let overhead = workload.overhead_on(&entry.cluster).cloned();
        let node_set = entry.observed.as_ref().map(|observed| &*observed.capacity.node_set);
        let cluster = node_set
            .map(|it| (Applicant::new(Some(old.id), &workload, &it.observation.objects), it));
        let admitted = schedule::admit(&workload.demand, overhead.as_ref(), cluster);
        let demand = &*admitted.demand;
        let mut next = Allocation { workload: Arc::clone(&workload), overhead, ..old.clone() };

        next.running.clear();
        next.observed.forget_drift();
        next.jobs.forget_missed();
        next.observed.resized_from = Some(old.observed.requests.clone()).filter(|it| it.pods > 0);
        if action == Action::Resize {
            jobs::begin_run(&mut next, node_set, now);
        }

        // A resume needs no room for the Jobs that have finished.
        let unfinished = demand.changed(|_, component| {
            if next.jobs.has_finished(component) {
                component.replicas = 0;
            }
        });
        let change = DemandChange::new(old, &workload.demand, demand, resize.restarts_all);
        let pods = self.pods_of(old, entry);
        let attempt = ResizeFit {
            entry,
            old,
            workload: &workload,
            admitted: &admitted,
            demand: &unfinished,
            change,
            pods: &pods,
            work,
            now,
        };

        let stays_paused = old.state == AllocationState::Paused && action == Action::Resize;
        let found = attempt.check_storage().and_then(|()| match action {
            _ if stays_paused => Ok(None),
            Action::Resume => attempt.fit(&[]).map(Some),
            _ => attempt.fit_or_shrink(&mut decision.warnings).map(Some),
        });
        match found {
            _ if work.is_over() => return refuse(decision, FilterFailure::WorkLimit),
            Err(failure) => return refuse(decision, failure),
            Ok(None) => next.record_fit(demand, &[]),
            Ok(Some((fit, rollout))) => {
                fit.explain(&mut decision);
                next.record_fit(demand, &fit.assignments);
                let expire_time = now + resize.hold_ttl.unwrap_or(workload.hold_ttl).get();
                let prior_pods = pods.iter().map(|owned| owned.pod.create_time).max();
                let rollout = Some(Box::new(rollout));
                let (assignments, is_grace) = (fit.assignments, false);
                next.hold = Some(Hold { expire_time, assignments, prior_pods, rollout, is_grace });
                if action == Action::Resume {
                    next.state = next.suspended_from.take().unwrap_or(AllocationState::Active);
                }
            }
        }
        ResizePlan { decision, next: Some(next) }
    }

    /// What its pods take beyond the old demand is charged already, so only the new one can be growth.
    fn within_quota(
        &self,
        old: &Allocation,
        next: Allocation,
        mut decision: Decision,
        now: Timestamp,
    ) -> Result<ResizePlan, Error> {
        let pair = [old].into_iter().chain(self.partner_of(old).map(|partner| &**partner));
        let wanted = || self.with_budget(&next, declared_share(&next));
        if let Some(excess) = self.over_quota(&next.workload, wanted, pair) {
            decision.refuse_over_quota(old.cluster.clone(), excess);
            return Ok(ResizePlan { decision, next: None });
        }
        (decision.outcome, decision.laid) = (Outcome::Placed, next.laid.clone());
        let needs_scale_up = !decision.scale_ups.is_empty();
        decision.candidates.push(self.entry(&old.cluster)?.candidate(0.0, needs_scale_up, now));
        Ok(ResizePlan { decision, next: Some(next) })
    }
}
