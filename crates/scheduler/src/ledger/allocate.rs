//! Turns a placement's verdict into a decision and an allocation.

use std::sync::Arc;

use super::Ledger;
use super::accounts::share;
use crate::capacity::{self, Reusable};
use crate::cluster_entry::ClusterEntry;
use crate::schedule::{self, Fit, Query, Scope};
use berth_model::allocation::{Allocation, AllocationState, Hold, HoldTtl, RequestKey, Workload};
use berth_model::decision::{Action, Decision};
use berth_model::pool::{Pool, Rotation, Strategy};
use berth_model::{AllocationId, ClusterName, DecisionId, Error, Timestamp, listed};

#[derive(Clone, Debug)]
pub struct AllocationRequest {
    pub workload: Arc<Workload>,
    /// The live allocation that it is to succeed, on another cluster.
    pub replaces: Option<AllocationId>,
    /// The request's id, if it has one.
    pub key: Option<RequestKey>,
}

impl<W: Into<Arc<Workload>>> From<W> for AllocationRequest {
    fn from(workload: W) -> Self {
        Self { workload: workload.into(), replaces: None, key: None }
    }
}

/// A decision, with the allocation that it made if it made one.
#[derive(Clone, Debug, PartialEq)]
pub struct Scheduled {
    /// To be recorded, whatever its outcome.
    pub decision: Decision,
    /// `None` after a refusal.
    pub allocation: Option<Arc<Allocation>>,
}

/// Where an order may go.
#[derive(Clone, Copy)]
struct Bounds<'a> {
    scope: Scope<'a>,
    /// The live allocation that it is to succeed, elsewhere.
    leaving: Option<&'a Allocation>,
    /// One that the same call has ended, as it was. Its share of the quota passes on.
    vacated: Option<&'a Allocation>,
}

/// A decision that has not been acted on.
struct Plan {
    decision: Decision,
    fit: Option<Fit>,
    rotation: Option<Rotation>,
}

impl Ledger {
    /// The allocation that an earlier call with this key made, as it is now.
    pub fn repeated(&self, key: &RequestKey) -> Result<Option<Arc<Allocation>>, Error> {
        let Some(allocation) = self.allocations.made_by(&key.id) else { return Ok(None) };
        allocation.request.iter().try_for_each(|earlier| key.check_repeats(earlier.digest))?;
        Ok(Some(Arc::clone(allocation)))
    }

    /// Places a workload and holds its room, or decides that it cannot be placed.
    pub fn allocate(
        &mut self,
        request: AllocationRequest,
        now: Timestamp,
    ) -> Result<Scheduled, Error> {
        let plan = self.plan(Arc::clone(&request.workload), self.bounds_of(&request)?, false, now);
        Ok(self.carry_out(plan, request.key, request.replaces))
    }

    /// Decides as [`Self::allocate`] would, and explains every cluster.
    pub fn dry_run(&self, request: AllocationRequest, now: Timestamp) -> Result<Decision, Error> {
        let bounds = self.bounds_of(&request)?;
        let Plan { mut decision, fit, .. } = self.plan(request.workload, bounds, true, now);
        if let Some((fit, entry)) = fit.zip(decision.cluster().and_then(|c| self.clusters.get(c))) {
            let overhead = decision.workload.overhead_on(&entry.cluster);
            let demand = decision.workload.demand.with_overhead(overhead);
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
        let mut workload = Workload::clone(&old.workload);
        workload.hold_ttl = hold_ttl.unwrap_or(workload.hold_ttl);
        if old.state == AllocationState::Failed {
            workload.failed_clusters.insert(old.cluster.clone());
        }
        // Where a replacement has ended, the next one replaces the same live allocation.
        let live = self.allocations.live(Some(old.id)).or_else(|| self.partner_of(old));
        let request = AllocationRequest { replaces: live.map(|live| live.id), ..workload.into() };
        let bounds = self.bounds_of(&request);
        let bounds = bounds.as_ref().map_or_else(
            |error| Bounds { scope: Scope::Nobody(&error.message), leaving: None, vacated },
            |bounds| Bounds { vacated, ..*bounds },
        );
        let mut plan = self.plan(request.workload, bounds, false, now);
        plan.decision.fallback_reason = Some(why);
        let scheduled = self.carry_out(plan, None, request.replaces.or(Some(old.id)));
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
        let scope = self.pool_for(&request.workload)?.map_or(Scope::Fleet, Scope::Pool);
        let old = request.replaces.map(|id| self.replaceable(id, &request.workload)).transpose()?;
        self.check_name_is_free(&request.workload, request.replaces)?;
        Ok(Bounds { scope, leaving: old.map(|old| &**old), vacated: None })
    }

    fn plan(
        &self,
        workload: Arc<Workload>,
        Bounds { scope, leaving, vacated }: Bounds<'_>,
        is_dry_run: bool,
        now: Timestamp,
    ) -> Plan {
        static START: Rotation = Rotation::START;
        let pool = scope.pool().map(|pool| pool.name.clone());
        let of_pool = scope.pool().map(|pool| pool.settings.strategy);
        let strategy = workload.strategy.or(of_pool).unwrap_or_default();
        let query = Query {
            workload: &workload,
            total: workload.demand.with_overhead(workload.pod_overhead.as_ref()).total(),
            storage: workload.demand.storage(),
            scope,
            strategy,
            rotation: self.rotations.get(&pool).unwrap_or(&START),
            thresholds: self.config.thresholds,
            spread_over: self.allocations.spread_of(&workload),
            leaving: leaving.map(|old| &old.cluster),
            is_exhaustive: is_dry_run,
            now,
        };
        let verdict = schedule::place(self.clusters.summarised(), &query);
        let pool = pool.or_else(|| workload.pool.clone());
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
            let wanted =
                || share(workload, Some(&workload.demand.with_daemons_on(&fit.assignments)));
            if let Some(excess) =
                self.over_quota(workload, wanted, leaving.into_iter().chain(vacated))
            {
                decision.refuse_over_quota(cluster, excess);
                return Plan { decision, fit: None, rotation: None };
            }
        }
        decision.fallback_reason = self.fallback_reason(&decision);
        decision.warnings = self.warnings(&decision);
        verdict.fit.iter().for_each(|fit| fit.explain(&mut decision));
        Plan { decision, fit: verdict.fit, rotation: verdict.rotation }
    }

