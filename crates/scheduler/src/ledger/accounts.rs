//! What each tenant's live allocations count for against its quota, kept as a running sum.

use std::collections::{BTreeMap, BTreeSet};

use super::Ledger;
use berth_model::allocation::{Allocation, AllocationState, Workload};
use berth_model::demand::Demand;
use berth_model::tenant::QuotaUse;
use berth_model::{AllocationId, TenantName};

/// A tenant has one for as long as it has a live allocation.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Account {
    pub(super) used: QuotaUse,
    pub(super) live: BTreeSet<AllocationId>,
}

pub(super) type Accounts = BTreeMap<TenantName, Account>;

/// The declared demand, with no overhead. `fitted` says how many replicas each daemon has; a paused
/// workload has none, and keeps only its storage and its place among the applications.
pub(super) fn share(workload: &Workload, fitted: Option<&Demand>) -> QuotaUse {
    let mut share = QuotaUse::of_application(workload.demand.storage());
    let fitted = fitted.into_iter().flat_map(Demand::components);
    for (declared, fitted) in workload.demand.components().iter().zip(fitted) {
        share.add_pods(&declared.requests, fitted.replicas);
    }
    share
}

/// Its [`share`] while it is live, whatever it may have been since.
pub(super) fn share_of(allocation: &Allocation) -> QuotaUse {
    let is_running = allocation.state != AllocationState::Paused;
    share(&allocation.workload, is_running.then(|| allocation.demand()))
}

/// An allocation's entry in its tenant's account.
pub(super) struct Charge(TenantName, AllocationId, QuotaUse);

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

    /// The allocations whose charges depend on `new`, which is about to be entered.
    pub(super) fn charged_with(&self, new: &Allocation) -> [Option<AllocationId>; 3] {
        if new.workload.tenant.is_none() {
            return [None; 3];
        }
        let former = self.allocations.get(new.id).and_then(|old| old.replaced_by);
        [Some(new.id), new.replaced_by, former.filter(|id| Some(*id) != new.replaced_by)]
    }

    pub(super) fn credit(&mut self, ids: [Option<AllocationId>; 3]) {
        for id in ids.into_iter().flatten() {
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
    }

    pub(super) fn debit(&mut self, ids: [Option<AllocationId>; 3]) {
        for id in ids.into_iter().flatten() {
            if let Some(charge) = self.charge(id) {
                post(&mut self.accounts, charge);
            }
        }
    }

    pub(super) fn audit_tenants(&self) -> Vec<String> {
        let (mut recount, mut faults) = (Accounts::new(), Vec::new());
        for allocation @ Allocation { id, state, .. } in self.allocations.iter().map(|a| &**a) {
            self.charge(*id).into_iter().for_each(|charge| post(&mut recount, charge));
            let is_paused = *state == AllocationState::Paused;
            if state.is_live() && !is_paused && self.check_active(&allocation.workload).is_err() {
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

fn post(accounts: &mut Accounts, Charge(tenant, id, amount): Charge) {
    let account = accounts.entry(tenant).or_default();
    account.used += &amount;
    account.live.insert(id);
}
