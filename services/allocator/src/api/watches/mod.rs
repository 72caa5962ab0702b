//! The watch streams. Each reads state, not a log of events, so a slow reader costs no memory.

mod allocations;
mod cluster_events;
mod operations;
mod placements;
mod rows;

use std::sync::Arc;
use std::time::Duration;

use berth_control::{Control, Result};
use berth_model::{Error, Reason};
use berth_proto::v1;
use berth_scheduler::PlacementStatus;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::sync::{Mutex, Semaphore, mpsc};
use tokio::time::{Instant, sleep};
use tonic::Status;

use self::allocations::AllocationRow;
use self::cluster_events::{ClusterEvents, Cursor};
use self::operations::WatchedOperations;
use self::rows::SharedReader;
use super::render;
use super::status::status;

const MAX_WATCHES: usize = 1024;
const POLL_CLUSTERS: Duration = Duration::from_millis(250);
/// Spares comparing the fleet again for each of many watchers.
const COMPARE_EVERY: Duration = Duration::from_millis(200);
/// How often a quiet stream sends a token, which also shows that it is alive.
const HEARTBEAT: Duration = Duration::from_secs(10);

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
    allocations: SharedReader<AllocationRow>,
    placements: SharedReader<PlacementStatus>,
    operations: WatchedOperations,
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
        let (allocations, placements, operations, comparison, cluster_events) = Default::default();
        let slots = Arc::new(Semaphore::new(MAX_WATCHES));
        Self { control, slots, allocations, placements, operations, comparison, cluster_events }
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
}
