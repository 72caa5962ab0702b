//! Changes what an allocation takes on the cluster that it has: resize, pause and resume.

use std::sync::Arc;

use berth_model::allocation::{Allocation, AllocationState, HoldTtl, Workload};
use berth_model::decision::{Action, Decision, Warning};
use berth_model::demand::Demand;
use berth_model::{AllocationId, AtField, Error, Reason, Resources, Timestamp};

use super::lifecycle::forbidden;
use super::ownership::OwnedPod;
use super::resize_plan::{ResizePlan, Target};
use super::{Ledger, Scheduled, observed_demand};
use crate::cluster_entry::ClusterEntry;

const RESIZED_THROUGH_IT: &str = "is resized by applying that";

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
        Self::check_is_plain(&old, RESIZED_THROUGH_IT)?;
        self.check_active(&old.workload)?;
        let plan =
            self.plan_resize(&old, Target::of(&old, resize, Action::Resize), is_dry_run, now)?;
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
        Self::check_is_plain(&old, RESIZED_THROUGH_IT)?;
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
        self.apply_resize(
            &old,
            self.plan_resize(&old, Target::of(&old, resize, Action::Resize), false, now)?,
            now,
        )
    }

    /// Makes a placement's allocation what its spec has `wanted`, if that fits.
    pub(super) fn resize_for(
        &mut self,
        old: &Arc<Allocation>,
        wanted: &Workload,
        now: Timestamp,
    ) -> Result<Decision, Error> {
        self.check_active(&old.workload)?;
        let plan = self.plan_resize(old, Target::like(old, wanted), false, now)?;
        Ok(self.apply_resize(old, plan, now)?.decision)
    }

    /// Takes back the replicas that an abandoned move gave it, for a suspended tenant too.
    pub(super) fn shrink(&mut self, old: &Arc<Allocation>, smaller: &Workload, now: Timestamp) {
        // Fewer of the same pods always fit. Were they refused, the queue would see the surplus.
        let plan = self.plan_resize(old, Target::like(old, smaller), false, now);
        plan.and_then(|plan| self.apply_resize(old, plan, now)).ok();
    }

    /// Ends an allocation's hold, and stops counting it as running. It keeps its storage, and stays
    /// paused through the end of any suspension.
    pub fn pause(&mut self, id: AllocationId, now: Timestamp) -> Result<Arc<Allocation>, Error> {
        let old = self.live_allocation(id, "cannot be paused")?;
        Self::check_is_plain(&old, "cannot be paused: apply that with no replicas, or delete it")?;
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
        let plan = self.plan_resize(&old, Target::of(&old, same, Action::Resume), false, now)?;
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
            return Ok(Scheduled::new(decision, next.map(Arc::new)));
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
        let Some(next) = next else { return Ok(Scheduled::new(decision, None)) };
        self.edit_allocation(old, |allocation| *allocation = next);
        self.outdate_budget(old.id);
        self.follow_change(&old.cluster, old.id, now);
        Ok(Scheduled::new(decision, Some(self.allocation(old.id)?)))
    }
}
