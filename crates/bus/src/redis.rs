//! One Redis stream, as bytes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use redis::streams::{StreamRangeReply, StreamReadReply};
use redis::{Client, RedisError};
use secrecy::SecretString;

use crate::BusError;
use crate::lag::{Lag, millis_of};
pub(crate) use crate::url::client;

/// An entry's one field, which holds a protocol buffer.
const FIELD: &str = "m";
/// Entries are trimmed by age, since one observation can be megabytes.
const KEPT_MILLIS: u64 = 30_000;
pub(crate) const BLOCK_MILLIS: u64 = 2_000;
const BATCH: usize = 256;
/// Longer than a blocking read.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const RETRY_AFTER: Duration = Duration::from_millis(500);

impl From<RedisError> for BusError {
    fn from(error: RedisError) -> Self {
        Self::Redis(error.to_string())
    }
}

pub(crate) fn connection(client: &Client) -> Result<ConnectionManager, RedisError> {
    let config = ConnectionManagerConfig::new()
        .set_connection_timeout(Some(RESPONSE_TIMEOUT))
        .set_response_timeout(Some(RESPONSE_TIMEOUT))
        // Callers retry at their own pace; the manager's backoff would only delay their errors.
        .set_number_of_retries(0);
    ConnectionManager::new_lazy_with_config(client.clone(), config)
}

#[derive(Clone)]
pub(crate) struct RedisStream {
    key: &'static str,
    client: Client,
    writer: ConnectionManager,
    /// Redis's clock when it last took an entry from this process.
    clock: Arc<AtomicU64>,
}

impl RedisStream {
    pub(crate) fn new(url: &SecretString, key: &'static str) -> Result<Self, BusError> {
        let client = client(url)?;
        Ok(Self { key, writer: connection(&client)?, client, clock: Arc::default() })
    }

    pub(crate) async fn publish(&self, entry: &[u8]) -> Result<(), BusError> {
        let oldest = self.clock.load(Ordering::Relaxed).saturating_sub(KEPT_MILLIS);
        let id: String = redis::cmd("XADD")
            .arg((self.key, "MINID", oldest, "*", FIELD))
            .arg(entry)
            .query_async(&mut self.writer.clone())
            .await?;
        self.clock.store(millis_of(&id).unwrap_or(0), Ordering::Relaxed);
        Ok(())
    }

    pub(crate) async fn subscribe(&self) -> RedisReader {
        let (key, client) = (self.key, self.client.clone());
        let mut reader = RedisReader {
            key,
            client,
            lag: Lag::of(key),
            cursor: None,
            unread: VecDeque::new(),
            is_failing: false,
        };
        // If Redis is away, the first read tries again, and reports it.
        reader.cursor = reader.find_end().await.ok();
        reader
    }
}

/// A blocking read stalls everything else on its connection, so each reader has its own.
struct Cursor {
    connection: ConnectionManager,
    last_id: String,
}

pub(crate) struct RedisReader {
    key: &'static str,
    client: Client,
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
        let mut connection = connection(&self.client)?;
        let mut command = redis::cmd("XREVRANGE");
        let mut last: StreamRangeReply =
            command.arg((self.key, "+", "-", "COUNT", 1)).query_async(&mut connection).await?;
        Ok(Cursor {
            connection,
            last_id: last.ids.pop().map_or_else(|| "0".into(), |entry| entry.id),
        })
    }

    async fn read(&mut self) -> Result<(), RedisError> {
        let Some(cursor) = &mut self.cursor else {
            self.cursor = Some(self.find_end().await?);
            return Ok(());
        };
        let reply: Option<StreamReadReply> = redis::cmd("XREAD")
            .arg(("COUNT", BATCH, "BLOCK", BLOCK_MILLIS, "STREAMS", self.key, &cursor.last_id))
            .query_async(&mut cursor.connection)
            .await?;
        for entry in reply.into_iter().flat_map(|reply| reply.keys).flat_map(|stream| stream.ids) {
            self.unread.extend(entry.get::<Vec<u8>>(FIELD));
            self.lag.record_entry(&entry.id);
            cursor.last_id = entry.id;
        }
        Ok(())
    }
}
