//! Gives each namespace of Berth's making a budget within its tenant's quota, and keeps that in step.
//!
//! A tenant's budgets never grow to more than its quota in all, whatever its allocations are
//! charged. So no pause, shrink, replacement or release frees what a namespace can still run.

use std::sync::Arc;

use berth_model::allocation::{Allocation, AllocationState, Workload};
use berth_model::budget::{Allotment, Budget, BudgetKey, Enforcement, Overlap, Sizing, Wants};
use berth_model::decision::Decision;
use berth_model::tenant::{Quota, QuotaUse};
use berth_model::{
    AllocationId, ClusterName, EnvironmentName, Error, Namespace, Reason, TenantName, Timestamp,
};

use super::Ledger;
use super::lifecycle::forbidden;

/// What is to run in a namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BudgetPhase {
    /// The allocation's pods.
    Steady,
    /// Those, and until this time the ones that are there.
    Rollout(Timestamp),
    /// No pod.
    Paused,
}

#[derive(Clone, Debug)]
pub struct BudgetRequest {
    pub key: BudgetKey,
    pub allocation: AllocationId,
    /// The allocation that the namespace is labelled with.
    pub owner: AllocationId,
    pub environment: Option<EnvironmentName>,
    pub is_open: bool,
    /// For pods that others add.
    pub spare_pods: u32,
    /// Whether it may have as much as the environment's copy on a working cluster, beyond the quota.
    pub may_double: bool,
    pub phase: BudgetPhase,
    /// What the namespace has now.
    pub in_use: Allotment,
}

impl BudgetRequest {
    /// For an allocation's own pods, in a namespace that is made for it.
    pub fn new(allocation: &Allocation, namespace: Namespace) -> Self {
        let is_paused =
            allocation.state == AllocationState::Paused && allocation.suspended_from.is_none();
        Self {
            key: BudgetKey { namespace, cluster: allocation.cluster.clone() },
            allocation: allocation.id,
            owner: allocation.id,
            environment: None,
            is_open: false,
            spare_pods: 0,
            may_double: false,
            phase: if is_paused { BudgetPhase::Paused } else { BudgetPhase::Steady },
            in_use: Allotment::default(),
        }
    }
}

/// With `reruns`, Jobs that have finished keep their room.
fn wants<'a>(allocation: &'a Allocation, request: &BudgetRequest, reruns: bool) -> Wants<'a> {
    let is_over = |it: &_| !reruns && allocation.jobs.has_finished(it);
    let runs = |it: &_| request.phase != BudgetPhase::Paused && !is_over(it);
    Wants::of(&allocation.workload.demand, allocation.demand(), runs)
}

/// Room for what a rollout finds in its namespace, as far as the tenant's quota has any. Under a
/// quota it is no more than the rollout needs, since the tenant cannot use it elsewhere meanwhile.
fn overlap(old: Option<&Budget>, next: &Sizing, in_use: &Allotment, room: &Quota) -> Allotment {
    let mut wanted = in_use.amounts.clone().beyond(&in_use.amounts.clone().lasting());
    if let Some(old) = old.filter(|_| !room.is_empty()) {
        wanted = wanted.at_most(&old.leaving(&next.parts));
    }
    // A Service that has been renamed is pruned last.
    wanted += &in_use.amounts.clone().services();
    wanted += &next.limit.amounts;
    let before = old.map_or(in_use.pods, |old| {
        old.limit.pods.max(old.overlap.as_ref().map_or(0, |it| it.room.pods))
    });
    Allotment {
        amounts: room.clamp(wanted).beyond(&next.limit.amounts),
        pods: in_use.pods.min(before.max(next.limit.pods)),
    }
}

impl Ledger {
    pub fn budget(&self, key: &BudgetKey) -> Option<&Arc<Budget>> {
        self.budgets.get(key)
    }

    pub fn budget_of(&self, allocation: AllocationId) -> Option<&Arc<Budget>> {
        self.budgets.of(allocation)
    }

    pub fn quota_of(&self, tenant: Option<&TenantName>) -> Quota {
        tenant.and_then(|it| self.tenants.get(it)).map(|it| it.quota.clone()).unwrap_or_default()
    }

