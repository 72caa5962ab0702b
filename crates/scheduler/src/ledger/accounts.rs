//! What each tenant's live allocations count for against its quota, kept as a running sum.

use std::sync::Arc;

use berth_model::allocation::{Allocation, AllocationState, Observed, Workload};
use berth_model::demand::{Component, Demand};
use berth_model::tenant::QuotaUse;
use berth_model::{AllocationId, TenantName};
use imbl::{OrdMap, OrdSet};

use super::{Ledger, drift};

/// A tenant has one for as long as it has a live allocation.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Account {
    pub(super) used: QuotaUse,
    pub(super) live: OrdSet<AllocationId>,
}

pub(super) type Accounts = OrdMap<TenantName, Account>;

/// The declared demand, with no overhead. `fitted` says how many replicas each daemon has.
pub(super) fn share(workload: &Workload, fitted: &Demand) -> QuotaUse {
    share_while(workload, fitted, |_| true)
}

fn share_while(
    workload: &Workload,
    fitted: &Demand,
    runs: impl Fn(&Component) -> bool,
) -> QuotaUse {
    let mut share = QuotaUse::of_application(workload.demand.storage());
    let components = workload.demand.components().iter().zip(fitted.components());
    for (declared, fitted) in components.filter(|(declared, _)| runs(declared)) {
        share.add_pods(&declared.requests, fitted.replicas);
    }
    share
}

/// Its [`share`] without its finished Jobs. A paused one keeps only its storage and its place among
/// the applications.
pub(super) fn declared_share(allocation: &Allocation) -> QuotaUse {
    let runs = |it: &Component| {
        allocation.state != AllocationState::Paused && !allocation.jobs.has_finished(it)
    };
    share_while(&allocation.workload, allocation.demand(), runs)
}

/// What it is charged while it is live, whatever it may have been since: its [`declared_share`], or
/// all that its pods request once no rollout can explain that, or a pause has not stopped them.
pub(super) fn share_of(allocation: &Allocation) -> QuotaUse {
    let (mut share, Observed { requests, is_drifted, .. }) =
        (declared_share(allocation), &allocation.observed);
    let is_over = || !drift::with_surge(allocation, &allocation.jobs).covers(requests);
    if requests.pods > 0
        && ((*is_drifted && allocation.state == AllocationState::Paused) || is_over())
    {
        share.raise_to(requests);
    }
    share
}

/// An allocation's entry in its tenant's account.
struct Charge(TenantName, AllocationId, QuotaUse);

impl Ledger {
    /// A replacement is charged only what it needs beyond its predecessor.
    fn charge(&self, id: AllocationId) -> Option<Charge> {
        let allocation = self.allocations.live(Some(id))?;
        let tenant = allocation.workload.tenant.clone()?;
        let before =
            self.allocations.live(allocation.replaces).filter(|a| a.replaced_by == Some(id));
        let covered = before.map(|before| share_of(before)).unwrap_or_default();
        Some(Charge(tenant, id, share_of(allocation).beyond(&covered)))
    }

    /// Replaces an allocation in the index or, given `None`, removes it, and keeps its tenant's
    /// account in step. Returns the version that was there.
    pub(super) fn swap_allocation(
        &mut self,
        id: AllocationId,
        new: Option<Arc<Allocation>>,
    ) -> Option<Arc<Allocation>> {
        // What its replacement is charged depends on it too.
        let old = self.allocations.get(id);
        let [former, next] = [old, new.as_ref()].map(|it| it?.replaced_by);
        let has_tenant = old.into_iter().chain(&new).any(|it| it.workload.tenant.is_some());
        let charged = [Some(id).filter(|_| has_tenant), next, former.filter(|_| former != next)];
        let is_known = old.is_some();
        charged.into_iter().flatten().for_each(|id| self.credit(id));
        let old = is_known.then(|| self.allocations.remove(id)).flatten();
        new.into_iter().for_each(|new| self.allocations.insert(new));
        for id in charged.into_iter().flatten() {
            self.charge(id).into_iter().for_each(|charge| debit(&mut self.accounts, charge));
        }
        old
    }

    fn credit(&mut self, id: AllocationId) {
        if let Some(Charge(tenant, id, amount)) = self.charge(id)
            && let Some(account) = self.accounts.get_mut(&tenant)
        {
            account.used -= &amount;
            account.live.remove(&id);
            if account.live.is_empty() {
                self.accounts.remove(&tenant);
            }
        }
    }

    pub(super) fn audit_tenants(&self) -> Vec<String> {
        let (mut recount, mut faults) = (Accounts::new(), Vec::new());
        for allocation @ Allocation { id, state, .. } in self.allocations.iter().map(|a| &**a) {
            self.charge(*id).into_iter().for_each(|charge| debit(&mut recount, charge));
            let is_paused = *state == AllocationState::Paused;
            let is_pausing = allocation.workload.tenant.iter().any(|it| self.pausing.contains(it));
            if state.is_live()
                && !is_paused
                && !is_pausing
                && self.check_active(&allocation.workload).is_err()
            {
                faults.push(format!("allocation {id} is {state}, but its tenant is suspended"));
            }
            if allocation.suspended_from.is_some() && !is_paused {
                faults.push(format!("allocation {id} is {state}, but waits for a resume"));
            }
        }
        if recount != self.accounts {
            faults.push("the tenants' use differs from a recount".into());
        }
        let mut lagging = self.tenants.values().flat_map(|tenant| &tenant.lagging);
        if let Some(cluster) = lagging.find(|cluster| !self.clusters.contains(cluster)) {
            faults.push(format!("a tenant waits for cluster {cluster}, which is gone"));
        }
        faults
    }
}

fn debit(accounts: &mut Accounts, Charge(tenant, id, amount): Charge) {
    let account = accounts.entry(tenant).or_default();
    account.used += &amount;
    account.live.insert(id);
}
