//! The fleet in memory: clusters, pools, allocations and the free capacity that they leave.
//!
//! One leader owns a [`Ledger`] and calls it one request at a time. A call that returns an error
//! has changed nothing, and a [`Savepoint`] gives the same to a series of calls. After any other,
//! [`Ledger::take_changes`] gives what must be committed before the caller hears the answer.

mod accounts;
mod adopt;
mod allocate;
mod allocation_index;
mod audit;
mod backlog;
mod caveats;
mod census;
mod checks;
mod cluster_index;
mod clusters;
mod drift;
mod grace;
mod history;
mod hold_progress;
mod inheritance;
mod jobs;
mod lifecycle;
mod moves;
mod names;
mod observed_demand;
mod operations;
mod ownership;
mod pending;
mod pod_totals;
mod pools;
mod relocation;
mod reports;
mod resize;
mod resize_fit;
mod rollout;
mod savepoint;
mod settle;
mod status;
mod suspension;
mod tenants;
mod views;
mod write_back;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::{Allocation, AllocationState, Workload};
use berth_model::pool::{Pool, Rotation};
use berth_model::records::{Changes, Records};
use berth_model::tenant::Tenant;
use berth_model::{
    AllocationId, ClusterName, Error, IdSource, PoolName, Reason, TenantName, Timestamp,
};

use self::accounts::Accounts;
pub use self::adopt::{Adoption, NamespaceUsage};
pub use self::allocate::{AllocationRequest, Plan, Scheduled};
use self::allocation_index::AllocationIndex;
pub(crate) use self::backlog::Backlog;
pub use self::backlog::ROWS_AT_ONCE;
pub use self::checks::{CheckSummary, Load};
use self::cluster_index::ClusterIndex;
pub use self::clusters::Connection;
pub use self::lifecycle::Confirmation;
pub use self::moves::{Portion, Reassignment};
pub use self::operations::BootstrapOutcome;
pub use self::pod_totals::PodTotals;
pub use self::pools::Entitlement;
pub use self::resize::Resize;
pub use self::savepoint::Savepoint;
use self::savepoint::UndoLog;
pub use self::suspension::{Reacquired, Resumed};
pub use self::tenants::TenantStatus;
pub use self::views::{ClusterStatus, ClusterUsage, Growth, NodeUsage, Usage};
use self::write_back::Unsaved;
use crate::Thresholds;
use crate::cluster_entry::ClusterEntry;

/// Fixed for as long as one process holds the leader's lease.
#[derive(Clone, Copy, Debug)]
pub struct LedgerConfig {
    /// The epoch of the leader's lease.
    pub epoch: i64,
    /// Random; it keeps this leader's ids apart from those of any other.
    pub seed: u64,
    /// For pools that set none.
    pub thresholds: Thresholds,
    /// How long a replica that has lost its pod is held, and pods may differ from their demand.
    pub grace: Duration,
}

/// What is promised on every cluster, and the free capacity that this leaves.
#[derive(Debug)]
pub struct Ledger {
    config: LedgerConfig,
    ids: IdSource,
    probes: u64,
    first_tick: Option<Timestamp>,
    /// Where [`Self::catch_up`] may have work. A name too many does no harm.
    behind: BTreeSet<ClusterName>,
    pausing: BTreeSet<TenantName>,
    /// Since changes were last taken, with what was rolled back.
    rows_written: usize,
    undo: UndoLog,
    // Whatever changes one of the fields below must record its inverse in `undo`.
    clusters: ClusterIndex,
    pools: BTreeMap<PoolName, Pool>,
    rotations: BTreeMap<Option<PoolName>, Rotation>,
    allocations: AllocationIndex,
    tenants: BTreeMap<TenantName, Tenant>,
    accounts: Accounts,
    changes: Changes,
    unsaved: BTreeMap<AllocationId, Unsaved>,
    /// Those of the unsaved whose holds have changed, with their clusters.
    unsaved_holds: BTreeMap<AllocationId, ClusterName>,
}

/// Compares all that a rollback restores, and so not the ids that are to be given out next.
impl PartialEq for Ledger {
    fn eq(&self, other: &Self) -> bool {
        self.clusters.iter().eq(other.clusters.iter())
            && (&self.pools, &self.rotations) == (&other.pools, &other.rotations)
            && (&self.tenants, &self.accounts) == (&other.tenants, &other.accounts)
            && (&self.allocations, &self.changes) == (&other.allocations, &other.changes)
            && (&self.unsaved, &self.unsaved_holds) == (&other.unsaved, &other.unsaved_holds)
    }
}