    /// The most that a namespace's budget may be. It can always keep `own`, which it is charged
    /// already, and take what the copy that it succeeds has on a cluster that it is made to leave.
    fn room_for(&self, allocation: &Allocation, request: &BudgetRequest, own: &QuotaUse) -> Quota {
        let tenant = allocation.workload.tenant.as_ref();
        let account = tenant.and_then(|it| self.accounts.get(it)).cloned().unwrap_or_default();
        let is_lost = |it: &Budget| {
            let entry = self.entry(&it.key.cluster);
            !entry.is_ok_and(|it| it.cluster.is_active() && it.is_marked_stale != Some(true))
        };
        let is_twin = |it: &&Arc<Budget>| {
            (it.tenant.as_ref(), &it.environment) == (tenant, &request.environment)
                && it.environment.is_some()
                && it.key != request.key
                && (request.may_double || is_lost(it))
        };
        let drained = allocation.replaces.and_then(|id| self.budgets.of(id));
        let drained = drained.filter(|it| {
            !self.cluster(&it.key.cluster).is_ok_and(|it| it.is_active())
                || (allocation.workload.is_of_placement && is_lost(it))
        });
        let twin = self.budgets.in_namespace(&request.key.namespace).find(is_twin).or(drained);
        let twin = twin.map(|it| it.charged.clone()).unwrap_or_default();

        let (mut of_pair, mut kept) = (self.basis(allocation), own.clone());
        self.partner_of(allocation).iter().for_each(|other| of_pair.raise(&self.basis(other)));
        let (quota, charged) = (self.quota_of(tenant), account.used.beyond(&of_pair));
        let stored = self.budgets.get(&request.key).filter(|it| it.tenant.as_ref() == tenant);
        let mut budgeted = account.budgeted.beyond(&twin);
        stored.iter().for_each(|it| budgeted -= &it.charged);
        kept.raise(&twin);
        of_pair.raise(own);
        quota.less(&charged, &of_pair).least(&quota.less(&budgeted, &kept))
    }

    fn plan_budget(
        &self,
        allocation: &Allocation,
        request: &BudgetRequest,
    ) -> Result<(Budget, Sizing), Error> {
        let BudgetRequest { key, in_use, phase, .. } = request;
        if let Some(other) = self.budgets.of(allocation.id).filter(|it| it.key != *key) {
            return Err(forbidden(
                allocation,
                &format!("has the namespace {}", other.key.namespace),
            ));
        }
        let (tenant, stored) = (&allocation.workload.tenant, self.budgets.get(key));
        let old = stored.map(|old| &**old).filter(|old| old.tenant == *tenant);
        // What runs in a namespace that has had no budget is taken as it is.
        let mut charged = old.map_or(&in_use.amounts, |old| &old.charged).clone();
        let room = self.room_for(allocation, request, &charged);
        let sizing = match old.filter(|_| !allocation.state.is_live()) {
            Some(Budget { limit, surge, parts, .. }) if *phase != BudgetPhase::Paused => {
                let (limit, surge, parts) = (limit.clone(), surge.clone(), parts.clone());
                Sizing { limit, surge, parts, ..Sizing::default() }
            }
            _ => {
                // With credentials, a rollout may begin at any time.
                let may_roll =
                    request.environment.is_none() || matches!(phase, BudgetPhase::Rollout(_));
                let size = |reruns| wants(allocation, request, reruns).within(&room, may_roll);
                let sized = size(may_roll).or_else(|_| size(false));
                let mut sizing = sized.map_err(|short| over_quota(tenant.as_ref(), key, &short))?;
                sizing.surge.pods += i64::from(request.spare_pods);
                sizing
            }
        };
        let mut whole = sizing.limit.amounts.clone();
        let overlap = match *phase {
            BudgetPhase::Rollout(end_time) => {
                let room = overlap(old, &sizing, in_use, &room);
                whole += &room.amounts;
                Some(Overlap { room, end_time })
            }
            BudgetPhase::Steady | BudgetPhase::Paused => None,
        };
        charged.raise(&whole);
        let budget = Budget {
            key: key.clone(),
            allocation: allocation.id,
            owner: request.owner,
            tenant: tenant.clone(),
            environment: request.environment.clone(),
            is_open: request.is_open || old.is_some_and(|old| old.is_open),
            limit: sizing.limit.clone(),
            surge: sizing.surge.clone(),
            overlap,
            parts: sizing.parts.clone(),
            charged,
            is_outdated: false,
            revision: stored.map_or(1, |old| old.revision + 1),
            enforced: old.and_then(|old| old.enforced.clone()),
        };
        Ok((budget, sizing))
    }

    /// Refuses what [`Self::set_budget`] would.
    pub fn check_budget(&self, request: &BudgetRequest) -> Result<(), Error> {
        self.plan_budget(&*self.allocation(request.allocation)?, request).map(drop)
    }

