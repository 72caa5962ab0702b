//! The watch streams. Each reads state, not a log of events, so a slow reader costs no memory.

use std::sync::Arc;
use std::time::Duration;

use berth_model::{Error, Reason, Timestamp};
use berth_proto::v1;
use berth_store::{Filter, Store};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::sync::{Mutex, Semaphore, mpsc};
use tokio::time::{Instant, sleep};
use tonic::Status;

use super::status::Refusal;
use super::{Api, parse, render};
use crate::leader::{Desk, Mark};

const MAX_WATCHES: usize = 1024;
const POLL_ALLOCATIONS: Duration = Duration::from_millis(100);
const POLL_CLUSTERS: Duration = Duration::from_millis(250);
/// How often a quiet stream sends a token, which also shows that it is alive.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(10);
const PAGE: u64 = 200;

/// What a streaming handler returns.
pub(super) type Watch<T> = BoxStream<'static, Result<T, Status>>;

/// What a replica's watches share.
pub(super) struct Watches {
    slots: Arc<Semaphore>,
    /// When the latest version of any allocation was last asked for, and what came of it.
    head: Mutex<Option<(Instant, Result<i64, Refusal>)>>,
    /// How long ended allocations are kept.
    retention: Duration,
}

/// The writing end of a stream.
pub(super) struct Feed<T> {
    sender: mpsc::Sender<Result<T, Status>>,
    last_sent: Option<Instant>,
}

impl<T> Feed<T> {
    pub(super) async fn send(&mut self, message: T) {
        self.sender.send(Ok(message)).await.ok();
        self.last_sent = Some(Instant::now());
    }

    pub(super) fn is_quiet(&self) -> bool {
        self.last_sent.is_none_or(|sent| sent.elapsed() >= HEARTBEAT)
    }
}

fn shutting_down() -> Status {
    Refusal::from(Error::new(Reason::NoLeader, "this replica is shutting down")).into()
}

/// A token is two numbers, whose meaning is the watch's own.
fn token(first: i64, second: i64) -> String {
    format!("{first:x}.{second:x}")
}

fn parse_token(text: &str) -> Result<Option<(i64, i64)>, Error> {
    let number = |hex| i64::from_str_radix(hex, 16).ok();
    let pair = || text.split_once('.').and_then(|(a, b)| number(a).zip(number(b)));
    let foreign = || Error::invalid("resume_token", "is not from this kind of watch");
    (!text.is_empty()).then(|| pair().ok_or_else(foreign)).transpose()
}

impl Watches {
    pub(super) fn new(retention: Duration) -> Self {
        Self { slots: Arc::new(Semaphore::new(MAX_WATCHES)), head: Mutex::default(), retention }
    }

    /// One query serves every watch that polls at about the same time, even if it is slow or
    /// fails: else each would wait out a timeout in turn.
    async fn head(&self, store: &Store) -> Result<i64, Refusal> {
        let mut head = self.head.lock().await;
        if let Some((read, version)) = &*head
            && read.elapsed() < POLL_ALLOCATIONS
        {
            return version.clone();
        }
        let version = store.latest_version().await.map_err(Refusal::from);
        head.insert((Instant::now(), version)).1.clone()
    }
}

