//! A leader cannot tell a restore from a restart. So a placement of the operator's gets nothing and
//! is not preempted until that has confirmed it, which it does once it has given back all that was lost.

use berth_model::allocation::Allocation;
use berth_model::placement::{OPERATOR_PREFIX, Placement, PlacementKey, Revision};
use berth_model::{Error, Reason};

use crate::ledger::Ledger;

impl Ledger {
    pub fn is_unconfirmed(&self, placement: &Placement) -> bool {
        self.unconfirmed.contains(&placement.key) && placement.owner.starts_with(OPERATOR_PREFIX)
    }

    pub(super) fn is_unconfirmed_allocation(&self, allocation: &Allocation) -> bool {
        !self.unconfirmed.is_empty()
            && self.placement_of(&allocation.workload).is_some_and(|it| self.is_unconfirmed(it))
    }

    pub(super) fn count_unconfirmed(&self) -> usize {
        self.unconfirmed
            .iter()
            .filter_map(|key| self.placements.get(key))
            .filter(|it| self.is_unconfirmed(it))
            .count()
    }

    /// Its operator has seen nothing later than `seen`.
    pub fn confirm_placement(&mut self, key: &PlacementKey, seen: Revision) {
        if self.placements.get(key).is_some_and(|it| !it.has_forgotten(seen)) {
            self.unconfirmed.remove(key);
        }
    }

    pub(in crate::ledger) fn doubt(&mut self, placement: &Placement) {
        if placement.owner.starts_with(OPERATOR_PREFIX) {
            self.unconfirmed.insert(placement.key.clone());
        }
    }

    pub(super) fn check_confirmed(&self, placement: &Placement) -> Result<(), Error> {
        if !self.is_unconfirmed(placement) {
            return Ok(());
        }
        let problem = "it waits for its operator, which has not confirmed it to the present leader";
        Err(Error::new(Reason::NoFreshObservation, problem))
    }
}