    /// Sizes a namespace's budget, and charges its tenant for any growth.
    pub fn set_budget(&mut self, request: &BudgetRequest) -> Result<Sizing, Error> {
        self.entry(&request.key.cluster)?;
        let (budget, sizing) = self.plan_budget(&*self.allocation(request.allocation)?, request)?;
        self.write_budget(&request.key, Some(budget));
        Ok(sizing)
    }

    /// The budget that an environment would get, with the allocation that a dry run has decided on.
    pub fn foresee_budget(
        &mut self,
        decision: &Decision,
        environment: &EnvironmentName,
    ) -> Result<Sizing, Error> {
        let scope = decision.workload.pods.as_ref();
        let Some((cluster, scope)) = decision.cluster().zip(scope) else {
            return Ok(Sizing::default());
        };
        let mut next = match decision.allocation {
            Some(id) => Allocation::clone(&*self.allocation(id)?),
            None => self.new_allocation(&mut decision.clone(), cluster.clone()),
        };
        (next.workload, next.laid) = (Arc::clone(&decision.workload), decision.laid.clone());
        next.jobs = Default::default();
        let request = BudgetRequest {
            environment: Some(environment.clone()),
            phase: BudgetPhase::Steady,
            ..BudgetRequest::new(&next, scope.namespace.clone())
        };
        self.trial(|ledger| {
            ledger.enter(Arc::new(next));
            ledger.set_budget(&request)
        })
    }

    /// Gives a budget to a namespace that 0.1.0 made, which keeps its size whatever the quota.
    pub fn assume_budget(&mut self, mut request: BudgetRequest) {
        let Some(allocation) = self.allocations.live(Some(request.allocation)) else { return };
        if self.budgets.get(&request.key).is_some() || self.budgets.of(allocation.id).is_some() {
            return;
        }
        let has_clusters_overhead = allocation.workload.pod_overhead.is_none();
        request.in_use.amounts = wants(allocation, &request, false).least(has_clusters_overhead);
        if self.set_budget(&request).is_ok() {
            let enforced = Enforcement { revision: 0, quota: Quota::default(), policy: 0 };
            self.edit_budget(&request.key, |budget| budget.enforced = Some(enforced));
        }
    }

    pub(super) fn write_budget(&mut self, key: &BudgetKey, new: Option<Budget>) {
        let (key, new) = (key.clone(), new.map(Arc::new));
        self.set(|ledger| &mut ledger.changes.budgets, key.clone(), Some(new.clone()));
        let old = self.swap_budget(&key, new);
        self.undo.record(move |ledger| drop(ledger.swap_budget(&key, old)));
    }

    pub(super) fn edit_budget(&mut self, key: &BudgetKey, change: impl FnOnce(&mut Budget)) {
        let Some(old) = self.budgets.get(key) else { return };
        let mut new = Budget::clone(old);
        change(&mut new);
        if new != **old {
            self.write_budget(key, Some(new));
        }
    }

    /// The budget that a workload's tenant is still charged in its namespace, after the end of an
    /// earlier allocation.
    pub(super) fn lingering(
        &self,
        workload: &Workload,
        cluster: &ClusterName,
    ) -> Option<&Arc<Budget>> {
        let namespace = workload.pods.as_ref()?.namespace.clone();
        let budget = self.budgets.get(&BudgetKey { namespace, cluster: cluster.clone() })?;
        let has_ended = self.allocations.live(Some(budget.allocation)).is_none();
        (has_ended && budget.tenant == workload.tenant).then_some(budget)
    }

    /// Has a new allocation take that over, so that the same pods are not charged twice.
    pub(super) fn inherit_budget(&mut self, heir: &Allocation) {
        if let Some(budget) = self.lingering(&heir.workload, &heir.cluster).cloned() {
            self.edit_budget(&budget.key, |budget| budget.allocation = heir.id);
        }
    }
}

/// What is left of `share` once a lingering budget has paid for its part.
pub(super) fn beyond_budget(share: QuotaUse, budget: Option<&Arc<Budget>>) -> QuotaUse {
    budget.into_iter().fold(share, |share, budget| share.beyond(&budget.charged))
}

fn over_quota(tenant: Option<&TenantName>, key: &BudgetKey, short: &str) -> Error {
    let (tenant, namespace) = (tenant.map_or("", TenantName::as_str), &key.namespace);
    let problem = format!(
        "tenant {tenant} would be over its quota of {short} in the namespace {namespace}: the rest \
         is allowed in other namespaces, or runs there still"
    );
    Error::new(Reason::QuotaExceeded, problem)
}
