//! Lowers a budget once its namespace has less, and says which budgets need a look at their cluster.

use std::sync::Arc;

use berth_model::allocation::{Allocation, AllocationState};
use berth_model::budget::{Allotment, Budget, BudgetKey, Enforcement, Wants};
use berth_model::objects::{Lookup, PriorityClass};
use berth_model::{AllocationId, ClusterName, Timestamp};

use super::{BudgetRequest, Ledger};

impl Ledger {
    pub fn budgets(&self) -> impl Iterator<Item = &Arc<Budget>> {
        self.budgets.iter()
    }

    /// Whether a look at its namespace may change it or its ResourceQuota. `policy` is as in
    /// [`Enforcement`].
    pub fn is_budget_due(&self, budget: &Budget, policy: u64, now: Timestamp) -> bool {
        let is_stale = |enforced: &Enforcement| {
            let tenant = budget.tenant.as_ref().and_then(|name| self.tenants.get(name));
            (enforced.revision, enforced.policy) != (budget.revision, policy)
                || tenant.is_some_and(|it| !it.quota.limits_the_same_as(&enforced.quota))
        };
        let may_fall = match &budget.overlap {
            Some(overlap) => overlap.end_time <= now,
            None => budget.charged != budget.limit.amounts,
        };
        self.allocations.live(Some(budget.allocation)).is_none()
            || budget
                .enforced
                .as_ref()
                .is_some_and(|it| budget.is_outdated || may_fall || is_stale(it))
    }

    /// Has a budget follow its allocation, unless it is an environment's.
    pub(super) fn outdate_budget(&mut self, allocation: AllocationId) {
        if let Some(budget) = self.budgets.of(allocation).filter(|it| it.environment.is_none()) {
            self.edit_budget(&budget.key.clone(), |budget| budget.is_outdated = true);
        }
    }

    /// Brings a budget up to date, given what its namespace has.
    pub fn refresh_budget(&mut self, key: &BudgetKey, in_use: Allotment, now: Timestamp) {
        let Some(old) = self.budgets.get(key).cloned() else { return };
        let mut new = Budget::clone(&old);
        new.overlap.take_if(|overlap| overlap.end_time <= now);
        // A worker of 0.1.0 resizes and resumes an environment without a word about its budget.
        let has_outgrown = |it: &Allocation| {
            let declared =
                Wants::of(&it.workload.demand, it.demand(), |part| !it.jobs.has_finished(part));
            it.state == AllocationState::Active
                && !declared.least(false).beyond(&old.limit.amounts).is_empty()
        };
        let follows = |it: &Allocation| match old.environment {
            Some(_) => new.overlap.is_none() && has_outgrown(it),
            None => old.is_outdated,
        };
        match self.allocations.live(Some(old.allocation)) {
            Some(allocation) if follows(allocation) => {
                let request = BudgetRequest::new(allocation, key.namespace.clone());
                let request = BudgetRequest {
                    owner: old.owner,
                    environment: old.environment.clone(),
                    in_use,
                    ..request
                };
                // Growth that is refused here is refused again, with the reason, to whoever asks for credentials.
                if self.set_budget(&request).is_ok() {
                    return;
                }
                new.is_outdated = false;
            }
            Some(_) => {}
            None if old.environment.is_some() => {}
            None if self.quota_of(old.tenant.as_ref()).is_empty() => return self.drop_budget(key),
            None => {
                let (amounts, pods) = (in_use.amounts.at_most(&old.charged), in_use.pods);
                new.limit = Allotment { amounts, pods: pods.min(old.allowed().pods) };
                (new.surge, new.overlap, new.is_outdated) = (Allotment::default(), None, false);
            }
        }
        new.revision += u64::from(new.allowed() != old.allowed());
        self.edit_budget(key, |budget| *budget = new);
    }

    /// Notes what a cluster enforces, and what the namespace had after that.
    pub fn budget_enforced(&mut self, key: &BudgetKey, enforced: Enforcement, in_use: &Allotment) {
        let Some(budget) = self.budgets.get(key).filter(|it| it.revision == enforced.revision)
        else {
            return;
        };
        let is_empty = budget.allowed() == Allotment::default() && *in_use == Allotment::default();
        let has_ended = self.allocations.live(Some(budget.allocation)).is_none();
        if is_empty && has_ended && budget.environment.is_none() {
            return self.drop_budget(key);
        }
        self.edit_budget(key, |budget| {
            (budget.charged, budget.enforced) = (budget.least_charge(in_use), Some(enforced));
        });
    }

    /// Credentials let the tenant create pods in an environment's namespace.
    pub fn open_budget(&mut self, key: &BudgetKey) {
        self.edit_budget(key, |budget| {
            budget.revision += u64::from(!budget.is_open);
            budget.is_open = true;
        });
    }

    /// For a namespace that its environment has left, so that it can only shrink.
    pub fn detach_budget(&mut self, key: &BudgetKey, owner: AllocationId) {
        if self.budgets.get(key).is_some_and(|budget| budget.owner == owner) {
            self.edit_budget(key, |budget| budget.environment = None);
        }
    }

    /// Ends a budget that no cluster has heard of, once its allocation has ended.
    pub fn end_unused_budget(&mut self, key: &BudgetKey) {
        if let Some(budget) = self.budgets.get(key).filter(|it| it.enforced.is_none()) {
            self.end_budget(key, budget.owner);
        }
    }

    /// For a namespace that is gone, or out of reach. A live allocation keeps its budget.
    pub fn end_budget(&mut self, key: &BudgetKey, owner: AllocationId) {
        let is_over = |it: &&Arc<Budget>| {
            it.owner == owner && self.allocations.live(Some(it.allocation)).is_none()
        };
        if self.budgets.get(key).filter(is_over).is_some() {
            self.drop_budget(key);
        }
    }

    fn drop_budget(&mut self, key: &BudgetKey) {
        self.write_budget(key, None);
    }

    pub(super) fn drop_budgets_on(&mut self, cluster: &ClusterName) {
        let there = self.budgets.iter().filter(|budget| budget.key.cluster == *cluster);
        for key in there.map(|budget| budget.key.clone()).collect::<Vec<_>>() {
            self.drop_budget(&key);
        }
    }

    /// The classes that a cluster was seen to give to the pods that name none.
    pub fn default_priority_classes(&self, cluster: &ClusterName) -> Vec<String> {
        let objects = self.observed(cluster).map(|it| &it.capacity.observation().objects);
        let classes = objects.and_then(|it| Lookup::of_cluster(it).all::<PriorityClass>().ok());
        let defaults = classes.into_iter().flatten().filter(|(_, class)| class.global_default);
        defaults.map(|(name, _)| name.to_owned()).collect()
    }
}
