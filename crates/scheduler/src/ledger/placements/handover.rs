//! Keeps a tenant from being charged twice for divided replicas that go from one cluster to another.

use std::sync::Arc;

use berth_model::AllocationId;
use berth_model::allocation::{Allocation, Workload};
use berth_model::placement::PlacementSpec;
use berth_model::tenant::QuotaUse;

use crate::ledger::Ledger;
use crate::ledger::accounts::{declared_share, share};

impl Ledger {
    pub(super) fn set_handed_over(&mut self, id: AllocationId, amount: QuotaUse) {
        if let Some(old) = self.allocations.live(Some(id)).cloned() {
            let amount = Some(amount).filter(|it| !it.is_empty());
            self.edit_allocation(&old, |new| new.handed_over = amount.map(Arc::new));
        }
    }

    /// For an allocation that a move is to leave.
    pub(super) fn hand_over_all(&mut self, spec: &PlacementSpec, old: &Allocation) {
        let whole = &old.workload;
        let demand = whole.demand.changed(|_, component| {
            if spec.terms().divide.contains(&component.name) {
                component.scale_to(0);
            }
        });
        let rest = Workload { demand, ..Workload::clone(whole) };
        self.set_handed_over(
            old.id,
            share(whole, &whole.demand).beyond(&share(&rest, &rest.demand)),
        );
    }

    /// For one that has just shrunk from `old`, and is still charged for the pods that it has. Its
    /// placement could otherwise never give those replicas to another cluster at its tenant's quota.
    pub(super) fn hand_over_lingering(&mut self, old: &Allocation) {
        let Some(new) = self.allocations.live(Some(old.id)) else { return };
        let given_up = declared_share(old).beyond(&declared_share(new));
        let relief = self.basis(old).beyond(&self.basis(new));
        self.set_handed_over(old.id, given_up.beyond(&relief));
    }
}
