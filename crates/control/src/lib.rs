//! The application behind the API: the leader, a module for each use case, and the controllers.
//!
//! A use case is a method of [`Control`] that takes and returns domain types. Whatever is slow, such
//! as reading the database or calling a cluster, it does in the caller's task. Whatever touches the
//! ledger it sends to the leader's decision loop, as one step that happens whole or not at all.

pub mod adopt;
pub mod allocate;
pub mod allocations;
mod audience;
pub mod bootstrap;
mod budgets;
mod caller;
pub mod capacity;
mod clusters;
pub mod connection;
mod controllers;
pub mod credentials;
mod decisions;
pub mod drain;
pub mod environments;
mod grants;
mod idempotency;
mod leader;
mod lifecycle;
pub mod maintenance;
pub mod messages;
mod node_groups;
mod operations;
pub mod placements;
pub mod pools;
pub mod registration;
pub mod tenants;
#[cfg(test)]
mod tests;
pub mod tokens;
mod turns;
pub mod usage;
pub mod verify;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use berth_bootstrap::Profiles;
use berth_bus::Bus;
use berth_environments::Policy;
use berth_kube::Dialer;
use berth_model::budget::BudgetKey;
use berth_model::observation::Report;
use berth_model::{ClusterName, Timestamp};
use berth_scheduler::{MoveLimits, Thresholds};
use berth_store::{Holder, Retention, Store};
use tokio::sync::{Mutex, Notify, mpsc, watch};
use tokio_util::sync::CancellationToken;

pub use self::audience::Audience;
pub use self::caller::Caller;
pub use self::idempotency::{IdempotencyKey, Once, Reply};
use self::leader::Candidate;
pub use self::leader::{Leader, Peer};
use self::turns::Turns;

pub type Result<T, E = berth_model::Error> = std::result::Result<T, E>;

/// For [`Settings::step_work`]: about a millisecond.
pub const STEP_WORK: u64 = 100_000;

pub struct Settings {
    pub thresholds: Thresholds,
    /// How long a replica that has lost its pod is held, and pods may differ from their demand.
    pub replacement_grace: Duration,
    /// How long a placement waits before room is saved for it.
    pub queue_patience: Duration,
    pub moves: MoveLimits,
    pub retention: Retention,
    pub audit_retention: Duration,
    pub usage_retention: Duration,
    pub tenant_sweep_interval: Duration,
    pub policy: Policy,
    pub profiles: Profiles,
    /// The most work that one step of the decision loop may do. More is done beside it.
    pub step_work: u64,
    /// The time of day. Timers run on tokio's clock.
    pub clock: fn() -> Timestamp,
}

/// What a replica takes from the process that it runs in.
pub struct Replica {
    pub holder: Holder,
    pub store: Store,
    pub bus: Bus,
    pub dialer: Dialer,
    pub reports: mpsc::Receiver<Report>,
    pub is_ready: watch::Sender<bool>,
    pub shutdown: CancellationToken,
}

pub struct Control {
    pub leader: Leader,
    pub store: Store,
    pub settings: Settings,
    dialer: Dialer,
    grants: grants::Grants,
    dry_runs: Turns<ClusterName, { verify::DRY_RUNS_PER_CLUSTER }>,
    /// Drains and deletions.
    emptying: Turns<ClusterName, 1>,
    /// Changes to a namespace's quotas.
    limiting: Turns<BudgetKey, 1>,
    /// Wakes the controller that follows the clusters' settings.
    clusters_changed: Notify,
    queue: controllers::QueueSignals,
    /// Those who take the journal of charges at once would only undo each other's work.
    metering: Mutex<()>,
}

impl Control {
    /// The future competes for the lease, and leads while it has it. It ends after `shutdown`.
    pub fn new(
        replica: Replica,
        settings: Settings,
    ) -> (Arc<Self>, impl Future<Output = anyhow::Result<()>>) {
        let (store, dialer) = (replica.store.clone(), replica.dialer.clone());
        let (leader, candidate) = Candidate::new(replica);
        let (grants, dry_runs, emptying, limiting, clusters_changed, queue) = Default::default();
        let control = Arc::new(Self {
            leader,
            store,
            settings,
            dialer,
            grants,
            dry_runs,
            emptying,
            limiting,
            clusters_changed,
            queue,
            metering: Mutex::default(),
        });
        (Arc::clone(&control), candidate.run(control))
    }

    pub fn now(&self) -> Timestamp {
        (self.settings.clock)()
    }
}
