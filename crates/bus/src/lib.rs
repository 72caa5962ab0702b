//! The streams between Berth's services: on Redis, or in memory when they share a process.
//!
//! A stream may lose entries, so nothing depends on one arriving: the leader asks until it has an
//! observation, and probers and workers reread the database on a timer.

mod codec;
mod lag;
mod link;
mod memory;
mod queue;
mod redis;
mod url;

use berth_model::ClusterId;
use berth_model::observation::{ProbeId, Report};
use secrecy::SecretString;
use tokio::task::spawn_blocking;

pub use self::codec::Entry;
use self::link::Link;
use self::memory::{MemoryReader, MemoryStream};
pub use self::queue::{Consumer, Queue};
use self::redis::{RedisReader, RedisStream};

const OBSERVATIONS: &str = "berth:observations";
const PROBES: &str = "berth:probes";
/// Decoding so much would hold up the other tasks of its thread.
const LARGE_BYTES: usize = 256 << 10;

/// A leader's request to the probers: reread the clusters, and probe and observe these now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProbeRequest {
    pub clusters: Vec<ClusterId>,
    /// Probers echo it in their reports.
    pub id: ProbeId,
    /// Whether a heartbeat will do where nothing has changed.
    pub takes_heartbeat: bool,
    /// Whether the leader takes changes in place of whole observations.
    pub takes_changes: bool,
    /// Whether to reread what is to be checked, and run every check now.
    pub rechecks: bool,
    /// The `traceparent` of the call that asked, if it is traced.
    pub trace_context: String,
}

/// Why Redis could not be used. It never holds the URL, which may have a password.
#[derive(Debug, thiserror::Error)]
pub enum BusError {
    #[error("not a Redis URL: write redis[s]://[user:password@]host[:port][/database]")]
    Url,
    /// The files that the URL names cannot be used.
    #[error("{0}")]
    Tls(String),
    /// A command failed or timed out.
    #[error("Redis: {0}")]
    Redis(String),
}

#[derive(Clone)]
pub struct Bus {
    /// From the probers to the leader.
    pub observations: Stream<Report>,
    /// From the leader to the probers.
    pub probes: Stream<ProbeRequest>,
    /// From the leader to the workers.
    pub operations: Queue,
}

impl Bus {
    /// For services that share this process.
    pub fn in_process() -> Self {
        Self {
            observations: Stream(Backend::Memory(MemoryStream::new(OBSERVATIONS))),
            probes: Stream(Backend::Memory(MemoryStream::new(PROBES))),
            operations: Queue::in_process(),
        }
    }

    /// On Redis, which is dialled on first use and again after a failure.
    pub fn redis(url: &SecretString) -> Result<Self, BusError> {
        let writer = Link::new(url::client(url)?)?;
        let stream = |key| RedisStream::new(writer.clone(), key);
        Ok(Self {
            observations: Stream(Backend::Redis(stream(OBSERVATIONS))),
            probes: Stream(Backend::Redis(stream(PROBES))),
            operations: Queue::redis(writer),
        })
    }

    /// Checks that Redis takes a real write, on the connection that all writes share.
    pub async fn check(&self) -> Result<(), BusError> {
        match &self.probes.0 {
            Backend::Memory(_) => Ok(()),
            Backend::Redis(stream) => stream.check().await,
        }
    }
}

/// A stream whose every reader gets every entry.
#[derive(Clone)]
pub struct Stream<T>(Backend<T>);

#[derive(Clone)]
enum Backend<T> {
    Memory(MemoryStream<T>),
    Redis(RedisStream),
}

impl<T: Entry> Stream<T> {
    pub async fn publish(&self, entry: T) -> Result<(), BusError> {
        match &self.0 {
            Backend::Memory(stream) => stream.publish(entry),
            Backend::Redis(stream) => stream.publish(&entry.encode()).await?,
        }
        Ok(())
    }

    /// A reader of the entries that are published from now on or, if Redis is away, from its return.
    pub async fn subscribe(&self) -> Reader<T> {
        Reader(match &self.0 {
            Backend::Memory(stream) => Source::Memory(stream.subscribe()),
            Backend::Redis(stream) => Source::Redis(Box::new(stream.subscribe().await)),
        })
    }
}

/// One reader's place in a [`Stream`].
pub struct Reader<T>(Source<T>);

enum Source<T> {
    Memory(MemoryReader<T>),
    Redis(Box<RedisReader>),
}

impl<T: Entry> Reader<T> {
    /// The next entry. It waits out a Redis outage, and skips entries that it cannot read.
    ///
    /// Cancelling it may lose an entry: give a reader a task of its own.
    pub async fn next(&mut self) -> T {
        match &mut self.0 {
            Source::Memory(reader) => reader.next().await,
            Source::Redis(reader) => loop {
                let bytes = reader.next().await;
                let entry = match bytes.len() {
                    ..LARGE_BYTES => T::decode(&bytes),
                    _ => spawn_blocking(move || T::decode(&bytes)).await.unwrap_or_default(),
                };
                match entry {
                    Some(entry) => return entry,
                    None => tracing::warn!("skipped a stream entry that cannot be read"),
                }
            },
        }
    }
}
