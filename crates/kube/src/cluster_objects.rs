//! Keeps the objects current, besides nodes and pods, that decide whether and where a pod can run.
//!
//! Each watch has a connection of its own, and fifteen for each of a thousand clusters would double
//! a prober's memory. So only a prober's first clusters have every kind watched. In the others a
//! kind is watched only where a late change could have something promised twice, and is otherwise
//! listed again every minute.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use berth_model::objects::{
    self, Claim, ClusterObjects, CsiDriver, CsiNode, DeviceClass, Kind, LimitRange, Metadata,
    NamespaceSettings, Plain, PriorityClass, ResourceClaim, ResourceClaimTemplate, ResourceQuota,
    ResourceSlice, RuntimeClass, StorageClass, Volume,
};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep, sleep_until};

use crate::daemon_sets::DaemonSetBody;
use crate::rbac::Feature;
use crate::slim::Object;
use crate::watch::{Change, Position, Table};
use crate::{ClusterCache, ClusterClient, ClusterError};

/// The clusters that have every kind watched.
static CLOSELY_FOLLOWED: Semaphore = Semaphore::const_new(32);
const RELIST: Duration = Duration::from_mins(1);
/// In a closely followed cluster, for what could not be read or watched.
const RETRY: Duration = Duration::from_secs(10);
/// In a closely followed cluster. Discovery cannot be watched.
const REDISCOVER: Duration = Duration::from_secs(2);
/// After a watch has fallen behind.
const PAUSE: Duration = Duration::from_secs(1);
/// How long a failing watch is resumed before its kind is listed again.
const RESUMED_FOR: Duration = Duration::from_mins(1);
/// While a server throttles or fails, a list serves to this age, and is then "not checked".
const KEPT_FOR: Duration = Duration::from_secs(150);
/// How long a cluster's first observation waits for these objects.
const PATIENCE: Duration = Duration::from_secs(10);

/// An object without its metadata, as an API server sends it.
pub(crate) trait Followed: Clone + DeserializeOwned + Send + Sync + 'static {
    type Kept: Kind;

    fn keep(self, metadata: Metadata) -> Option<Self::Kept>;
}

impl<T: Plain> Followed for T {
    type Kept = Self;

    fn keep(self, metadata: Metadata) -> Option<Self> {
        self.with_metadata(metadata)
    }
}

#[derive(Clone, Deserialize)]
struct Sent<T> {
    #[serde(default)]
    metadata: Metadata,
    #[serde(flatten)]
    body: T,
}

impl<T: Followed> Sent<T> {
    fn key(&self) -> String {
        objects::key(&self.metadata.namespace, &self.metadata.name)
    }
}

impl<T: Followed> Object for Sent<T> {
    const API_VERSION: &'static str = T::Kept::API_VERSION;
    const PLURAL: &'static str = T::Kept::PLURAL;
    const FIELD_SELECTOR: &'static str = "";

    fn version(&self) -> &str {
        &self.metadata.resource_version
    }
}

/// A list that is being read.
struct Listing<T: Followed>(BTreeMap<String, T::Kept>);

impl<T: Followed> Default for Listing<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Followed> Table for Listing<T> {
    type Object = Sent<T>;

    fn apply(&mut self, object: Sent<T>) -> bool {
        let key = object.key();
        object.body.keep(object.metadata).map(|kept| self.0.insert(key, kept)).is_some()
    }

    fn delete(&mut self, object: &Sent<T>) -> bool {
        self.0.remove(&object.key()).is_some()
    }

    fn packed(self) -> Self {
        Self(self.0.into_iter().collect())
    }
}

type Cache = watch::Sender<ClusterCache>;
/// Whether a cluster must have a kind watched.
type Need = fn(&ClusterObjects) -> bool;
type Watch<'a> = BoxFuture<'a, ()>;
type Listed<'a> = BoxFuture<'a, Result<Option<Watch<'a>>, ClusterError>>;
/// Lists a kind and, where it is needed, returns the watch that goes on from there.
type Read = for<'a> fn(&'a ClusterClient, &'a Cache, Need, Turn) -> Listed<'a>;

