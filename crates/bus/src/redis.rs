//! One Redis stream, as bytes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use redis::RedisError;
use redis::streams::{StreamRangeReply, StreamReadReply};

use crate::BusError;
use crate::lag::{Lag, millis_of};
use crate::link::Link;

/// An entry's one field, which holds a protocol buffer.
const FIELD: &str = "m";
/// Entries are trimmed by age, since one observation can be megabytes.
const KEPT_MILLIS: u64 = 30_000;
pub(crate) const BLOCK_MILLIS: u64 = 2_000;
const BATCH: usize = 256;
pub(crate) const RETRY_AFTER: Duration = Duration::from_millis(500);

impl From<RedisError> for BusError {
    fn from(error: RedisError) -> Self {
        Self::Redis(error.to_string())
    }
}

#[derive(Clone)]
pub(crate) struct RedisStream {
    key: &'static str,
    writer: Link,
    /// Redis's clock when it last took an entry from this process.
    clock: Arc<AtomicU64>,
}

impl RedisStream {
    pub(crate) fn new(writer: Link, key: &'static str) -> Self {
        Self { key, writer, clock: Arc::default() }
    }

    pub(crate) async fn publish(&self, entry: &[u8]) -> Result<(), BusError> {
        self.add(FIELD, entry).await
    }

    /// Writes an entry that readers pass over, those of 0.1.0 too.
    pub(crate) async fn check(&self) -> Result<(), BusError> {
        self.add("check", &[]).await
    }

    async fn add(&self, field: &str, value: &[u8]) -> Result<(), BusError> {
        let oldest = self.clock.load(Ordering::Relaxed).saturating_sub(KEPT_MILLIS);
        let mut command = redis::cmd("XADD");
        let id =
            self.writer.add(command.arg((self.key, "MINID", oldest, "*", field, value))).await?;
        self.clock.store(millis_of(&id).unwrap_or(0), Ordering::Relaxed);
        Ok(())
    }

    pub(crate) async fn subscribe(&self) -> RedisReader {
        let mut reader = RedisReader {
            key: self.key,
            writer: self.writer.clone(),
            lag: Lag::of(self.key),
            cursor: None,
            unread: VecDeque::new(),
            is_failing: false,
        };
        // If Redis is away, the first read tries again, and reports it.
        reader.cursor = reader.find_end().await.ok();
        reader
    }
}

struct Cursor {
    link: Link,
    last_id: String,
}

pub(crate) struct RedisReader {
    key: &'static str,
    writer: Link,
    lag: Lag,
    cursor: Option<Cursor>,
    unread: VecDeque<Vec<u8>>,
    is_failing: bool,
}

impl RedisReader {
    pub(crate) async fn next(&mut self) -> Vec<u8> {
        loop {
            if let Some(entry) = self.unread.pop_front() {
                return entry;
            }
            let result = self.read().await;
            match (&result, self.is_failing) {
                (Err(error), false) => {
                    tracing::warn!(stream = self.key, %error, "cannot read from Redis")
                }
                (Ok(()), true) => tracing::info!(stream = self.key, "reading from Redis again"),
                _ => {}
            }
            self.is_failing = result.is_err();
            if self.is_failing {
                // The next server may be another one, whose ids start lower.
                self.cursor = None;
                tokio::time::sleep(RETRY_AFTER).await;
            }
        }
    }

    async fn find_end(&self) -> Result<Cursor, RedisError> {
        let (link, mut command) = (self.writer.separate()?, redis::cmd("XREVRANGE"));
        let mut last: StreamRangeReply =
            link.query(command.arg((self.key, "+", "-", "COUNT", 1))).await?;
        Ok(Cursor { link, last_id: last.ids.pop().map_or_else(|| "0".into(), |entry| entry.id) })
    }

    async fn read(&mut self) -> Result<(), RedisError> {
        let Some(Cursor { link, last_id }) = &mut self.cursor else {
            self.cursor = Some(self.find_end().await?);
            return Ok(());
        };
        let mut command = redis::cmd("XREAD");
        command.arg(("COUNT", BATCH, "BLOCK", BLOCK_MILLIS, "STREAMS", self.key, &*last_id));
        let Some(reply): Option<StreamReadReply> = link.query(&command).await? else {
            // A server that was demoted may hear of no more entries. Only a write shows that.
            return match link.query(redis::cmd("XTRIM").arg((self.key, "MINID", 0))).await {
                Err(error) if error.code() == Some("NOPERM") => Ok(()),
                written => written,
            };
        };
        for entry in reply.keys.into_iter().flat_map(|stream| stream.ids) {
            if let Some(bytes) = entry.get::<Vec<u8>>(FIELD) {
                self.unread.push_back(bytes);
                self.lag.record_entry(&entry.id);
            }
            *last_id = entry.id;
        }
        Ok(())
    }
}
