//! A PostgreSQL connection that is kept from one single-statement commit to the next.
//!
//! A pool pings each connection that comes back to it and meanwhile lends another, so each commit
//! would cost a second round trip and find a server process with cold caches.

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use sea_orm::sqlx::{self, Connection, PgConnection, PgPool};

use crate::postgres::{PING_AFTER, answers};

/// The connection, with when it was last known to work.
#[derive(Default)]
pub(crate) struct PinnedConnection(Mutex<Option<(PgConnection, Instant)>>);

impl PinnedConnection {
    /// The kept connection if it still answers, or else one that leaves `pool` for good.
    pub(crate) async fn take(&self, pool: &PgPool) -> sqlx::Result<PgConnection> {
        if let Some((mut connection, used)) = self.replace(None)
            && (used.elapsed() < PING_AFTER || answers(connection.ping()).await.is_ok())
        {
            return Ok(connection);
        }
        Ok(pool.acquire().await?.detach())
    }

    /// Only for a connection whose statement has been answered.
    pub(crate) fn keep(&self, connection: PgConnection) {
        self.replace(Some((connection, Instant::now())));
    }

    pub(crate) async fn close(&self) {
        if let Some((connection, _)) = self.replace(None) {
            answers(connection.close()).await.ok();
        }
    }

    fn replace(&self, new: Option<(PgConnection, Instant)>) -> Option<(PgConnection, Instant)> {
        std::mem::replace(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), new)
    }
}