impl Ledger {
    /// A ledger that knows what was promised, and has yet to see a cluster.
    pub fn load(config: LedgerConfig, records: Records) -> Self {
        let Records { mut clusters, pools, rotations, allocations, tenants } = records;
        let mut ledger = Self {
            config,
            ids: IdSource::new(config.seed),
            probes: 0,
            first_tick: None,
            behind: BTreeSet::new(),
            pausing: tenants
                .iter()
                .filter(|it| it.is_suspended)
                .map(|it| it.name.clone())
                .collect(),
            rows_written: 0,
            undo: UndoLog::default(),
            clusters: ClusterIndex::default(),
            pools: pools.into_iter().map(|pool| (pool.name.clone(), pool)).collect(),
            rotations: rotations.into_iter().collect(),
            allocations: AllocationIndex::default(),
            tenants: tenants.into_iter().map(|tenant| (tenant.name.clone(), tenant)).collect(),
            accounts: Accounts::new(),
            changes: Changes::default(),
            unsaved: BTreeMap::new(),
            unsaved_holds: BTreeMap::new(),
        };
        clusters.sort_by_cached_key(|cluster| cluster.name.clone());
        clusters.into_iter().for_each(|cluster| ledger.clusters.insert(ClusterEntry::new(cluster)));
        allocations.into_iter().for_each(|allocation| ledger.enter(Arc::new(allocation)));
        ledger
    }

    /// Everything that changed since the last call. No savepoint may be open, since a rollback
    /// cannot take back what has gone to the database.
    pub fn take_changes(&mut self) -> Changes {
        debug_assert_eq!(self.undo.depth, 0, "changes were taken under a savepoint");
        self.save_holds();
        self.rows_written = 0;
        std::mem::take(&mut self.changes)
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

    fn write(&mut self, new: Arc<Allocation>) {
        self.rows_written += backlog::rows_of(&new);
        self.set(|ledger| &mut ledger.changes.allocations, new.id, Some(Arc::clone(&new)));
        if self.unsaved.contains_key(&new.id) {
            self.set(|ledger| &mut ledger.unsaved, new.id, None);
        }
        self.enter(new);
    }

    fn enter(&mut self, new: Arc<Allocation>) {
        if new.hold.is_none() {
            self.set_hold(&new.cluster, new.id, None);
        }
        self.set_allocation(&new.cluster, new.id, Some(Arc::clone(&new)));
    }

    /// Replaces an allocation in memory or, given `None`, drops it, and keeps its cluster's counts
    /// in step.
    fn set_allocation(
        &mut self,
        cluster: &ClusterName,
        id: AllocationId,
        new: Option<Arc<Allocation>>,
    ) {
        let old = self.swap_allocation(id, new.clone());
        let (old_applications, old_storage) = old.as_deref().map(footprint).unwrap_or_default();
        let (new_applications, new_storage) = new.as_deref().map(footprint).unwrap_or_default();
        let totals =
            |it: &Option<Arc<Allocation>>| it.as_deref().map(PodTotals::of).unwrap_or_default();
        let more_pods = totals(&new) - totals(&old);
        self.undo.record(move |ledger| drop(ledger.swap_allocation(id, old)));

        let put = move |entry: &mut ClusterEntry,
                        (is_listed, manifests, applications, storage, pods)| {
            let ids = &mut entry.allocations;
            let was_listed = if is_listed { !ids.insert(id) } else { ids.remove(&id) };
            let had = match manifests {
                Some(workload) => entry.manifests.insert(id, workload),
                None => entry.manifests.remove(&id),
            };
            let old = (was_listed, had, entry.applications, entry.claimed_storage, entry.pods);
            (entry.applications, entry.claimed_storage, entry.pods) = (applications, storage, pods);
            old
        };
        let change = |entry: &mut ClusterEntry| {
            let manifests = new.as_deref().and_then(manifests_of).cloned();
            // An ended allocation may be from an earlier cluster of the same name.
            let is_listed = new.is_some_and(|new| {
                new.state.is_live()
                    || new.create_time >= entry.cluster.create_time
                    || entry.allocations.contains(&id)
            });
            let applications = entry.applications + new_applications - old_applications;
            let storage = entry.claimed_storage + new_storage - old_storage;
            put(entry, (is_listed, manifests, applications, storage, entry.pods + more_pods))
        };
        self.edit_entry(cluster, change, move |entry, old| _ = put(entry, old));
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

fn manifests_of(allocation: &Allocation) -> Option<&Arc<Workload>> {
    Some(&allocation.workload)
        .filter(|it| allocation.state.is_live() && it.demand.brought.is_some())
}
