//! The fleet in memory: clusters, pools, allocations and the free capacity that they leave.
//!
//! One leader owns a [`Ledger`] and calls it one request at a time. A call that returns an error
//! has changed nothing, and a [`Savepoint`] gives the same to a series of calls. After any other,
//! [`Ledger::take_changes`] gives what must be committed before the caller hears the answer.
//!
//! Whatever takes long is done on a [snapshot](Ledger::snapshot) by another thread: see
//! [`Ledger::attempt`] for calls, and [`Ledger::take_settlements`] for reports.

mod accounts;
mod adopt;
mod allocate;
mod allocation_index;
mod attempt;
mod audit;
mod backlog;
mod budget_index;
mod budget_upkeep;
mod budgets;
mod caveats;
mod census;
mod checks;
mod cluster_index;
mod clusters;
mod drift;
mod follow;
mod grace;
mod history;
mod hold_progress;
mod inbox;
mod inheritance;
mod jobs;
mod lifecycle;
mod metering;
mod moves;
mod names;
mod namespaces;
mod observed_demand;
mod operations;
mod ownership;
mod pending;
mod placements;
mod pod_totals;
mod pools;
mod relocation;
mod reports;
mod resize;
mod resize_fit;
mod resize_plan;
mod rollout;
mod savepoint;
mod search;
mod settle;
mod settlement;
mod status;
mod suspension;
mod tenants;
mod turns;
mod verdict;
mod views;
mod what_if;
mod write_back;
mod writing;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use berth_model::placement::PlacementKey;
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
use self::attempt::Effort;
pub use self::attempt::{Deferral, Preparation, Rehearsal};
pub(crate) use self::backlog::Backlog;
pub use self::backlog::ROWS_AT_ONCE;
use self::budget_index::BudgetIndex;
pub use self::budgets::{BudgetPhase, BudgetRequest};
pub use self::checks::{CheckSummary, Load};
use self::cluster_index::ClusterIndex;
pub use self::clusters::Connection;
use self::inbox::Inbox;
pub use self::lifecycle::{Confirmation, Fault};
use self::metering::Unmetered;
pub use self::moves::{Portion, Reassignment};
pub use self::namespaces::Presence;
pub use self::operations::BootstrapOutcome;
pub(crate) use self::ownership::Ownership;
pub use self::placements::{
    Applied, Brake, Current, CurrentShare, EndedMove, MAX_WAITING, MAX_WAITING_A_TENANT,
    MoveAction, MoveLimits, MoveOutcome, MoveRequest, MoveScan, Obstacle, PlacementFilter,
    PlacementRequest, PlacementStatus, Progress, QueueSummary, QueueTask, Surveyor,
};
use self::placements::{FailoverState, PlacementIndex};
pub use self::pod_totals::PodTotals;
pub use self::pools::Entitlement;
pub use self::resize::Resize;
pub use self::savepoint::Savepoint;
use self::savepoint::UndoLog;
pub use self::settlement::{Settled, Settlement};
pub use self::suspension::{Reacquired, Resumed};
pub use self::tenants::{TenantAllowances, TenantStatus};
pub use self::turns::{Turn, Wait};
pub use self::views::{ClusterStatus, ClusterUsage, Growth, NodeUsage, Usage};
pub use self::what_if::{
    ClusterCapacity, Displacement, Estimate, NodeAddition, NodeKind, Scenario, SimulatedPlacement,
    Simulation, Tally,
};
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
    /// The steps of work that one [attempt](Ledger::attempt) may take, and likewise the settlements
    /// that are made in place between two commits.
    pub step_work: u64,
    pub moves: MoveLimits,
}

/// What is promised on every cluster, and the free capacity that this leaves.
#[derive(derive_more::Debug)]
pub struct Ledger {
    config: LedgerConfig,
    ids: IdSource,
    probes: u64,
    first_tick: Option<Timestamp>,
    /// Where [`Self::catch_up`] may have work. A name too many does no harm.
    behind: BTreeSet<ClusterName>,
    pausing: BTreeSet<TenantName>,
    out_of_step: BTreeSet<PlacementKey>,
    /// The operator's placements that were loaded or taken back, and that it has not confirmed since.
    unconfirmed: imbl::OrdSet<PlacementKey>,
    /// Since changes were last taken, with what was rolled back.
    rows_written: usize,
    /// The clusters whose allocations are being told that it has stopped or started answering, each
    /// with the last that was.
    marking: BTreeMap<ClusterName, AllocationId>,
    #[debug(skip)]
    effort: Effort,
    turns: HashMap<ClusterName, Weak<ClusterName>>,
    #[debug(skip)]
    inboxes: BTreeMap<ClusterName, Inbox>,
    /// Those that have yet to be taken.
    #[debug(skip)]
    settlements: Vec<Settlement>,
    settlement_serial: u64,
    settling_allowance: u64,
    #[debug(skip)]
    garbage: Vec<Box<dyn Send>>,
    /// `None` while it is loaded, and in a snapshot.
    unmetered: Option<Unmetered>,
    undo: UndoLog,
    // Whatever changes one of the fields below must record its inverse in `undo`.
    clusters: ClusterIndex,
    pools: Arc<BTreeMap<PoolName, Pool>>,
    rotations: Arc<BTreeMap<Option<PoolName>, Rotation>>,
    allocations: AllocationIndex,
    tenants: Arc<BTreeMap<TenantName, Tenant>>,
    accounts: Accounts,
    budgets: BudgetIndex,
    placements: PlacementIndex,
    failover: FailoverState,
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
            && (&self.budgets, &self.placements) == (&other.budgets, &other.placements)
            && (&self.allocations, &self.changes) == (&other.allocations, &other.changes)
            && (&self.unsaved, &self.unsaved_holds) == (&other.unsaved, &other.unsaved_holds)
    }
}

