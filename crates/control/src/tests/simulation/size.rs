//! Requests as plain integers, so that the simulation shares no arithmetic with the ledger.

use std::iter::Sum;
use std::ops::{Add, Mul, Sub};

use berth_model::{Bytes, Millicores, Resources};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, derive_more::Debug)]
#[debug("{cpu}m/{memory}Mi")]
pub struct Size {
    pub cpu: i64,
    pub memory: i64,
}

impl Size {
    pub const ZERO: Self = Self { cpu: 0, memory: 0 };

    pub fn of(resources: &Resources) -> Self {
        Self { cpu: resources.cpu.0, memory: resources.memory.0 >> 20 }
    }

    pub fn with_pod_slots(self, pods: i64) -> Resources {
        Resources::new(Millicores(self.cpu), Bytes(self.memory << 20), pods)
    }

    pub fn fits_in(self, free: Self) -> bool {
        self.cpu <= free.cpu && self.memory <= free.memory
    }

    pub fn capped_at(self, limit: Self) -> Self {
        Self { cpu: self.cpu.min(limit.cpu), memory: self.memory.min(limit.memory) }
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { cpu: self.cpu + other.cpu, memory: self.memory + other.memory }
    }
}

/// Stops at zero.
impl Sub for Size {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { cpu: (self.cpu - other.cpu).max(0), memory: (self.memory - other.memory).max(0) }
    }
}

impl Mul<usize> for Size {
    type Output = Self;

    fn mul(self, count: usize) -> Self {
        Self { cpu: self.cpu * count as i64, memory: self.memory * count as i64 }
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::ZERO, Add::add)
    }
}
