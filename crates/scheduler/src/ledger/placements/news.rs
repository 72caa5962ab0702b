//! What has changed between two snapshots that could help a waiter. The ledger keeps no list of
//! events for the queue, so none can be missed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use berth_model::placement::{Placement, PlacementKey};
use berth_model::pool::Pool;
use berth_model::tenant::Tenant;
use berth_model::{ClusterName, PoolName, TenantName, Ticket, Timestamp};
use imbl::ordmap::DiffItem;
use imbl::{OrdSet, ordset};

use super::index::{QueueKey, Waiter, queue_key};
use super::{PlacementIndex, Tenancy};
use crate::cluster_entry::ClusterEntry;
use crate::ledger::Ledger;
use crate::ledger::accounts::Accounts;
use crate::ledger::cluster_index::ClusterIndex;
use crate::schedule;

/// The ledger as the last survey found it.
#[derive(Default)]
pub(super) struct Seen {
    clusters: ClusterIndex,
    pools: Arc<BTreeMap<PoolName, Pool>>,
    tenants: Arc<BTreeMap<TenantName, Tenant>>,
    /// As the survey's own admissions left them.
    pub(super) accounts: Accounts,
    placements: PlacementIndex,
    unconfirmed: OrdSet<PlacementKey>,
    time: Timestamp,
}

/// Who is to be tried, and where. Any other waiter has been, and would be refused again.
#[derive(Default)]
pub(super) struct News {
    /// Every waiter, on these.
    pub(super) clusters: BTreeSet<ClusterName>,
    /// These, on every cluster.
    pub(super) waiters: HashMap<Ticket, QueueKey>,
    pub(super) tenants: BTreeSet<Tenancy>,
}

/// Whether all that has happened there is that more was promised.
fn has_only_filled(then: &ClusterEntry, now: &ClusterEntry) -> bool {
    let node_set =
        |entry: &ClusterEntry| entry.observed.as_ref().map(|it| Arc::as_ptr(&it.capacity.node_set));
    node_set(then) == node_set(now)
        && (then.cluster.id, then.cluster.revision) == (now.cluster.id, now.cluster.revision)
        && then.allocations.diff(&now.allocations).all(|change| matches!(change, DiffItem::Add(..)))
}

impl Seen {
    pub(super) fn of(ledger: &Ledger, now: Timestamp) -> Self {
        Self {
            clusters: ledger.clusters.snapshot(),
            pools: Arc::clone(&ledger.pools),
            tenants: Arc::clone(&ledger.tenants),
            accounts: ledger.accounts.clone(),
            placements: ledger.placements.clone(),
            unconfirmed: ledger.unconfirmed.clone(),
            time: now,
        }
    }

    /// Those that may take a waiter which they would have refused.
    pub(super) fn changed_clusters<'a>(
        &'a self,
        ledger: &'a Ledger,
        now: Timestamp,
    ) -> impl Iterator<Item = &'a ClusterName> {
        let nominees = &ledger.placements.nominees;
        let has_changed = move |entry: &&ClusterEntry| {
            let Some(then) = self.clusters.get(&entry.cluster.name) else { return true };
            let has_opened = || {
                (schedule::check_open(then, self.time).is_err()
                    || then.outage != entry.outage
                    || then.is_marked_stale != entry.is_marked_stale)
                    && schedule::check_open(entry, now).is_ok()
            };
            // Beside saved room, a newcomer's fate depends on how full every other node is.
            let has_nominee = || {
                nominees.has_any_on(&entry.cluster.name) && then.applications != entry.applications
            };
            !Arc::ptr_eq(&self.pools, &ledger.pools)
                || (!std::ptr::eq(then, *entry)
                    && (has_opened() || has_nominee() || !has_only_filled(then, entry)))
        };
        let changed = ledger.clusters.iter().filter(has_changed).map(|entry| &entry.cluster.name);
        let victims = self.confirmed_since(ledger).filter(|it| it.spec.workload().is_preemptible);
        changed
            .chain(nominees.changed_since(&self.placements.nominees))
            .chain(victims.flat_map(|it| &it.parts).map(|part| &part.cluster))
    }

    fn confirmed_since<'a>(&'a self, ledger: &'a Ledger) -> impl Iterator<Item = &'a Placement> {
        self.unconfirmed.diff(&ledger.unconfirmed).filter_map(|change| match change {
            ordset::DiffItem::Remove(key) => ledger.placements.get(key).map(|it| &**it),
            ordset::DiffItem::Add(_) => None,
        })
    }

    pub(super) fn changed_waiters<'a>(
        &'a self,
        ledger: &'a Ledger,
    ) -> impl Iterator<Item = (&'a QueueKey, &'a Waiter)> {
        let queue = &ledger.placements.queue;
        let changed = self.placements.queue.diff(queue).filter_map(|change| match change {
            DiffItem::Add(key, it) | DiffItem::Update { new: (key, it), .. } => Some((key, it)),
            DiffItem::Remove(..) => None,
        });
        changed.chain(
            self.confirmed_since(ledger).filter_map(|it| queue.get_key_value(&queue_key(it)?)),
        )
    }

    pub(super) fn changed_tenants<'a>(
        &'a self,
        ledger: &'a Ledger,
    ) -> impl Iterator<Item = &'a TenantName> {
        let all = (!Arc::ptr_eq(&self.tenants, &ledger.tenants)).then(|| ledger.tenants.iter());
        all.into_iter()
            .flatten()
            .filter(|(name, it)| self.tenants.get(*name) != Some(*it))
            .map(|(name, _)| name)
    }

    pub(super) fn is_charged_less(&self, ledger: &Ledger, tenant: &TenantName) -> bool {
        let used = |accounts: &Accounts| {
            accounts.get(tenant).map(|it| it.used.clone()).unwrap_or_default()
        };
        !used(&self.accounts).beyond(&used(&ledger.accounts)).is_empty()
    }
}
