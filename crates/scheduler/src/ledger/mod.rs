//! The fleet's accounts, in memory: clusters, pools, allocations and the room they leave.
//!
//! One leader owns a [`Ledger`] and calls it one request at a time. A call that returns an error
//! has changed nothing. After any other, [`Ledger::take_changes`] gives what must be committed
//! before the caller hears the answer.

mod accounts;
mod adopt;
mod allocate;
mod allocation_index;
mod audit;
mod checks;
mod cluster_index;
mod clusters;
mod hold_progress;
mod lifecycle;
mod moves;
mod names;
mod operations;
mod ownership;
mod pools;
mod reports;
mod resize;
mod rollout;
mod settle;
mod suspension;
mod tenants;
mod views;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use self::accounts::Accounts;
pub use self::adopt::{Adoption, NamespaceUsage};
pub use self::allocate::{AllocationRequest, Scheduled};
use self::allocation_index::AllocationIndex;
pub use self::checks::{CheckSummary, Load};
use self::cluster_index::ClusterIndex;
pub use self::clusters::Connection;
pub use self::lifecycle::Confirmation;
pub use self::moves::Reassignment;
pub use self::operations::BootstrapOutcome;
pub use self::resize::Resize;
pub use self::suspension::{Reacquired, Resumed};
pub use self::tenants::TenantStatus;
pub use self::views::{ClusterStatus, ClusterUsage, Growth, NodeUsage, Usage};
use crate::Thresholds;
use crate::cluster_entry::ClusterEntry;
use berth_model::IdSource;
use berth_model::allocation::{Allocation, AllocationState};
use berth_model::pool::{Pool, Rotation};
use berth_model::records::{Changes, IDEMPOTENCY_WINDOW, Records};
use berth_model::tenant::Tenant;
use berth_model::{ClusterId, ClusterName, Error, PoolName, Reason, TenantName, Timestamp};

/// Fixed for as long as one process holds the leader's lease.
#[derive(Clone, Copy, Debug)]
pub struct LedgerConfig {
    /// The epoch of the leader's lease.
    pub epoch: i64,
    /// Random; it keeps this term's ids apart from those of any other.
    pub seed: u64,
    /// For pools that set none.
    pub thresholds: Thresholds,
}

/// What is promised on every cluster, and the free capacity that this leaves.
#[derive(Clone, Debug)]
pub struct Ledger {
    config: LedgerConfig,
    ids: IdSource,
    probes: u64,
    clusters: ClusterIndex,
    names: HashMap<ClusterId, ClusterName>,
    pools: BTreeMap<PoolName, Pool>,
    rotations: BTreeMap<Option<PoolName>, Rotation>,
    allocations: AllocationIndex,
    tenants: BTreeMap<TenantName, Tenant>,
    accounts: Accounts,
    changes: Changes,
}

impl Ledger {
    /// A ledger that knows what was promised, and has yet to see a cluster.
    pub fn load(config: LedgerConfig, records: Records) -> Self {
        let Records { clusters, pools, rotations, allocations, tenants } = records;
        let mut ledger = Self {
            config,
            ids: IdSource::new(config.seed),
            probes: 0,
            names: clusters.iter().map(|cluster| (cluster.id, cluster.name.clone())).collect(),
            clusters: clusters.into_iter().map(ClusterEntry::new).collect(),
            pools: pools.into_iter().map(|pool| (pool.name.clone(), pool)).collect(),
            rotations: rotations.into_iter().collect(),
            allocations: AllocationIndex::default(),
            tenants: tenants.into_iter().map(|tenant| (tenant.name.clone(), tenant)).collect(),
            accounts: Accounts::new(),
            changes: Changes::default(),
        };
        for allocation in allocations {
            ledger.enter(Arc::new(allocation));
        }
        ledger
    }

    /// Everything that changed since the last call.
    pub fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    /// Drops from memory the allocations that have been idle for longer than [`IDEMPOTENCY_WINDOW`].
    pub fn forget_idle(&mut self, now: Timestamp) {
        while let Some(allocation) = self.allocations.pop_idle(now - IDEMPOTENCY_WINDOW) {
            if let Some(entry) = self.clusters.get_mut(&allocation.cluster) {
                entry.allocations.remove(&allocation.id);
            }
        }
    }

    /// Takes back a stored allocation that had been dropped from memory, so that a call can name it.
    pub fn recall(&mut self, allocation: Allocation) {
        if !allocation.state.is_live() && self.allocations.get(allocation.id).is_none() {
            self.enter(Arc::new(allocation));
        }
    }

    /// Changes an allocation, and keeps every count that depends on it in step.
    fn edit_allocation(
        &mut self,
        old: &Allocation,
        change: impl FnOnce(&mut Allocation),
    ) -> Arc<Allocation> {
        let mut new = old.clone();
        change(&mut new);
        let has_changed = new != *old;
        let new = Arc::new(new);
        if has_changed {
            self.write(Arc::clone(&new));
        }
        new
    }

    fn write(&mut self, allocation: Arc<Allocation>) {
        self.changes.allocations.insert(allocation.id, Arc::clone(&allocation));
        self.enter(allocation);
    }

    fn enter(&mut self, new: Arc<Allocation>) {
        let charged = self.charged_with(&new);
        self.credit(charged);
        let old = self.allocations.insert(Arc::clone(&new));
        self.debit(charged);
        let Some(entry) = self.clusters.get_mut(&new.cluster) else { return };
        // An ended allocation may be from an earlier cluster of the same name.
        if new.state.is_live() || new.create_time >= entry.cluster.create_time {
            entry.allocations.insert(new.id);
        }
        let (old_applications, old_storage) = old.as_deref().map(footprint).unwrap_or_default();
        let (new_applications, new_storage) = footprint(&new);
        entry.applications = entry.applications + new_applications - old_applications;
        entry.claimed_storage += new_storage - old_storage;
        if let (None, Some(observed)) = (&new.hold, &mut entry.observed) {
            observed.capacity.release(new.id);
        }
    }

    fn entry(&self, name: &ClusterName) -> Result<&ClusterEntry, Error> {
        self.clusters.get(name).ok_or_else(|| Error::no_cluster(name))
    }

    fn allocations_on(&self, entry: &ClusterEntry) -> Vec<Arc<Allocation>> {
        entry.allocations.iter().filter_map(|id| self.allocations.get(*id).cloned()).collect()
    }
}

/// What an allocation adds to its cluster's applications and claimed storage.
fn footprint(allocation: &Allocation) -> (u32, i128) {
    if !allocation.state.is_live() {
        return (0, 0);
    }
    let is_running = allocation.state != AllocationState::Paused;
    (is_running.into(), allocation.workload.demand.storage().0.into())
}

/// An empty `given` matches any.
fn check_etag(given: &str, current: &str) -> Result<(), Error> {
    if given.is_empty() || given == current {
        return Ok(());
    }
    Err(Error::new(Reason::EtagMismatch, "the etag is out of date: read it again, then retry"))
}