impl Api {
    /// Runs `write` for as long as the caller listens. The stream ends with it, or with this replica.
    pub(super) fn open_watch<T: Send + 'static, F>(
        &self,
        write: impl FnOnce(Feed<T>) -> F,
    ) -> Result<Watch<T>, Error>
    where
        F: Future<Output = Result<(), Refusal>> + Send + 'static,
    {
        let slot = Arc::clone(&self.watches.slots).try_acquire_owned();
        let slot = slot.map_err(|_| Error::new(Reason::Overloaded, "too many watches are open"))?;
        let (sender, mut receiver) = mpsc::channel(1);
        let (writing, stop) =
            (write(Feed { sender: sender.clone(), last_sent: None }), self.leader.stopped());
        tokio::spawn(async move {
            let _slot = slot;
            let ended = tokio::select! {
                ended = writing => ended.map_err(Status::from),
                () = stop.cancelled() => Err(shutting_down()),
                () = sender.closed() => Ok(()),
            };
            if let Err(status) = ended {
                sender.send(Err(status)).await.ok();
            }
        });
        Ok(stream::poll_fn(move |context| receiver.poll_recv(context)).boxed())
    }

    /// Reads the database, so it works on any replica, and across a change of leader.
    pub(super) async fn follow_allocations(
        &self,
        request: v1::WatchAllocationsRequest,
    ) -> Result<Watch<v1::WatchAllocationsResponse>, Refusal> {
        let filter =
            parse::filter(&request.cluster, &request.pool, &request.tenant, &request.application)?;
        let now = berth_runtime::now();
        let start = match parse_token(&request.resume_token)? {
            None => (self.store.latest_version().await?, now),
            Some((version, time)) if now.since(Timestamp(time)) < self.watches.retention => {
                // A token from before the database was restored would hide every later change.
                (version.min(self.store.latest_version().await?), Timestamp(time))
            }
            Some(_) => {
                let problem = "is older than ended allocations are kept: watch from now, then list";
                return Err(Error::new(Reason::ResumeTokenExpired, problem)
                    .at("resume_token")
                    .into());
            }
        };
        let api = self.clone();
        Ok(self.open_watch(|feed| api.feed_allocations(filter, start, feed))?)
    }

    /// `complete` is when nothing later than `version` was last known to exist.
    async fn feed_allocations(
        self,
        filter: Filter,
        (mut version, mut complete): (i64, Timestamp),
        mut feed: Feed<v1::WatchAllocationsResponse>,
    ) -> Result<(), Refusal> {
        let message = |allocation, version, complete: Timestamp| v1::WatchAllocationsResponse {
            allocation,
            resume_token: token(version, complete.0),
        };
        loop {
            if feed.is_quiet() {
                feed.send(message(None, version, complete)).await;
            }
            let (now, head) = (berth_runtime::now(), self.watches.head(&self.store).await?);
            while version < head {
                let page = self.store.changed_allocations(&filter, version, head, PAGE).await?;
                version = page.last().map_or(head, |(version, _)| *version);
                for (version, allocation) in page {
                    feed.send(message(Some(render::allocation(&allocation)), version, complete))
                        .await;
                }
            }
            complete = now;
            sleep(POLL_ALLOCATIONS).await;
        }
    }

    /// Health is in the leader's memory, so a token from an earlier term starts the watch afresh.
    pub(super) fn follow_clusters(
        &self,
        request: &v1::WatchClustersRequest,
    ) -> Result<Watch<v1::WatchClustersResponse>, Error> {
        let start =
            parse_token(&request.resume_token)?.map(|(epoch, serial)| Mark { epoch, serial });
        let api = self.clone();
        self.open_watch(|feed| api.feed_clusters(start, feed))
    }

    async fn feed_clusters(
        self,
        mut mark: Option<Mark>,
        mut feed: Feed<v1::WatchClustersResponse>,
    ) -> Result<(), Refusal> {
        loop {
            let read =
                move |desk: &mut Desk, now| Ok(desk.cluster_news(mark, now, render::cluster));
            let (events, latest) = self.leader.place(read).await?;
            let current = (!events.is_empty() || feed.is_quiet()).then_some((
                v1::ClusterEvent::Current,
                None,
                latest,
            ));
            for (event, cluster, Mark { epoch, serial }) in events.into_iter().chain(current) {
                let resume_token = token(epoch, serial);
                feed.send(v1::WatchClustersResponse { event: event.into(), cluster, resume_token })
                    .await;
            }
            mark = Some(latest);
            sleep(POLL_CLUSTERS).await;
        }
    }
}
