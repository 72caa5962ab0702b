//! The stream that wakes a worker for an operation. Each entry goes to one of them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use berth_model::OperationId;
use redis::RedisError;
use redis::streams::{StreamAutoClaimReply, StreamId, StreamInfoConsumersReply, StreamReadReply};
use tokio::sync::{Mutex, mpsc};
use tokio::time::Instant;

use crate::BusError;
use crate::lag::Lag;
use crate::link::Link;
use crate::redis::{BLOCK_MILLIS, RETRY_AFTER};

const KEY: &str = "berth:operations";
const GROUP: &str = "workers";
const FIELD: &str = "id";
/// A sweep of the database makes up for any that are lost.
const CAPACITY: usize = 4096;
/// An entry that is unacknowledged for this long is taken to be a dead worker's.
const RECLAIM_AFTER: Duration = Duration::from_secs(5);
const FORGET_CONSUMER_MILLIS: usize = 600_000;

/// An entry in memory, with when it was written.
type Written = (OperationId, SystemTime);

/// The writing end.
#[derive(Clone)]
pub struct Queue(Backend);

#[derive(Clone)]
enum Backend {
    Memory(mpsc::Sender<Written>, Arc<Mutex<mpsc::Receiver<Written>>>),
    Redis(Link),
}

impl Queue {
    pub(crate) fn in_process() -> Self {
        let (sender, receiver) = mpsc::channel(CAPACITY);
        Self(Backend::Memory(sender, Arc::new(Mutex::new(receiver))))
    }

    pub(crate) fn redis(writer: Link) -> Self {
        Self(Backend::Redis(writer))
    }

    /// Tells some worker to look at an operation.
    pub async fn publish(&self, operation: OperationId) -> Result<(), BusError> {
        match &self.0 {
            Backend::Memory(sender, _) => _ = sender.try_send((operation, SystemTime::now())),
            Backend::Redis(writer) => {
                let mut command = redis::cmd("XADD");
                command.arg((KEY, "MAXLEN", CAPACITY, "*", FIELD, operation.to_string()));
                writer.add(&command).await?;
            }
        }
        Ok(())
    }

    /// A reading end, for the worker called `name`.
    pub fn consumer(&self, name: &str) -> Result<Consumer, BusError> {
        Ok(Consumer(match &self.0 {
            Backend::Memory(_, receiver) => Source::Memory(Arc::clone(receiver), Lag::of(KEY)),
            Backend::Redis(writer) => Source::Redis(Box::new(Member {
                name: name.into(),
                lag: Lag::of(KEY),
                link: writer.separate()?,
                unread: VecDeque::new(),
                taken: None,
                next_reclaim: None,
            })),
        }))
    }
}

/// One worker's reading end.
pub struct Consumer(Source);

enum Source {
    Memory(Arc<Mutex<mpsc::Receiver<Written>>>, Lag),
    Redis(Box<Member>),
}

impl Consumer {
    /// Acknowledges the entry before, and waits for the next, through any outage of Redis.
    pub async fn next(&mut self) -> OperationId {
        match &mut self.0 {
            Source::Memory(receiver, lag) => match receiver.lock().await.recv().await {
                Some((operation, written)) => {
                    lag.record(written);
                    operation
                }
                None => std::future::pending().await,
            },
            Source::Redis(member) => loop {
                match member.read().await {
                    Ok(Some(operation)) => return operation,
                    Ok(None) => {}
                    Err(error) => {
                        tracing::debug!(stream = KEY, %error, "cannot read from Redis");
                        member.next_reclaim = None;
                        tokio::time::sleep(RETRY_AFTER).await;
                    }
                }
            },
        }
    }
}

struct Member {
    name: String,
    lag: Lag,
    link: Link,
    unread: VecDeque<StreamId>,
    /// The entry that was handed out last.
    taken: Option<String>,
    /// `None` where the group may not exist, as after a flush.
    next_reclaim: Option<Instant>,
}

impl Member {
    async fn read(&mut self) -> Result<Option<OperationId>, RedisError> {
        if let Some(id) = self.taken.take() {
            self.link.query::<()>(redis::cmd("XACK").arg((KEY, GROUP, &id))).await?;
            self.link.query::<()>(redis::cmd("XDEL").arg((KEY, &id))).await?;
        }
        if let Some(entry) = self.unread.pop_front() {
            let operation = entry.get::<String>(FIELD).and_then(|id| id.parse().ok());
            self.lag.record_entry(&entry.id);
            self.taken = Some(entry.id);
            return Ok(operation);
        }
        if self.next_reclaim.is_none() {
            self.join().await?;
        }
        if self.next_reclaim.is_none_or(|due| due <= Instant::now()) {
            self.reclaim().await?;
            self.next_reclaim = Some(Instant::now() + RECLAIM_AFTER);
            return Ok(None);
        }
        let mut command = redis::cmd("XREADGROUP");
        command.arg(("GROUP", GROUP, &self.name, "COUNT", 1));
        command.arg(("BLOCK", BLOCK_MILLIS, "STREAMS", KEY, ">"));
        let reply: Option<StreamReadReply> = self.link.query(&command).await?;
        self.unread.extend(reply.into_iter().flat_map(|reply| reply.keys).flat_map(|key| key.ids));
        Ok(None)
    }

    async fn join(&mut self) -> Result<(), RedisError> {
        match self
            .link
            .query(redis::cmd("XGROUP").arg(("CREATE", KEY, GROUP, "0", "MKSTREAM")))
            .await
        {
            Err(error) if error.code() == Some("BUSYGROUP") => Ok(()),
            created => created,
        }
    }

    /// Takes over dead workers' entries, and forgets workers that are long gone.
    async fn reclaim(&mut self) -> Result<(), RedisError> {
        let idle = RECLAIM_AFTER.as_millis().to_string();
        let reply: StreamAutoClaimReply = self
            .link
            .query(redis::cmd("XAUTOCLAIM").arg((KEY, GROUP, &self.name, idle, "0")))
            .await?;
        self.unread.extend(reply.claimed);
        let group: StreamInfoConsumersReply =
            self.link.query(redis::cmd("XINFO").arg(("CONSUMERS", KEY, GROUP))).await?;
        for gone in group.consumers.iter().filter(|other| other.idle > FORGET_CONSUMER_MILLIS) {
            let mut forget = redis::cmd("XGROUP");
            self.link.query::<()>(forget.arg(("DELCONSUMER", KEY, GROUP, &gone.name))).await?;
        }
        Ok(())
    }
}
