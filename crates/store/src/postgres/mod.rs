//! Connections to PostgreSQL: their settings, and when a pool must give one up.

mod pooler;
mod trust;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use sea_orm::sqlx::pool::PoolConnectionMetadata;
use sea_orm::sqlx::postgres::{PgConnectOptions, PgConnection, PgPoolOptions};
use sea_orm::sqlx::{self, AssertSqlSafe, ConnectOptions, Connection, Row};
use tokio::time::timeout;
use url::Url;

pub(crate) use self::pooler::{SHARED_SESSIONS, has_own_sessions};
use crate::{LEASE_DURATION, StoreError};

/// A busy connection is known to work, and a ping would add a round trip to every commit.
pub(crate) const PING_AFTER: Duration = Duration::from_millis(500);
const SILENCE: Duration = Duration::from_secs(1);

/// The libraries' own errors for a bad URL quote it, password and all.
pub(crate) fn options(url: &str) -> Result<PgConnectOptions, StoreError> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "postgres" | "postgresql"));
    let Some((Ok(options), url)) = url.map(|url| (PgConnectOptions::from_url(&url), url)) else {
        let form = "postgres://[user[:password]@]host[:port]/database";
        return Err(StoreError::Database(format!("not a PostgreSQL URL: write {form}")));
    };
    // PgBouncer refuses a connection that starts with any other setting than the name.
    let options = options.application_name("berth").extra_float_digits(None);
    trust::as_libpq(options.disable_statement_logging(), &url)
}

pub(crate) async fn answers<T>(call: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    timeout(SILENCE, call).await.map_err(std::io::Error::from)?
}

/// Has a store's pools give up the connections that a failover has left behind. Those may never
/// answer again, and sqlx would wait on them without limit. Or they lead to a server that has been
/// demoted, and sqlx would keep them for half an hour.
#[derive(Default)]
pub(crate) struct Failovers(Mutex<Sightings>);

#[derive(Default)]
struct Sightings {
    last_look: Option<Instant>,
    read_only: Option<Instant>,
}

impl Failovers {
    pub(crate) fn watch(self: &Arc<Self>, pool: PgPoolOptions) -> PgPoolOptions {
        let failovers = Arc::clone(self);
        pool.after_connect(|connection, _| Box::pin(begin_session(connection)))
            .before_acquire(move |connection, history| {
                Box::pin(Arc::clone(&failovers).is_usable(connection, history))
            })
            // This waits only for a query that was given up on.
            .after_release(|connection, _| {
                Box::pin(async { answers(connection.flush()).await.map(|()| true) })
            })
    }

    fn sightings(&self) -> MutexGuard<'_, Sightings> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A new connection is not asked, so that a server which stays read-only says so itself.
    async fn is_usable(
        self: Arc<Self>,
        connection: &mut PgConnection,
        history: PoolConnectionMetadata,
    ) -> sqlx::Result<bool> {
        {
            let mut seen = self.sightings();
            if seen.read_only.is_some_and(|time| time.elapsed() < history.age) {
                return Ok(false);
            }
            let is_due = seen.last_look.is_none_or(|time| time.elapsed() >= PING_AFTER);
            if history.idle_for < PING_AFTER && !is_due {
                return Ok(true);
            }
            seen.last_look = Some(Instant::now());
        }
        let row =
            answers(sqlx::raw_sql("SHOW transaction_read_only").fetch_one(connection)).await?;
        let is_writable = row.try_get::<&str, _>(0)? == "off";
        if !is_writable {
            self.sightings().read_only = Some(Instant::now());
        }
        Ok(is_writable)
    }
}

async fn begin_session(connection: &mut PgConnection) -> sqlx::Result<()> {
    // Below the lease, so that a leader frozen in a commit cannot block a takeover.
    let idle_limit = (LEASE_DURATION * 3 / 5).as_millis();
    let settings = format!(
        "SET idle_in_transaction_session_timeout = {idle_limit}; SET synchronous_commit = on"
    );
    sqlx::raw_sql(AssertSqlSafe(settings)).execute(connection).await.map(drop)
}