    /// How a decision departs from what its caller would assume.
    fn fallback_reason(&self, decision: &Decision) -> Option<String> {
        let is_passed_over = |pool: &&Pool| pool.settings.is_default && pool.settings.disabled;
        let of_pool = (self.pools.values().find(is_passed_over))
            .filter(|_| decision.workload.pool.is_none())
            .map(|pool| format!("the default pool {} is disabled, and was passed over", pool.name));

        let preferred = decision.workload.preferred_region.as_ref();
        let of_region = (preferred
            .zip(decision.cluster().and_then(|name| self.clusters.get(name))))
        .filter(|_| decision.strategy == Strategy::RegionBased)
        .filter(|(region, entry)| entry.cluster.settings.region.as_ref() != Some(region))
        .map(|(region, entry)| {
            format!("{} is outside the preferred region {region}", entry.cluster.name)
        });
        of_pool.into_iter().chain(of_region).reduce(|first, second| format!("{first}; {second}"))
    }

    fn warnings(&self, decision: &Decision) -> Vec<String> {
        let workload = &decision.workload;
        let mut warnings: Vec<String> = decision.fallback_reason.iter().cloned().collect();
        if workload.preferred_region.is_some() && decision.strategy != Strategy::RegionBased {
            warnings.push(format!(
                "preferred_region counts only under REGION_BASED, and the strategy is {}; to \
                 require a region, use cluster_selector",
                <&str>::from(decision.strategy),
            ));
        }
        let unknown = workload.exclude_clusters.iter().filter(|name| !self.clusters.contains(name));
        let unknown = listed(unknown);
        if !unknown.is_empty() {
            warnings.push(format!("exclude_clusters names no cluster: {unknown}"));
        }
        warnings
    }

    fn carry_out(
        &mut self,
        plan: Plan,
        query: Option<RequestKey>,
        replaces: Option<AllocationId>,
    ) -> Scheduled {
        let Plan { mut decision, fit, rotation } = plan;
        let (now, workload) = (decision.time, Arc::clone(&decision.workload));
        let Some((fit, cluster)) = fit.zip(decision.cluster().cloned()) else {
            self.identify(&mut decision);
            return Scheduled { decision, allocation: None };
        };

        let mut allocation =
            Allocation { query, replaces, ..self.new_allocation(&mut decision, cluster) };
        if let Some(entry) = self.clusters.get_mut(&allocation.cluster) {
            hold_on(entry, &mut allocation, fit, now);
        }
        if let Some(rotation) = rotation {
            self.changes.rotations.insert(decision.pool.clone(), Some(rotation.clone()));
            self.rotations.insert(decision.pool.clone(), rotation);
        }
        self.supersede_expired(&workload);
        let allocation = Arc::new(allocation);
        self.write(Arc::clone(&allocation));
        replaces.iter().for_each(|old| self.hand_over(*old, Some(allocation.id)));
        Scheduled { decision, allocation: Some(allocation) }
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
            request: None,
            replaces: None,
            replaced_by: None,
            is_superseded: false,
            message: String::new(),
            create_time: decision.time,
            end_time: None,
        }
    }
}

fn hold_on(entry: &mut ClusterEntry, allocation: &mut Allocation, fit: Fit, now: Timestamp) {
    let Some(observed) = &mut entry.observed else { return };
    let workload = Arc::clone(&allocation.workload);
    allocation.overhead = workload.overhead_on(&entry.cluster).cloned();
    let demand = workload.demand.with_overhead(allocation.overhead.as_ref());
    allocation.record_fit(&demand, &fit.assignments);
    let needed = capacity::needed(
        &observed.capacity.node_set,
        demand.components(),
        &fit.assignments,
        Reusable::new(),
    );
    observed.capacity.hold(allocation.id, needed);
    observed.has_unassigned |= !fit.scale_ups.is_empty();

    let expire_time = now + workload.hold_ttl.get();
    let prior_pods = workload
        .pods
        .as_ref()
        .and_then(|scope| observed.capacity.observation().newest_pod_in(scope));
    observed.resettle_after(if prior_pods.is_some() { now } else { expire_time });
    allocation.hold =
        Some(Hold { expire_time, assignments: fit.assignments, prior_pods, rollout: None });
}
