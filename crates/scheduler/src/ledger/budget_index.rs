//! The namespaces' budgets in memory.

use std::sync::Arc;

use berth_model::budget::{Budget, BudgetKey};
use berth_model::{AllocationId, ClusterName, Namespace};
use imbl::OrdMap;

/// An allocation has one budget at most. A clone shares them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct BudgetIndex {
    by_key: OrdMap<BudgetKey, Arc<Budget>>,
    by_allocation: OrdMap<AllocationId, Arc<Budget>>,
}

impl BudgetIndex {
    pub(super) fn get(&self, key: &BudgetKey) -> Option<&Arc<Budget>> {
        self.by_key.get(key)
    }

    pub(super) fn of(&self, allocation: AllocationId) -> Option<&Arc<Budget>> {
        self.by_allocation.get(&allocation)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Budget>> {
        self.by_key.values()
    }

    /// Those of a namespace of this name, on any cluster.
    pub(super) fn in_namespace(&self, namespace: &Namespace) -> impl Iterator<Item = &Arc<Budget>> {
        let first = BudgetKey { namespace: namespace.clone(), cluster: ClusterName::trusted("") };
        self.by_key.range(first..).take_while(move |it| it.0.namespace == *namespace).map(|it| it.1)
    }

    /// Returns the one that was there.
    pub(super) fn replace(
        &mut self,
        key: &BudgetKey,
        new: Option<Arc<Budget>>,
    ) -> Option<Arc<Budget>> {
        let old = self.by_key.remove(key);
        old.iter().for_each(|old| drop(self.by_allocation.remove(&old.allocation)));
        if let Some(new) = new {
            self.by_allocation.insert(new.allocation, Arc::clone(&new));
            self.by_key.insert(key.clone(), new);
        }
        old
    }
}