impl Ledger {
    fn empty(config: LedgerConfig) -> Self {
        Self {
            config,
            ids: IdSource::new(config.seed),
            probes: 0,
            first_tick: None,
            behind: BTreeSet::new(),
            pausing: BTreeSet::new(),
            out_of_step: BTreeSet::new(),
            unconfirmed: imbl::OrdSet::new(),
            rows_written: 0,
            marking: BTreeMap::new(),
            effort: Effort::default(),
            turns: HashMap::new(),
            inboxes: BTreeMap::new(),
            settlements: Vec::new(),
            settlement_serial: 0,
            settling_allowance: config.step_work,
            garbage: Vec::new(),
            unmetered: None,
            undo: UndoLog::default(),
            clusters: ClusterIndex::default(),
            pools: Arc::default(),
            rotations: Arc::default(),
            allocations: AllocationIndex::default(),
            tenants: Arc::default(),
            accounts: Accounts::new(),
            budgets: BudgetIndex::default(),
            placements: PlacementIndex::default(),
            failover: FailoverState::default(),
            changes: Changes::default(),
            unsaved: BTreeMap::new(),
            unsaved_holds: BTreeMap::new(),
        }
    }

    /// The ledger as it is now, for another thread to read or to try calls on. The two share their
    /// memory, so it takes time only for each cluster. Nothing that is done to it may be stored.
    #[must_use]
    pub fn snapshot(&self) -> Self {
        Self {
            ids: self.ids.clone(),
            pausing: self.pausing.clone(),
            settling_allowance: 0,
            clusters: self.clusters.snapshot(),
            pools: Arc::clone(&self.pools),
            rotations: Arc::clone(&self.rotations),
            allocations: self.allocations.clone(),
            tenants: Arc::clone(&self.tenants),
            accounts: self.accounts.clone(),
            budgets: self.budgets.clone(),
            placements: self.placements.clone(),
            failover: self.failover.clone(),
            unconfirmed: self.unconfirmed.clone(),
            ..Self::empty(self.config)
        }
    }

    /// A ledger that knows what was promised, and has yet to see a cluster.
    pub fn load(config: LedgerConfig, records: Records) -> Self {
        let Records { mut clusters, pools, rotations, allocations, tenants, budgets, placements } =
            records;
        let mut ledger = Self {
            pausing: tenants
                .iter()
                .filter(|it| it.is_suspended)
                .map(|it| it.name.clone())
                .collect(),
            pools: Arc::new(pools.into_iter().map(|pool| (pool.name.clone(), pool)).collect()),
            rotations: Arc::new(rotations.into_iter().collect()),
            tenants: Arc::new(tenants.into_iter().map(|it| (it.name.clone(), it)).collect()),
            ..Self::empty(config)
        };
        placements.iter().for_each(|it| ledger.doubt(it));
        ledger.placements = PlacementIndex::of(placements.into_iter().map(Arc::new));
        clusters.sort_by_cached_key(|cluster| cluster.name.clone());
        clusters.into_iter().for_each(|cluster| ledger.clusters.insert(ClusterEntry::new(cluster)));
        allocations.into_iter().for_each(|allocation| ledger.enter(Arc::new(allocation)));
        for budget in budgets {
            // 0.1.0 leaves them behind when it deletes a cluster.
            if ledger.clusters.contains(&budget.key.cluster) {
                ledger.swap_budget(&budget.key.clone(), Some(Arc::new(budget)));
            }
        }
        ledger.find_placements_out_of_step();
        ledger.unmetered = Some(Unmetered::new());
        ledger
    }

    pub fn epoch(&self) -> i64 {
        self.config.epoch
    }

    /// Everything that changed since the last call. No savepoint may be open, since a rollback
    /// cannot take back what has gone to the database.
    pub fn take_changes(&mut self) -> Changes {
        debug_assert_eq!(self.undo.depth, 0, "changes were taken under a savepoint");
        self.save_holds();
        (self.rows_written, self.settling_allowance) = (0, self.config.step_work);
        std::mem::take(&mut self.changes)
    }

    fn entry(&self, name: &ClusterName) -> Result<&ClusterEntry, Error> {
        self.clusters.get(name).ok_or_else(|| Error::no_cluster(name))
    }
}

/// An empty `given` matches any.
fn check_etag(given: &str, current: &str) -> Result<(), Error> {
    if given.is_empty() || given == current {
        return Ok(());
    }
    Err(Error::new(Reason::EtagMismatch, "the etag is out of date: read it again, then retry"))
}
