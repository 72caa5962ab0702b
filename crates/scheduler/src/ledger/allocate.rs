//! Allocating: plans where a workload goes, and applies the plan by holding that capacity.

use std::sync::Arc;

use berth_model::allocation::{
    Allocation, AllocationState, Hold, HoldTtl, JobProgress, Observed, RequestKey, Workload,
};
use berth_model::decision::{Action, Decision, Warning};
use berth_model::pool::Rotation;
use berth_model::{AllocationId, ClusterName, DecisionId, Error, Reason, TenantName, Timestamp};

use super::accounts::share;
use super::budgets::beyond_budget;
use super::{Ledger, jobs};
use crate::capacity::{Holding, Reusable, needed};
use crate::cluster_entry::ObservedState;
use crate::schedule::{Fit, Query, Scope, Siblings, Verdict, Verification};

#[derive(Clone, Debug)]
pub struct AllocationRequest {
    pub workload: Arc<Workload>,
    /// The live allocation that it is to succeed, on another cluster.
    pub replaces: Option<AllocationId>,
    /// The request's id, if it has one.
    pub key: Option<RequestKey>,
    /// What was corrected in the request, or noticed in its manifests.
    pub warnings: Vec<Warning>,
    /// If set, it goes only to a cluster that has accepted it in a dry run.
    pub verification: Option<Arc<Verification>>,
}

impl<W: Into<Arc<Workload>>> From<W> for AllocationRequest {
    fn from(workload: W) -> Self {
        let (workload, warnings) = (workload.into(), Vec::new());
        Self { workload, replaces: None, key: None, warnings, verification: None }
    }
}

/// A decision, with the allocation that it made if it made one.
#[derive(Clone, Debug, PartialEq)]
pub struct Scheduled {
    /// To be recorded, whatever its outcome.
    pub decision: Decision,
    /// `None` after a refusal.
    pub allocation: Option<Arc<Allocation>>,
    /// Likewise to be recorded: those of a placement that has changed on several clusters for it.
    pub others: Vec<Decision>,
}

impl Scheduled {
    pub(super) fn new(decision: Decision, allocation: Option<Arc<Allocation>>) -> Self {
        Self { decision, allocation, others: Vec::new() }
    }
}

/// Where a request may go.
#[derive(Clone, Copy)]
struct Bounds<'a> {
    scope: Scope<'a>,
    /// The live allocation that it is to succeed, elsewhere.
    leaving: Option<&'a Allocation>,
    /// One that the same call has ended, as it was. Its share of the quota passes on.
    vacated: Option<&'a Allocation>,
    /// The positions of the only clusters that are worth a look.
    among: Option<&'a [usize]>,
    siblings: Option<&'a Siblings>,
}

impl<'a> From<Scope<'a>> for Bounds<'a> {
    fn from(scope: Scope<'a>) -> Self {
        Self { scope, leaving: None, vacated: None, among: None, siblings: None }
    }
}

/// A decision that has not been acted on. It holds nothing until [`Ledger::apply`] takes it.
#[derive(Debug)]
#[must_use]
pub struct Plan {
    request: AllocationRequest,
    decision: Decision,
    fit: Option<Fit>,
    rotation: Option<Rotation>,
    to_ask: Vec<ClusterName>,
    /// The [`Ledger::revision`] that it was made on.
    revision: (u64, u64),
}

impl Plan {
    /// Neither it nor its allocation has an id yet.
    pub fn decision(&self) -> &Decision {
        &self.decision
    }

    /// The clusters whose dry runs it waits for. Until it waits for none, it cannot be applied.
    pub fn to_ask(&self) -> &[ClusterName] {
        &self.to_ask
    }
}

impl Ledger {
    /// The allocation that the tenant's earlier call with this key made, as it is now.
    pub fn repeated(
        &self,
        tenant: Option<&TenantName>,
        key: &RequestKey,
    ) -> Result<Option<Arc<Allocation>>, Error> {
        let Some(allocation) = self.allocations.made_by(tenant, &key.id) else { return Ok(None) };
        allocation.request.iter().try_for_each(|earlier| key.check_repeats(earlier.digest))?;
        Ok(Some(Arc::clone(allocation)))
    }

