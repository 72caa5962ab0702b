//! The watch streams. Each reads state, not a log of events, so a slow reader costs no memory.

use std::sync::Arc;
use std::time::Duration;

use berth_control::{Control, Result};
use berth_model::{Error, OperationId, Reason, Timestamp};
use berth_proto::v1;
use berth_store::Filter;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::sync::{Mutex, Semaphore, mpsc};
use tokio::time::{Instant, sleep};
use tonic::Status;

use super::cluster_events::{ClusterEvents, Cursor};
use super::render;
use super::status::status;

const MAX_WATCHES: usize = 1024;
const POLL_ALLOCATIONS: Duration = Duration::from_millis(100);
const POLL_OPERATION: Duration = Duration::from_millis(150);
const POLL_CLUSTERS: Duration = Duration::from_millis(250);
/// Spares comparing the fleet again for each of many watchers.
const COMPARE_EVERY: Duration = Duration::from_millis(200);
/// How often a quiet stream sends a token, which also shows that it is alive.
const HEARTBEAT: Duration = Duration::from_secs(10);
const PAGE: u64 = 200;

/// What a streaming handler returns.
pub(crate) type Watch<T> = BoxStream<'static, Result<T, Status>>;

/// One read serves every watch that polls at about the same time, even if it is slow or fails: else
/// each would wait out a timeout in turn.
#[derive(Default)]
struct SharedRead<T>(Mutex<Option<(Instant, Result<T>)>>);

impl<T: Clone> SharedRead<T> {
    async fn get(&self, max_age: Duration, read: impl Future<Output = Result<T>>) -> Result<T> {
        let (asked, mut last) = (Instant::now(), self.0.lock().await);
        if let Some((_, result)) = last.as_ref().filter(|(time, _)| *time + max_age > asked) {
            return result.clone();
        }
        let result = read.await;
        last.insert((Instant::now(), result)).1.clone()
    }
}

/// What a replica's watches share.
pub(crate) struct Watches {
    control: Arc<Control>,
    slots: Arc<Semaphore>,
    /// The latest version of any allocation.
    head: SharedRead<i64>,
    /// Brings `cluster_events` up to date.
    comparison: SharedRead<()>,
    cluster_events: Mutex<ClusterEvents>,
}

/// The writing end of a stream.
struct Feed<T> {
    sender: mpsc::Sender<Result<T, Status>>,
    last_sent: Option<Instant>,
}

impl<T> Feed<T> {
    async fn send(&mut self, message: T) {
        self.sender.send(Ok(message)).await.ok();
        self.last_sent = Some(Instant::now());
    }

    fn is_quiet(&self) -> bool {
        self.last_sent.is_none_or(|sent| sent.elapsed() >= HEARTBEAT)
    }
}

/// A token is two numbers, whose meaning is the watch's own.
fn token(first: i64, second: i64) -> String {
    format!("{first:x}.{second:x}")
}

fn parse_token(text: &str) -> Result<Option<(i64, i64)>> {
    let number = |hex| i64::from_str_radix(hex, 16).ok();
    let pair = || text.split_once('.').and_then(|(a, b)| number(a).zip(number(b)));
    let foreign = || Error::invalid("resume_token", "is not from this kind of watch");
    (!text.is_empty()).then(|| pair().ok_or_else(foreign)).transpose()
}

impl Watches {
    pub(super) fn new(control: Arc<Control>) -> Self {
        let (head, comparison, cluster_events) = Default::default();
        let slots = Arc::new(Semaphore::new(MAX_WATCHES));
        Self { control, slots, head, comparison, cluster_events }
    }

    /// Runs `write` for as long as the caller listens. The stream ends with it, or with this replica.
    fn open<T: Send + 'static, F: Future<Output = Result<()>> + Send + 'static>(
        self: &Arc<Self>,
        write: impl FnOnce(Arc<Self>, Feed<T>) -> F,
    ) -> Result<Watch<T>> {
        let slot = Arc::clone(&self.slots).try_acquire_owned();
        let slot = slot.map_err(|_| Error::new(Reason::Overloaded, "too many watches are open"))?;
        let ((sender, mut receiver), stop) = (mpsc::channel(1), self.control.leader.stopped());
        let writing = write(Arc::clone(self), Feed { sender: sender.clone(), last_sent: None });
        tokio::spawn(async move {
            let _slot = slot;
            let ended = tokio::select! {
                ended = writing => ended,
                () = stop.cancelled() => Err(Error::new(Reason::NoLeader, "this replica is shutting down")),
                () = sender.closed() => Ok(()),
            };
            if let Err(error) = ended {
                sender.send(Err(status(error))).await.ok();
            }
        });
        Ok(stream::poll_fn(move |context| receiver.poll_recv(context)).boxed())
    }

