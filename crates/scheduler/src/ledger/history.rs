//! Which ended allocations stay in memory. The rest are in the database, for whoever names one.

use std::sync::Arc;

use berth_model::Timestamp;
use berth_model::allocation::Allocation;
use berth_model::records::{IDEMPOTENCY_WINDOW, IDLE_IN_MEMORY};

use super::Ledger;

/// Bounds the step that forgets them.
const SURPLUS_AT_ONCE: usize = 50_000;

impl Ledger {
    /// Drops from memory the allocations that have been idle for longer than [`IDEMPOTENCY_WINDOW`].
    pub fn forget_idle(&mut self, now: Timestamp) {
        while let Some(idle) = self.allocations.first_idle(now - IDEMPOTENCY_WINDOW) {
            self.set_allocation(&idle.cluster, idle.id, None);
        }
    }

    /// Whether some state has [`IDLE_IN_MEMORY`] idle allocations, so that there may be more.
    pub fn is_at_idle_limit(&self) -> bool {
        self.allocations.idle_beyond(IDLE_IN_MEMORY - 1).next().is_some()
    }

    /// Idle allocations beyond [`IDLE_IN_MEMORY`], which the next commit leaves stored as they are.
    pub fn surplus(&self) -> Vec<Arc<Allocation>> {
        let surplus = self.allocations.idle_beyond(IDLE_IN_MEMORY);
        let stored = surplus.filter(|it| !self.unsaved.contains_key(&it.id));
        stored.take(SURPLUS_AT_ONCE).cloned().collect()
    }

    /// Drops those of an earlier [`Self::surplus`] that have not changed since.
    pub fn forget(&mut self, surplus: Vec<Arc<Allocation>>) {
        for idle in surplus {
            if self.is_unchanged(&idle) {
                self.set_allocation(&idle.cluster, idle.id, None);
            }
        }
    }

    pub(super) fn is_unchanged(&self, earlier: &Arc<Allocation>) -> bool {
        self.allocations.get(earlier.id).is_some_and(|present| Arc::ptr_eq(present, earlier))
    }

    /// Takes back a stored allocation that had been dropped from memory, so that a call can name it.
    pub fn recall(&mut self, allocation: Allocation) {
        if !allocation.state.is_live() && self.allocations.get(allocation.id).is_none() {
            self.enter(Arc::new(allocation));
        }
    }
}