    /// Places a workload and holds its room, or decides that it cannot be placed.
    pub fn allocate(
        &mut self,
        request: AllocationRequest,
        now: Timestamp,
    ) -> Result<Scheduled, Error> {
        self.apply(self.plan(request, now)?)
    }

    /// One of a placement's allocations, or an estimate's. What it replaces is the caller's to check.
    pub(super) fn allocate_part(
        &mut self,
        mut request: AllocationRequest,
        siblings: &Siblings,
        among: Option<&[usize]>,
        now: Timestamp,
    ) -> Result<Decision, Error> {
        let replaces = request.replaces.take();
        let leaving = self.allocations.live(replaces).map(|old| &**old);
        let bounds =
            Bounds { leaving, among, siblings: Some(siblings), ..self.bounds_of(&request)? };
        let plan = self.decide(AllocationRequest { replaces, ..request }, bounds, false, now);
        Ok(self.carry_out(plan).decision)
    }

    /// Decides where a workload is to go, and changes nothing.
    pub fn plan(&self, request: AllocationRequest, now: Timestamp) -> Result<Plan, Error> {
        let bounds = self.bounds_of(&request)?;
        Ok(self.decide(request, bounds, false, now))
    }

    /// Acts on a plan. If the ledger has changed since it was made, its capacity may be another's,
    /// so the request is planned again, as of the plan's time, and may come out otherwise.
    pub fn apply(&mut self, mut plan: Plan) -> Result<Scheduled, Error> {
        if plan.revision != self.revision() {
            plan = self.plan(plan.request, plan.decision.time)?;
        }
        if !plan.to_ask.is_empty() {
            return Err(Error::new(Reason::Internal, "the plan waits for a cluster's dry run"));
        }
        Ok(self.carry_out(plan))
    }

    /// The seed tells this ledger's revisions from those of an earlier leader's.
    fn revision(&self) -> (u64, u64) {
        (self.config.seed, self.undo.revision)
    }

    /// Decides as [`Self::allocate`] would, and explains every cluster.
    pub fn dry_run(&self, request: AllocationRequest, now: Timestamp) -> Result<Decision, Error> {
        let bounds = self.bounds_of(&request)?;
        let Plan { mut decision, fit, .. } = self.decide(request, bounds, true, now);
        if let Some((fit, entry)) = fit.zip(decision.cluster().and_then(|c| self.clusters.get(c))) {
            let overhead = decision.workload.overhead_on(&entry.cluster);
            let demand = fit.admitted.as_ref().unwrap_or(&decision.workload.demand);
            decision.laid = Some(demand.with_daemons_on(&fit.assignments).into_owned());
            decision.overhead = overhead.cloned();
        }
        Ok(decision)
    }

    /// Places the workload of `old` anew. What would be an error in a first placement is a refusal
    /// here, since the call that led to it has succeeded.
    pub(super) fn place_again(
        &mut self,
        old: &Allocation,
        vacated: Option<&Allocation>,
        hold_ttl: Option<HoldTtl>,
        why: String,
        now: Timestamp,
    ) -> Scheduled {
        if let Some(mut scheduled) = self.admit_again(old, now) {
            scheduled.decision.fallback_reason = Some(why);
            self.hand_over(old.id, scheduled.allocation.as_ref().map(|new| new.id));
            return scheduled;
        }
        let (mut demand, has_drifted) = vacated.unwrap_or(old).demand_to_move();
        let has_run = old.has_finished() && !old.jobs.has_missed();
        if has_run && old.state != AllocationState::Failed && !has_drifted {
            demand = demand.changed(|_, component| component.replicas = 0);
        }
        let mut workload = Workload { demand, ..Workload::clone(&old.workload) };
        workload.hold_ttl = hold_ttl.unwrap_or(workload.hold_ttl);
        if old.state == AllocationState::Failed {
            workload.failed_clusters.insert(old.cluster.clone());
        }
        // Where a replacement has ended, the next one replaces the same live allocation.
        let live = self.allocations.live(Some(old.id)).or_else(|| self.partner_of(old));
        let request = AllocationRequest { replaces: live.map(|live| live.id), ..workload.into() };
        let bounds = self.bounds_of(&request).and_then(|bounds| {
            Self::check_is_plain(old, "only that is placed again").map(|()| bounds)
        });
        let is_hidden =
            bounds.is_err() && self.limited_tenant(old.workload.tenant.as_ref()).is_some();
        let bounds = bounds.as_ref().map_or_else(
            |error| Bounds { vacated, ..Scope::Nobody(&error.message).into() },
            |bounds| Bounds { vacated, ..*bounds },
        );
        let mut plan = self.decide(request, bounds, false, now);
        plan.request.replaces.get_or_insert(old.id);
        plan.decision.fallback_reason = Some(why);
        if is_hidden {
            // Every cluster has the same reason, and the tenant may not know them all.
            plan.decision.other_rejections.clear();
            plan.decision.rejections.truncate(1);
            plan.decision.rejections.iter_mut().for_each(|it| it.cluster = old.cluster.clone());
        }
        plan.decision.warnings.extend(has_drifted.then_some(Warning::LargerSize));
        let scheduled = self.carry_out(plan);
        self.hand_over(old.id, scheduled.decision.allocation);
        scheduled
    }

