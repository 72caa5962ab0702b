//! What each tenant's live allocations and budgets count for against its quota, kept as a running sum.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_model::allocation::{Allocation, AllocationState, Observed, Workload};
use berth_model::budget::{Budget, BudgetKey};
use berth_model::demand::{Component, Demand};
use berth_model::tenant::QuotaUse;
use berth_model::{AllocationId, TenantName};
use imbl::{OrdMap, OrdSet};

use super::{Ledger, Resize, drift};

/// A tenant has one for as long as it has a live allocation, or is charged for a budget.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Account {
    pub(super) used: QuotaUse,
    /// The sum of its budgets' charges.
    pub(super) budgeted: QuotaUse,
    pub(super) live: OrdSet<AllocationId>,
}

pub(super) type Accounts = OrdMap<TenantName, Account>;

/// The declared demand, with no overhead but the tenant's own. `fitted` says how many replicas each daemon has.
pub(super) fn share(workload: &Workload, fitted: &Demand) -> QuotaUse {
    share_while(workload, fitted, |_| true)
}

fn share_while(
    workload: &Workload,
    fitted: &Demand,
    runs: impl Fn(&Component) -> bool,
) -> QuotaUse {
    let mut share = QuotaUse::of_application(&workload.demand);
    let components = workload.demand.components().iter().zip(fitted.components());
    let overhead =
        workload.pod_overhead.as_ref().filter(|_| workload.pays_overhead && !workload.is_observed);
    for (declared, fitted) in components.filter(|(declared, _)| runs(declared)) {
        share.add_pods(&declared.requests, fitted.replicas);
        overhead.iter().for_each(|overhead| share.add_pods(overhead, fitted.replicas));
    }
    share
}

/// Its [`share`] without its finished Jobs. A paused one keeps only its storage and its place among
/// the applications.
pub(super) fn declared_share(allocation: &Allocation) -> QuotaUse {
    let runs = |it: &Component| {
        allocation.state != AllocationState::Paused && !allocation.jobs.has_finished(it)
    };
    less_handed_over(allocation, share_while(&allocation.workload, allocation.demand(), runs))
}

fn less_handed_over(allocation: &Allocation, share: QuotaUse) -> QuotaUse {
    allocation.handed_over.iter().fold(share, |share, it| share.beyond(it))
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
        let mut taken = QuotaUse::default();
        taken.add_pods(requests, 1);
        share.raise(&less_handed_over(allocation, taken));
    }
    share
}

/// An allocation's entry in its tenant's account.
pub(super) struct Entry {
    pub(super) tenant: Option<TenantName>,
    /// `None` once only its budget, or the pods that it had when it was preempted, are left.
    live: Option<AllocationId>,
    pub(super) used: QuotaUse,
    budgeted: QuotaUse,
}

impl Ledger {
    /// Raises `share` to an allocation's budget. A suspension lets no pod run, whatever that allows.
    pub(super) fn with_budget(&self, allocation: &Allocation, mut share: QuotaUse) -> QuotaUse {
        match self.budgets.of(allocation.id) {
            Some(budget) if allocation.suspended_from.is_some() => {
                share.raise(&budget.charged.clone().lasting());
            }
            Some(budget) => share.raise(&budget.charged),
            None => {}
        }
        share
    }

    /// Whether a resize could add to what an allocation's tenant is charged.
    pub fn costs_more(&self, allocation: &Allocation, resize: &Resize) -> bool {
        let old = &allocation.workload;
        let new = Workload { demand: resize.demand.clone(), ..Workload::clone(old) };
        let growth = share(&new, &new.demand).beyond(&share(old, &old.demand));
        old.tenant.is_some() && (resize.pod_overhead.is_some() || !growth.is_empty())
    }

    /// What an allocation is charged if it replaces no other.
    pub(super) fn basis(&self, allocation: &Allocation) -> QuotaUse {
        self.with_budget(allocation, share_of(allocation))
    }

    /// A replacement is charged only what it needs beyond its predecessor.
    pub(super) fn charge(&self, id: AllocationId) -> Option<Entry> {
        let budget = self.budgets.of(id);
        let budgeted = budget.map(|budget| budget.charged.clone()).unwrap_or_default();
        let Some(allocation) = self.allocations.live(Some(id)) else {
            let (preempted, mut used) =
                (self.allocations.get(id).filter(|it| it.is_making_way()), budgeted.clone());
            preempted.iter().for_each(|it| used.raise_to(&it.observed.requests));
            let tenant = budget.map(|it| &it.tenant).or(preempted.map(|it| &it.workload.tenant))?;
            let entry = Entry { tenant: tenant.clone(), live: None, used, budgeted };
            return Some(entry).filter(|it| !it.used.is_empty());
        };
        let before =
            self.allocations.live(allocation.replaces).filter(|a| a.replaced_by == Some(id));
        let covered = before.map(|before| self.basis(before)).unwrap_or_default();
        Some(Entry {
            tenant: allocation.workload.tenant.clone(),
            live: Some(id),
            used: self.basis(allocation).beyond(&covered),
            budgeted,
        })
    }

    /// Makes a change that bears on the charges of these allocations, which are all different.
    fn recharge<T>(
        &mut self,
        ids: impl Iterator<Item = AllocationId> + Clone,
        change: impl FnOnce(&mut Self) -> T,
    ) -> T {
        ids.clone().for_each(|id| self.credit(id));
        let result = change(self);
        for id in ids {
            self.charge(id).into_iter().for_each(|charge| debit(&mut self.accounts, charge));
        }
        result
    }

    /// Like [`Self::swap_allocation`], for a budget.
    pub(super) fn swap_budget(
        &mut self,
        key: &BudgetKey,
        new: Option<Arc<Budget>>,
    ) -> Option<Arc<Budget>> {
        let own = self.budgets.get(key).into_iter().chain(&new).map(|budget| budget.allocation);
        let with_next = |id| [Some(id), self.allocations.get(id).and_then(|it| it.replaced_by)];
        let ids: BTreeSet<_> = own.flat_map(with_next).flatten().collect();
        self.note_charges(ids.iter().copied());
        self.recharge(ids.iter().copied(), |ledger| ledger.budgets.replace(key, new))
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
        self.note_charges([Some(id), next, former].into_iter().flatten());
        self.recharge(charged.into_iter().flatten(), |ledger| {
            let old = is_known.then(|| ledger.allocations.remove(id)).flatten();
            new.into_iter().for_each(|new| ledger.allocations.insert(new));
            old
        })
    }

    fn credit(&mut self, id: AllocationId) {
        if let Some(Entry { tenant: Some(tenant), used, budgeted, .. }) = self.charge(id)
            && let Some(account) = self.accounts.get_mut(&tenant)
        {
            account.used -= &used;
            account.budgeted -= &budgeted;
            account.live.remove(&id);
            if account.live.is_empty() && account.used.is_empty() {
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
        let forgotten =
            self.budgets.iter().filter(|it| self.allocations.get(it.allocation).is_none());
        for charge in forgotten.filter_map(|budget| self.charge(budget.allocation)) {
            debit(&mut recount, charge);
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

fn debit(accounts: &mut Accounts, Entry { tenant, live, used, budgeted }: Entry) {
    let Some(tenant) = tenant else { return };
    let account = accounts.entry(tenant).or_default();
    account.used += &used;
    account.budgeted += &budgeted;
    account.live.extend(live);
}