    /// Reads the database, so it works on any replica, and across a change of leader.
    pub(crate) async fn allocations(
        self: &Arc<Self>,
        filter: Filter,
        resume_token: &str,
    ) -> Result<Watch<v1::WatchAllocationsResponse>> {
        let (Control { store, settings, .. }, now) = (&*self.control, self.control.now());
        let start = match parse_token(resume_token)? {
            None => (store.latest_version().await?, now),
            Some((version, time))
                if now.since(Timestamp(time)) < settings.retention.allocations =>
            {
                // A token from before the database was restored would hide every later change.
                (version.min(store.latest_version().await?), Timestamp(time))
            }
            Some(_) => {
                let problem = "is older than ended allocations are kept: watch from now, then list";
                return Err(Error::new(Reason::ResumeTokenExpired, problem).at("resume_token"));
            }
        };
        self.open(|watches, feed| watches.feed_allocations(filter, start, feed))
    }

    /// `complete` is when nothing later than `version` was last known to exist.
    async fn feed_allocations(
        self: Arc<Self>,
        filter: Filter,
        (mut version, mut complete): (i64, Timestamp),
        mut feed: Feed<v1::WatchAllocationsResponse>,
    ) -> Result<()> {
        let message = |allocation, version, complete: Timestamp| v1::WatchAllocationsResponse {
            allocation,
            resume_token: token(version, complete.0),
        };
        loop {
            if feed.is_quiet() {
                feed.send(message(None, version, complete)).await;
            }
            let (store, now) = (&self.control.store, self.control.now());
            let head = self
                .head
                .get(POLL_ALLOCATIONS, async { Ok(store.latest_version().await?) })
                .await?;
            while version < head {
                let page = store.changed_allocations(&filter, version, head, PAGE).await?;
                version = page.last().map_or(head, |(version, _)| *version);
                for (version, it) in page {
                    feed.send(message(Some(render::allocation(&it)), version, complete)).await;
                }
            }
            complete = now;
            sleep(POLL_ALLOCATIONS).await;
        }
    }

    /// Health is in the leader's memory, so a token from an earlier term starts the watch afresh.
    pub(crate) fn clusters(
        self: &Arc<Self>,
        resume_token: &str,
    ) -> Result<Watch<v1::WatchClustersResponse>> {
        let start = parse_token(resume_token)?.map(|(epoch, serial)| Cursor { epoch, serial });
        self.open(|watches, feed| watches.feed_clusters(start, feed))
    }

    async fn feed_clusters(
        self: Arc<Self>,
        mut cursor: Option<Cursor>,
        mut feed: Feed<v1::WatchClustersResponse>,
    ) -> Result<()> {
        // A new watch starts from the fleet as it is now.
        let mut max_age = Duration::ZERO;
        loop {
            let compare = async {
                let (epoch, fleet) = self.control.fleet().await?;
                self.cluster_events.lock().await.compare(epoch, fleet.iter().map(render::cluster));
                Ok(())
            };
            self.comparison.get(max_age, compare).await?;
            let (mut events, latest) = self.cluster_events.lock().await.since(cursor);
            if !events.is_empty() || feed.is_quiet() {
                events.push((v1::ClusterEvent::Current, None, latest));
            }
            for (event, cluster, Cursor { epoch, serial }) in events {
                let (event, resume_token) = (event.into(), token(epoch, serial));
                feed.send(v1::WatchClustersResponse { event, cluster, resume_token }).await;
            }
            (cursor, max_age) = (Some(latest), COMPARE_EVERY);
            sleep(POLL_CLUSTERS).await;
        }
    }

    pub(crate) async fn operation(
        self: &Arc<Self>,
        id: OperationId,
    ) -> Result<Watch<v1::WatchOperationResponse>> {
        self.control.operation(id).await?;
        self.open(|watches, feed| watches.feed_operation(id, feed))
    }

    async fn feed_operation(
        self: Arc<Self>,
        id: OperationId,
        mut feed: Feed<v1::WatchOperationResponse>,
    ) -> Result<()> {
        let mut sent: Option<v1::Operation> = None;
        loop {
            let stored = self.control.operation(id).await?;
            let now = render::operation(&stored);
            let has_changed = |step: &&v1::OperationStep| {
                sent.as_ref().is_some_and(|sent| !sent.steps.contains(step))
            };
            let begun = now.steps.iter().filter(|step| step.start_time.is_some());
            let mut events: Vec<_> = begun.filter(has_changed).map(|it| it.name.clone()).collect();
            if events.is_empty() && (feed.is_quiet() || sent.as_ref() != Some(&now)) {
                events.push(String::new());
            }
            for step in events {
                feed.send(v1::WatchOperationResponse { operation: Some(now.clone()), step }).await;
            }
            if !stored.state.is_live() {
                return Ok(());
            }
            sent = Some(now);
            sleep(POLL_OPERATION).await;
        }
    }
}
