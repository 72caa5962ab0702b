//! What the ledger is loaded from, and what it gives back to be stored.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::allocation::Allocation;
use crate::budget::{Budget, BudgetKey};
use crate::cluster::Cluster;
use crate::placement::{Placement, PlacementKey};
use crate::pool::{Pool, Rotation};
use crate::tenant::Tenant;
use crate::{AllocationId, ClusterId, PoolName, TenantName};

/// How long a request id is remembered, and an ended allocation is watched for late pods.
pub const IDEMPOTENCY_WINDOW: Duration = Duration::from_hours(24);

/// A leader keeps this many of the newest idle allocations of each state, so that its memory does
/// not grow with the rate of calls.
pub const IDLE_IN_MEMORY: usize = 10_000;

/// What a ledger is loaded from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Records {
    pub clusters: Vec<Cluster>,
    pub pools: Vec<Pool>,
    /// By pool; `None` is the whole fleet.
    pub rotations: Vec<(Option<PoolName>, Rotation)>,
    /// Those that are live or have pods, and the [newest](IDLE_IN_MEMORY) of those that have been
    /// idle for no longer than [`IDEMPOTENCY_WINDOW`].
    pub allocations: Vec<Allocation>,
    /// Every tenant that was ever changed.
    pub tenants: Vec<Tenant>,
    pub budgets: Vec<Budget>,
    /// Those that are not deleted.
    pub placements: Vec<Placement>,
}

/// The latest value of each record that changed. `None` means that it was deleted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Changes {
    pub clusters: BTreeMap<ClusterId, Option<Cluster>>,
    pub pools: BTreeMap<PoolName, Option<Pool>>,
    /// By pool; `None` is the whole fleet.
    pub rotations: BTreeMap<Option<PoolName>, Option<Rotation>>,
    pub allocations: BTreeMap<AllocationId, Arc<Allocation>>,
    pub tenants: BTreeMap<TenantName, Tenant>,
    pub budgets: BTreeMap<BudgetKey, Option<Arc<Budget>>>,
    /// One that was deleted says so itself.
    pub placements: BTreeMap<PlacementKey, Arc<Placement>>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.clusters.is_empty()
            && self.pools.is_empty()
            && self.rotations.is_empty()
            && self.allocations.is_empty()
            && self.tenants.is_empty()
            && self.budgets.is_empty()
            && self.placements.is_empty()
    }
}
