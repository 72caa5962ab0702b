//! Turns a placement's verdict into a decision and an allocation.

use std::sync::Arc;

use super::Ledger;
use crate::placement::{self, Fit, Members, Request};
use crate::{
    Allocation, AllocationId, AllocationState, Decision, DecisionId, Error, Hold, Pool, Reason,
    RequestKey, Rotation, Strategy, Timestamp, Workload, listed, quote,
};

/// A decision, with the allocation that it made if it made one.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    /// To be recorded, whatever its outcome.
    pub decision: Decision,
    /// `None` after a refusal.
    pub allocation: Option<Arc<Allocation>>,
}

/// A decision that has not been acted on.
struct Plan {
    decision: Decision,
    fit: Option<Fit>,
    rotation: Option<Rotation>,
}

impl RequestKey {
    /// Checks that this request, which has the id of an `earlier` one, is a retry of it.
    pub fn check_repeats(&self, earlier: u64) -> Result<(), Error> {
        if self.digest == earlier {
            return Ok(());
        }
        let problem =
            format!("{} was used for a request with other content", quote(self.id.as_str()));
        Err(Error::new(Reason::RequestIdReused, problem).at("request_id"))
    }
}

impl Ledger {
    /// The allocation that an earlier call with this key made, as it is now.
    pub fn repeated(&self, key: &RequestKey) -> Result<Option<Arc<Allocation>>, Error> {
        let Some(allocation) = self.book.made_by(&key.id) else { return Ok(None) };
        allocation.request.iter().try_for_each(|earlier| key.check_repeats(earlier.digest))?;
        Ok(Some(Arc::clone(allocation)))
    }

    /// Places `workload` and holds its room, or decides that it cannot be placed.
    pub fn allocate(
        &mut self,
        workload: Arc<Workload>,
        key: Option<RequestKey>,
        now: Timestamp,
    ) -> Result<Placement, Error> {
        let members = self.members_for(&workload)?;
        let plan = self.plan(workload, members, false, now);
        Ok(self.carry_out(plan, key, None))
    }

    /// Decides as [`Self::allocate`] would, and explains every cluster.
    pub fn dry_run(&self, workload: Arc<Workload>, now: Timestamp) -> Result<Decision, Error> {
        let members = self.members_for(&workload)?;
        Ok(self.plan(workload, members, true, now).decision)
    }

    /// Places the workload of `old`, which has ended, anew. What would be an error in a first
    /// placement is a refusal here, since the call that ended `old` has succeeded.
    pub(super) fn place_again(
        &mut self,
        old: &Allocation,
        why: String,
        now: Timestamp,
    ) -> Placement {
        let mut workload = Workload::clone(&old.workload);
        if old.state == AllocationState::Failed {
            workload.failed_clusters.insert(old.cluster.clone());
        }
        let members = self.members_for(&workload);
        let members = members
            .as_ref()
            .map_or_else(|error| Members::Nobody(&error.message), |members| *members);
        let mut plan = self.plan(Arc::new(workload), members, false, now);
        plan.decision.fallback_reason = Some(why);
        self.carry_out(plan, None, Some(old.id))
    }