    fn hand_over(&mut self, from: AllocationId, to: Option<AllocationId>) {
        if let Some(old) = self.allocations.get(from).filter(|_| to.is_some()).cloned() {
            self.edit_allocation(&old, |old| old.replaced_by = to);
        }
    }

    fn bounds_of(&self, request: &AllocationRequest) -> Result<Bounds<'_>, Error> {
        self.check_active(&request.workload)?;
        let scope = self.pool_scope(&request.workload)?;
        let old = request.replaces.map(|id| self.replaceable(id, &request.workload)).transpose()?;
        self.check_name_is_free(&request.workload, request.replaces)?;
        Ok(Bounds { leaving: old.map(|old| &**old), ..scope.into() })
    }

    fn decide(
        &self,
        request: AllocationRequest,
        Bounds { scope, leaving, vacated, among, siblings }: Bounds<'_>,
        is_dry_run: bool,
        now: Timestamp,
    ) -> Plan {
        let (workload, revision) = (Arc::clone(&request.workload), self.revision());
        let (pool, work) = (scope.pool().map(|pool| pool.name.clone()), self.effort.begin_work());
        let query = Query {
            leaving: leaving.map(|old| &old.cluster),
            is_exhaustive: is_dry_run,
            is_terse: among.is_some(),
            siblings,
            ..self.query(&request, scope, &work, now)
        };
        let (strategy, verdict) = (query.strategy, self.verdict(&query, &workload, among));
        let pool = pool.or_else(|| workload.pool.clone());
        let winner = verdict.candidates.first().map(|candidate| &candidate.cluster);
        let acceptance = request.verification.as_ref().and_then(|it| it.acceptance(winner?));
        let workload = acceptance.map(|it| it.workload(&workload).into()).unwrap_or(workload);
        let mut decision = Decision {
            strategy,
            outcome: verdict.outcome,
            candidates: verdict.candidates,
            rejections: verdict.rejections,
            other_rejections: verdict.other_rejections,
            ..Decision::new(Action::Place, workload, pool, now)
        };
        // Only the fit says how many replicas a daemon has.
        if let Some((fit, cluster)) = verdict.fit.as_ref().zip(decision.cluster().cloned()) {
            let workload = &decision.workload;
            let wanted = || {
                let share = share(workload, &workload.demand.with_daemons_on(&fit.assignments));
                beyond_budget(share, self.lingering(workload, &cluster))
            };
            if let Some(excess) =
                self.over_quota(workload, wanted, leaving.into_iter().chain(vacated))
            {
                decision.refuse_over_quota(cluster, excess);
                decision.warnings.clone_from(&request.warnings);
                let to_ask = Vec::new();
                return Plan { request, decision, fit: None, rotation: None, to_ask, revision };
            }
        }
        decision.fallback_reason = self.fallback_reason(&decision);
        decision.warnings =
            [request.warnings.clone(), self.warnings(&decision), verdict.warnings].concat();
        if (verdict.fit.is_none() && among.is_none()) || is_dry_run {
            self.suggest_adoption(&mut decision);
        }
        verdict.fit.iter().for_each(|fit| fit.explain(&mut decision));
        let Verdict { fit, rotation, to_ask, .. } = verdict;
        if !is_dry_run && to_ask.is_empty() {
            self.wait_if_early(&decision, decision.cluster());
        }
        Plan { request, decision, fit, rotation, to_ask, revision }
    }

    fn carry_out(&mut self, plan: Plan) -> Scheduled {
        let Plan { request, mut decision, fit, rotation, .. } = plan;
        let AllocationRequest { workload, replaces, key, .. } = request;
        let Some((fit, cluster)) = fit.zip(decision.cluster().cloned()) else {
            self.identify(&mut decision);
            return Scheduled::new(decision, None);
        };

        let mut allocation =
            Allocation { request: key, replaces, ..self.new_allocation(&mut decision, cluster) };
        self.hold(&mut allocation, fit);
        if rotation.is_some() {
            self.set_rotation(decision.pool.clone(), rotation);
        }
        self.supersede_expired(&workload);
        let allocation = Arc::new(allocation);
        self.write(Arc::clone(&allocation));
        self.inherit_budget(&allocation);
        replaces.iter().for_each(|old| self.hand_over(*old, Some(allocation.id)));
        Scheduled::new(decision, Some(allocation))
    }

    pub(super) fn identify(&mut self, decision: &mut Decision) -> DecisionId {
        *decision.id.insert(DecisionId(self.ids.next(decision.time)))
    }

    /// The allocation that `decision` makes, with no hold yet.
    pub(super) fn new_allocation(
        &mut self,
        decision: &mut Decision,
        cluster: ClusterName,
    ) -> Allocation {
        Allocation {
            decision: self.identify(decision),
            id: *decision.allocation.insert(AllocationId(self.ids.next(decision.time))),
            cluster,
            pool: decision.pool.clone(),
            state: AllocationState::Reserved,
            suspended_from: None,
            workload: Arc::clone(&decision.workload),
            overhead: None,
            laid: None,
            hold: None,
            observed_replicas: 0,
            observed: Observed::default(),
            running: Vec::new(),
            jobs: JobProgress::default(),
            request: None,
            replaces: None,
            replaced_by: None,
            is_superseded: false,
            is_preempted: false,
            handed_over: None,
            message: String::new(),
            create_time: decision.time,
            end_time: None,
        }
    }

    /// Gives a new allocation its hold, and takes that from its cluster's free capacity.
    fn hold(
        &mut self,
        allocation: &mut Allocation,
        Fit { assignments, scale_ups, admitted, .. }: Fit,
    ) {
        let Some(entry) = self.clusters.get(&allocation.cluster) else { return };
        let Some(ObservedState { capacity, .. }) = &entry.observed else { return };
        let (workload, now) = (Arc::clone(&allocation.workload), allocation.create_time);
        allocation.observed.is_stale = entry.is_marked_stale == Some(true);
        allocation.overhead = workload.overhead_on(&entry.cluster).cloned();
        let demand = admitted.as_ref().unwrap_or(&workload.demand);
        allocation.record_fit(demand, &assignments);
        let held = needed(&capacity.node_set, demand.components(), &assignments, Reusable::new());
        let expire_time = workload.hold_end(None, now);
        let groups = workload.pods.iter().flat_map(|scope| capacity.node_set.groups_of(scope));
        let prior_pods = groups.flat_map(|(_, group)| &group.pods).map(|pod| pod.create_time).max();
        // No Job can have a new allocation's label yet.
        if workload.pods.is_some() {
            jobs::begin_run(allocation, Some(&capacity.node_set), now);
        }

        self.set_hold(
            &allocation.cluster,
            allocation.id,
            Some(Arc::new(Holding { workload, held, is_first: true })),
        );
        self.edit_observed(&allocation.cluster, |observed| {
            observed.has_unassigned |= !scale_ups.is_empty();
            observed.resettle_after(if prior_pods.is_some() { now } else { expire_time });
        });
        allocation.hold =
            Some(Hold { expire_time, assignments, prior_pods, rollout: None, is_grace: false });
    }
}
