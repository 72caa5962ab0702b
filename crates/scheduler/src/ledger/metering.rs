//! Notices which allocations' charges have changed, so that each commit can record that with its cause.

use std::collections::{BTreeMap, HashMap};

use berth_model::metering::{Charge, ChargeChange};
use berth_model::{AllocationId, Timestamp};

use super::Ledger;
use super::accounts::Entry;

/// What was last recorded of an allocation whose charge may have changed since.
#[derive(Debug)]
pub(super) enum Recorded {
    As(Option<Charge>),
    /// It may be wrong. With the time at which the allocation ended, if it has.
    InDoubt(Option<Timestamp>),
}

/// A rollback leaves it alone, since a charge that is as it was is not recorded.
pub(super) type Unmetered = BTreeMap<AllocationId, Recorded>;

impl Ledger {
    /// An allocation that has no tenant counts as if it had one.
    fn metered(&self, id: AllocationId) -> Option<Charge> {
        let Entry { tenant, used, .. } = self.charge(id)?;
        let (allocation, rate) = (self.allocations.get(id), used.metered());
        let cluster = allocation.map(|it| &it.cluster);
        let cluster = cluster.or_else(|| Some(&self.budgets.of(id)?.key.cluster))?.clone();
        let application = allocation.and_then(|it| it.workload.application.clone());
        (!rate.is_empty()).then_some(Charge { tenant, application, cluster, rate })
    }

    /// To be called before a change that bears on these allocations' charges.
    pub(super) fn note_charges(&mut self, ids: impl Iterator<Item = AllocationId>) {
        let Some(mut unmetered) = self.unmetered.take() else { return };
        for id in ids {
            unmetered.entry(id).or_insert_with(|| Recorded::As(self.metered(id)));
        }
        self.unmetered = Some(unmetered);
    }

    /// Has an allocation's charge recorded again. If it has none, that has been so since `end_time`.
    pub fn restate_charge(&mut self, id: AllocationId, end_time: Option<Timestamp>) {
        self.unmetered.iter_mut().for_each(|it| drop(it.insert(id, Recorded::InDoubt(end_time))));
    }

    /// To be committed with [`Self::take_changes`].
    pub fn take_charges(&mut self, now: Timestamp) -> Vec<ChargeChange> {
        let unmetered = self.unmetered.as_mut().map(std::mem::take).unwrap_or_default();
        let change = |(allocation, recorded)| {
            let charge = self.metered(allocation);
            let time = match recorded {
                Recorded::As(before) if before == charge => return None,
                Recorded::InDoubt(Some(end_time)) if charge.is_none() => end_time.min(now),
                Recorded::As(_) | Recorded::InDoubt(_) => now,
            };
            Some(ChargeChange { allocation, time, charge })
        };
        unmetered.into_iter().filter_map(change).collect()
    }

    /// Every present charge, for a [snapshot](Self::snapshot).
    pub fn charges(&self) -> HashMap<AllocationId, Charge> {
        let ids = self.allocations.iter().map(|it| it.id);
        let ids = ids.chain(self.budgets.iter().map(|it| it.allocation));
        ids.filter_map(|id| Some((id, self.metered(id)?))).collect()
    }
}