/// Where the reading of one kind, or of discovery, stands.
#[derive(Clone, Copy)]
struct Turn {
    /// `None` while it is watched.
    due: Option<Instant>,
    last_read: Option<Instant>,
    /// Between two lists.
    interval: Duration,
}

impl Turn {
    fn is_due(&self, now: Instant) -> bool {
        self.due.is_some_and(|due| due <= now)
    }

    fn keeps_list_after(&self, error: &ClusterError) -> bool {
        error.may_pass() && self.last_read.is_some_and(|time| time.elapsed() < KEPT_FOR)
    }

    /// Those of one `round` fall due together, unless the server asks for longer.
    fn end(&mut self, round: Instant, error: Option<&ClusterError>) {
        let asked = error.and_then(ClusterError::retry_after).unwrap_or_default();
        self.due = Some((round + self.interval).max(Instant::now() + asked));
        self.last_read = error.map_or(Some(round), |_| self.last_read);
    }
}

const NEVER: Need = |_| false;
const USES_VOLUMES: Need =
    |it| it.claims.has_any() || it.volumes.has_any() || it.csi_nodes.has_any();

/// Each comes after the kinds that its need depends on.
const KINDS: [(Read, Need); 15] = [
    (read::<NamespaceSettings>, NEVER),
    (read::<LimitRange>, NEVER),
    (read::<ResourceQuota>, |it| it.quotas.has_any()),
    (read::<RuntimeClass>, NEVER),
    (read::<PriorityClass>, NEVER),
    (read::<DaemonSetBody>, NEVER),
    (read::<StorageClass>, NEVER),
    (read::<CsiDriver>, NEVER),
    (read::<CsiNode>, NEVER),
    (read::<Volume>, USES_VOLUMES),
    (read::<Claim>, USES_VOLUMES),
    (read::<DeviceClass>, NEVER),
    (read::<ResourceSlice>, NEVER),
    (read::<ResourceClaimTemplate>, NEVER),
    (read::<ResourceClaim>, |it| it.slices.has_any()),
];

fn replace<T: PartialEq>(
    cache: &Cache,
    table: fn(&mut ClusterObjects) -> &mut objects::Table<T>,
    new: objects::Table<T>,
) {
    cache.send_if_modified(|cache| {
        let table = table(&mut cache.objects.known);
        // One that is the same stays, since the last observation's outline shares it.
        let is_changed = *table != new;
        if is_changed {
            *table = new;
        }
        is_changed
    });
}

fn unread<T>(error: &ClusterError) -> objects::Table<T> {
    objects::Table::Unread(Feature::Fit.explain(error).into())
}

fn read<'a, T: Followed>(
    client: &'a ClusterClient,
    cache: &'a Cache,
    is_needed: Need,
    turn: Turn,
) -> Listed<'a> {
    let apply = move |change: Change<Listing<T>>| {
        let (key, kept) = match change {
            Change::Applied(object) => (object.key(), object.body.keep(object.metadata)),
            Change::Deleted(object) => (object.key(), None),
            _ => return,
        };
        cache.send_if_modified(|cache| Kind::table_mut(&mut cache.objects.known).set(key, kept));
    };
    Box::pin(async move {
        let (listing, version) = client.fill::<Listing<T>>().await.inspect_err(|error| {
            if !turn.keeps_list_after(error) {
                replace(cache, <T::Kept>::table_mut, unread(error));
            }
        })?;
        replace(cache, Kind::table_mut, objects::Table::Read(Arc::new(listing.0)));
        let watch = async move {
            let pause = match keep_watching(client, version, apply).await {
                // The list still serves. 0.1.0's roles allow listing namespaces, but not watching.
                ClusterError::Permission(_) => turn.interval,
                ClusterError::Expired(_) => PAUSE,
                error => error.retry_after().unwrap_or(RETRY),
            };
            sleep(pause).await;
        };
        Ok(is_needed(&cache.borrow().objects.known).then(|| watch.boxed()))
    })
}

