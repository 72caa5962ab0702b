//! What a cluster's live allocations add up to, kept as a running sum for the gauges.

use std::ops::{Add, Sub};

use berth_model::allocation::{Allocation, AllocationState};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PodTotals {
    /// The replicas that should run: not those of a paused allocation or a finished Job.
    pub declared: i64,
    pub ready: i64,
    pub pending: i64,
    /// Pods that have started, and are not ready.
    pub not_ready: i64,
    /// Pods whose cluster is not answering, or whose prober does not say how they are.
    pub unknown: i64,
    pub drifted_allocations: i64,
}

impl PodTotals {
    pub(super) fn of(allocation: &Allocation) -> Self {
        let Allocation { state, observed, jobs, .. } = allocation;
        if !state.is_live() {
            return Self::default();
        }
        let components = allocation.demand().components().iter();
        let running =
            components.filter(|it| *state != AllocationState::Paused && !jobs.has_finished(it));
        let totals = Self {
            declared: running.map(|component| i64::from(component.replicas)).sum(),
            drifted_allocations: observed.is_drifted.into(),
            ..Self::default()
        };
        let (all, ready, pending) =
            (observed.requests.pods, observed.ready.into(), observed.pending.into());
        if observed.is_stale || observed.lacks_readiness {
            return Self { unknown: all, ..totals };
        }
        Self { ready, pending, not_ready: all - ready - pending, ..totals }
    }

    fn combine(self, other: Self, operation: fn(i64, i64) -> i64) -> Self {
        Self {
            declared: operation(self.declared, other.declared),
            ready: operation(self.ready, other.ready),
            pending: operation(self.pending, other.pending),
            not_ready: operation(self.not_ready, other.not_ready),
            unknown: operation(self.unknown, other.unknown),
            drifted_allocations: operation(self.drifted_allocations, other.drifted_allocations),
        }
    }
}

impl Add for PodTotals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, i64::add)
    }
}

impl Sub for PodTotals {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, i64::sub)
    }
}