    pub(super) fn check_name_is_free(&self, workload: &Workload) -> Result<(), Error> {
        match self.book.namesake(workload).zip(workload.application.as_ref()) {
            Some((holder, name)) if holder.state.is_live() => Err(Error::new(
                Reason::ApplicationTaken,
                format!(
                    "application {} already has the live allocation {} on {}",
                    quote(name.as_str()),
                    holder.id,
                    holder.cluster,
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Stops an expired allocation from coming back once another has its name.
    pub(super) fn succeed_namesake(&mut self, workload: &Workload) {
        if let Some(expired) = self.book.namesake(workload).cloned() {
            self.amend(&expired, |expired| expired.is_superseded = true);
        }
    }

    fn members_for(&self, workload: &Workload) -> Result<Members<'_>, Error> {
        let pool = self.pool_for(workload)?;
        self.check_name_is_free(workload)?;
        Ok(pool.map_or(Members::Fleet, Members::Pool))
    }

    fn plan(
        &self,
        workload: Arc<Workload>,
        members: Members<'_>,
        is_dry_run: bool,
        now: Timestamp,
    ) -> Plan {
        static START: Rotation = Rotation::START;
        let pool = members.pool().map(|pool| pool.name.clone());
        let of_pool = members.pool().map(|pool| pool.settings.strategy);
        let strategy = workload.strategy.or(of_pool).unwrap_or_default();
        let request = Request {
            workload: &workload,
            total: workload.demand.total(),
            storage: workload.demand.storage(),
            members,
            strategy,
            rotation: self.rotations.get(&pool).unwrap_or(&START),
            thresholds: self.term.thresholds,
            spread_over: self.book.spread_of(&workload),
            is_exhaustive: is_dry_run,
            now,
        };
        let verdict = placement::place(self.sites.values(), &request);
        let mut decision = Decision {
            id: None,
            time: now,
            pool: pool.or_else(|| workload.pool.clone()),
            workload,
            strategy,
            outcome: verdict.outcome,
            allocation: None,
            fallback_reason: None,
            candidates: verdict.candidates,
            rejections: verdict.rejections,
            other_rejections: verdict.other_rejections,
            warnings: Vec::new(),
        };
        decision.fallback_reason = self.fallback_reason(&decision);
        decision.warnings = self.warnings(&decision, verdict.fit.as_ref());
        Plan { decision, fit: verdict.fit, rotation: verdict.rotation }
    }

    /// How a decision departs from what its caller would assume.
    fn fallback_reason(&self, decision: &Decision) -> Option<String> {
        let is_passed_over = |pool: &&Pool| pool.settings.is_default && pool.settings.disabled;
        let of_pool = (self.pools.values().find(is_passed_over))
            .filter(|_| decision.workload.pool.is_none())
            .map(|pool| format!("the default pool {} is disabled, and was passed over", pool.name));

        let preferred = decision.workload.preferred_region.as_ref();
        let of_region = (preferred.zip(decision.cluster().and_then(|name| self.sites.get(name))))
            .filter(|_| decision.strategy == Strategy::RegionBased)
            .filter(|(region, site)| site.cluster.settings.region.as_ref() != Some(region))
            .map(|(region, site)| {
                format!("{} is outside the preferred region {region}", site.cluster.name)
            });
        of_pool.into_iter().chain(of_region).reduce(|first, second| format!("{first}; {second}"))
    }

    fn warnings(&self, decision: &Decision, fit: Option<&Fit>) -> Vec<String> {
        let workload = &decision.workload;
        let mut warnings: Vec<String> = decision.fallback_reason.iter().cloned().collect();
        if workload.preferred_region.is_some() && decision.strategy != Strategy::RegionBased {
            warnings.push(format!(
                "preferred_region counts only under REGION_BASED, and the strategy is {}; to \
                 require a region, use cluster_selector",
                <&str>::from(decision.strategy),
            ));
        }
        let unknown =
            workload.exclude_clusters.iter().filter(|name| !self.sites.contains_key(name));
        let unknown = listed(unknown);
        if !unknown.is_empty() {
            warnings.push(format!("exclude_clusters names no cluster: {unknown}"));
        }
        if let Some(order) = fit.and_then(|fit| fit.order.as_ref()) {
            warnings.push(format!(
                "create the pods in this order, since in the order given one would not fit: {}",
                listed(order),
            ));
        }
        warnings
    }

    fn carry_out(
        &mut self,
        plan: Plan,
        request: Option<RequestKey>,
        replaces: Option<AllocationId>,
    ) -> Placement {
        let Plan { mut decision, fit, rotation } = plan;
        let (now, workload) = (decision.time, Arc::clone(&decision.workload));
        let decision_id = DecisionId(self.ids.next(now));
        decision.id = Some(decision_id);
        let Some((fit, cluster)) = fit.zip(decision.cluster().cloned()) else {
            return Placement { decision, allocation: None };
        };

        let id = AllocationId(self.ids.next(now));
        decision.allocation = Some(id);
        let expire_time = now + workload.hold_ttl.get();
        let mut hold = Hold { expire_time, spots: fit.spots, prior_pods: None };
        if let Some(sight) = self.sites.get_mut(&cluster).and_then(|site| site.sight.as_mut()) {
            sight.room.hold(id, &workload.demand, &hold.spots);
            hold.prior_pods = workload
                .pods
                .as_ref()
                .and_then(|scope| sight.room.observation.newest_pod_in(scope));
            sight.look_again_after(if hold.prior_pods.is_some() { now } else { expire_time });
        }
        if let Some(rotation) = rotation {
            self.changes.rotations.insert(decision.pool.clone(), Some(rotation.clone()));
            self.rotations.insert(decision.pool.clone(), rotation);
        }
        self.succeed_namesake(&workload);
        let allocation = Arc::new(Allocation {
            id,
            cluster,
            pool: decision.pool.clone(),
            state: AllocationState::Reserved,
            workload,
            hold: Some(hold),
            observed_replicas: 0,
            decision: decision_id,
            request,
            replaces,
            replaced_by: None,
            is_superseded: false,
            message: String::new(),
            create_time: now,
            end_time: None,
        });
        self.write(Arc::clone(&allocation));
        Placement { decision, allocation: Some(allocation) }
    }
}