async fn keep_watching<T: Table>(
    client: &ClusterClient,
    version: String,
    apply: impl Fn(Change<T>),
) -> ClusterError {
    let (mut position, mut failing_since) = (Position::new(version, None), None);
    loop {
        let mut on = |change| match change {
            Change::Resumed => failing_since = None,
            change => apply(change),
        };
        let error = client.watch_from(&mut position, &mut on).await;
        if !error.may_pass()
            || failing_since.get_or_insert_with(Instant::now).elapsed() >= RESUMED_FOR
        {
            return error;
        }
        sleep(error.retry_after().unwrap_or(RETRY)).await;
    }
}

/// A cluster's objects as far as they have been read.
pub(crate) struct ObjectCache {
    pub(crate) known: ClusterObjects,
    /// Whether every kind has been asked for, or that is taking too long to wait for.
    pub(crate) is_ready: bool,
}

impl Default for ObjectCache {
    fn default() -> Self {
        Self { known: ClusterObjects::unread(&"they are still being read".into()), is_ready: false }
    }
}

impl ClusterClient {
    /// Placement does without a kind that cannot be read, and says so.
    pub(crate) async fn follow_objects(&self, cache: &Cache) -> Infallible {
        let ready =
            || _ = cache.send_if_modified(|it| !std::mem::replace(&mut it.objects.is_ready, true));
        let follow = async {
            let mut discovery =
                Turn { due: Some(Instant::now()), last_read: None, interval: RELIST };
            let (mut watches, mut turns) = (FuturesUnordered::new(), [discovery; KINDS.len()]);
            let (mut permit, mut discovered) = (None, None);
            loop {
                permit = permit.or_else(|| CLOSELY_FOLLOWED.try_acquire().ok());
                let (is_close, round) = (permit.is_some(), Instant::now());
                for (index, (read, need)) in KINDS.into_iter().enumerate() {
                    if turns[index].is_due(round) {
                        turns[index].interval = if is_close { RETRY } else { RELIST };
                        let list =
                            read(self, cache, if is_close { |_| true } else { need }, turns[index]);
                        let listed = beside(list, &mut watches, &mut turns).await;
                        turns[index].end(round, listed.as_ref().err());
                        if let Ok(Some(watch)) = listed {
                            turns[index].due = None;
                            watches.push(watch.map(move |()| index).boxed());
                        }
                    }
                }
                if discovery.is_due(round) {
                    let discover = Box::pin(self.served_kinds(&mut discovered));
                    let served = beside(discover, &mut watches, &mut turns).await;
                    discovery.interval = if is_close { REDISCOVER } else { RELIST };
                    discovery.end(round, served.as_ref().err());
                    match served {
                        Ok(Some(served)) => replace(cache, |it| &mut it.served, served),
                        Err(error) if !discovery.keeps_list_after(&error) => {
                            replace(cache, |it| &mut it.served, unread(&error));
                            discovered = None;
                        }
                        _ => {}
                    }
                }
                ready();

                let wake = turns.iter().chain([&discovery]).filter_map(|turn| turn.due).min();
                tokio::select! {
                    () = sleep_until(wake.unwrap_or(round)) => {}
                    Some(ended) = watches.next() => turns[ended].due = Some(Instant::now()),
                }
            }
        };
        let lose_patience = async {
            Box::pin(sleep(PATIENCE)).await;
            ready();
            std::future::pending().await
        };
        tokio::select! {
            never = follow => never,
            never = lose_patience => never,
        }
    }
}

/// Runs `step` while the watches go on.
async fn beside<T>(
    mut step: impl Future<Output = T> + Unpin,
    watches: &mut FuturesUnordered<BoxFuture<'_, usize>>,
    turns: &mut [Turn],
) -> T {
    loop {
        tokio::select! {
            done = &mut step => return done,
            Some(ended) = watches.next() => turns[ended].due = Some(Instant::now()),
        }
    }
}

#[cfg(test)]
mod tests;
