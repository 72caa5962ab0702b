//! A connection to Redis that is dialled again after any failure which another server might not have.
//!
//! The library's manager does so only when the connection breaks. After a failover it is more often
//! silent, or leads to a server that has become a replica.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use redis::{Client, Cmd, FromRedisValue, RedisError};

use crate::{OBSERVATIONS, PROBES};

/// Longer than a blocking read.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(4);
/// How many entries a stream keeps when Redis is full: first as many as a reader takes at a time.
const KEPT_WHEN_FULL: [usize; 2] = [256, 0];

/// Clones share the connection.
#[derive(Clone)]
pub(crate) struct Link {
    client: Arc<Client>,
    current: Arc<Mutex<Arc<ConnectionManager>>>,
}

/// It dials on first use.
fn connection(client: &Client) -> Result<Arc<ConnectionManager>, RedisError> {
    let config = ConnectionManagerConfig::new()
        .set_connection_timeout(Some(RESPONSE_TIMEOUT))
        .set_response_timeout(Some(RESPONSE_TIMEOUT))
        // Callers retry at their own pace; the manager's backoff would only delay their errors.
        .set_number_of_retries(0);
    ConnectionManager::new_lazy_with_config(client.clone(), config).map(Arc::new)
}

fn is_full(error: &RedisError) -> bool {
    error.code() == Some("OOM")
}

impl Link {
    pub(crate) fn new(client: Client) -> Result<Self, RedisError> {
        Ok(Self { current: Arc::new(Mutex::new(connection(&client)?)), client: Arc::new(client) })
    }

    /// For a reader, since a blocking read stalls everything else on its connection.
    pub(crate) fn separate(&self) -> Result<Self, RedisError> {
        Self::new(Client::clone(&self.client))
    }

    fn current(&self) -> MutexGuard<'_, Arc<ConnectionManager>> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, RedisError> {
        let used = Arc::clone(&self.current());
        let result = command.query_async(&mut ConnectionManager::clone(&used)).await;
        if let Err(error) = &result
            && !matches!(error.code(), Some("OOM" | "BUSYGROUP" | "NOPERM"))
        {
            // Of the many commands that fail together, only the first replaces the connection.
            let mut current = self.current();
            if Arc::ptr_eq(&current, &used) {
                *current = connection(&self.client)?;
            }
        }
        result
    }

    /// Runs an `XADD`. At `maxmemory` Redis refuses that before it would have trimmed the stream,
    /// so this makes room: what readers miss is asked for again.
    pub(crate) async fn add(&self, command: &Cmd) -> Result<String, RedisError> {
        for kept in KEPT_WHEN_FULL {
            let refusal = match self.query(command).await {
                Err(error) if is_full(&error) => error,
                added => return added,
            };
            for key in [OBSERVATIONS, PROBES] {
                let trimmed =
                    self.query::<()>(redis::cmd("XTRIM").arg((key, "MAXLEN", kept))).await;
                trimmed.map_err(|_| refusal.clone())?;
            }
        }
        self.query(command).await
    }
}
