//! Decides a resize or a resume, and changes nothing.

use std::sync::Arc;

use berth_model::allocation::{Allocation, AllocationState, Hold, HoldTtl, Workload};
use berth_model::decision::{Action, Decision, Outcome, Rejection};
use berth_model::{Error, Timestamp};

use super::accounts::declared_share;
use super::inheritance::with_rules_of;
use super::resize_fit::{ResizeFit, check_storage};
use super::rollout::DemandChange;
use super::{Ledger, Resize, jobs};
use crate::cluster_entry::ClusterEntry;
use crate::schedule::{self, Applicant, FilterFailure, Footprint};
use crate::work::Work;

/// What an allocation is to become.
pub(super) struct Target {
    workload: Arc<Workload>,
    action: Action,
    hold_ttl: Option<HoldTtl>,
    restarts_all: bool,
}

impl Target {
    pub(super) fn of(old: &Allocation, resize: Resize, action: Action) -> Self {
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
        Self { workload, action, hold_ttl: resize.hold_ttl, restarts_all: resize.restarts_all }
    }

    /// A placement's spec leaves nothing open.
    pub(super) fn like(old: &Allocation, wanted: &Workload) -> Self {
        let demand = with_rules_of(&old.workload.demand, &wanted.demand);
        let workload =
            Arc::new(Workload { demand, was_adopted: old.is_adopted(), ..wanted.clone() });
        Self { workload, action: Action::Resize, hold_ttl: None, restarts_all: false }
    }
}

/// A change that has been decided, and not made.
#[derive(Clone)]
pub(super) struct ResizePlan {
    pub(super) decision: Decision,
    /// `None` after a refusal.
    pub(super) next: Option<Allocation>,
}

/// A plan that a rehearsal made, before the tenant's quota was looked at.
struct Rehearsed {
    old: Arc<Allocation>,
    plan: ResizePlan,
    footprint: Option<Footprint>,
    was_answering: bool,
}

impl Ledger {
    pub(super) fn plan_resize(
        &self,
        old: &Arc<Allocation>,
        target: Target,
        is_dry_run: bool,
        now: Timestamp,
    ) -> Result<ResizePlan, Error> {
        let (entry, work) = (self.entry(&old.cluster)?, self.effort.begin_work());
        let recalled = self.effort.recall(|it: &Rehearsed| it.old.id == old.id);
        let plan = match recalled.filter(|it| is_dry_run || self.still_fits(entry, old, it, now)) {
            Some(rehearsed) => rehearsed.plan.clone(),
            None => {
                let plan = self.fit_resize(entry, old, target, &work, now);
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

    /// A placement's allocation as it would be on a cluster that is as `entry` supposes.
    pub(super) fn resized_on(
        &self,
        entry: &ClusterEntry,
        old: &Allocation,
        wanted: &Workload,
        now: Timestamp,
    ) -> Result<Allocation, Vec<Rejection>> {
        let work = self.effort.begin_work();
        let plan = self.fit_resize(entry, old, Target::like(old, wanted), &work, now);
        self.effort.end_work(&work);
        plan.next.ok_or(plan.decision.rejections)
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
        Target { workload, action, hold_ttl, restarts_all }: Target,
        work: &Work,
        now: Timestamp,
    ) -> ResizePlan {
        let refuse = |mut decision: Decision, failure: FilterFailure<'_>| {
            decision.outcome = schedule::refusal([failure.reason()].into_iter());
            decision.rejections.push(failure.against(entry));
            ResizePlan { decision, next: None }
        };
        let mut decision = Decision::new(action, Arc::clone(&workload), old.pool.clone(), now);
        decision.allocation = Some(old.id);
        if !work.spend(schedule::steps_to_admit(&workload.demand)) {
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
        let change = DemandChange::new(old, &workload.demand, demand, restarts_all);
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
                let expire_time = workload.hold_end(hold_ttl, now);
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
    pub(super) fn within_quota(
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
