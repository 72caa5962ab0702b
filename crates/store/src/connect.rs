//! Opening a database: connecting, migrating, and checking that the keys fit it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sea_orm::sqlx::postgres::{PgConnectOptions, PgConnection, PgPoolOptions};
use sea_orm::sqlx::sqlite::{SqliteJournalMode, SqliteSynchronous};
use sea_orm::sqlx::{self, Connection};
use sea_orm::{ConnectOptions, Database, DatabaseConnection, DbErr};
use secrecy::{ExposeSecret, SecretString};
use tokio::time::timeout;

use crate::{Keyring, LEASE_DURATION, Store, StoreError, migration};

const READERS: u32 = 4;
const WRITERS: u32 = 4;
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);
/// A busy connection is known to work, and a ping would add a round trip to every commit.
pub(crate) const PING_AFTER: Duration = Duration::from_millis(500);
const SILENCE: Duration = Duration::from_secs(1);

async fn pool(mut options: ConnectOptions, size: u32) -> Result<DatabaseConnection, DbErr> {
    options.max_connections(size).acquire_timeout(ACQUIRE_TIMEOUT).sqlx_logging(false);
    options.test_before_acquire(false).map_sqlx_postgres_pool_opts(drop_silent_connections);
    Database::connect(options).await
}

pub(crate) async fn answers(call: impl Future<Output = sqlx::Result<()>>) -> sqlx::Result<bool> {
    timeout(SILENCE, call).await.map_err(std::io::Error::from)?.map(|()| true)
}

/// After a failover the old connections may never answer again. sqlx would wait on them without
/// limit, and each would keep its place in the pool.
fn drop_silent_connections(pool: PgPoolOptions) -> PgPoolOptions {
    pool.before_acquire(|connection, history| {
        let is_busy = history.idle_for < PING_AFTER;
        Box::pin(async move { if is_busy { Ok(true) } else { answers(connection.ping()).await } })
    })
    // This waits only for a query that was given up on.
    .after_release(|connection, _| Box::pin(answers(connection.flush())))
}

impl Store {
    /// Opens or creates a SQLite file.
    pub async fn open_sqlite(file: &Path, keys: Keyring) -> Result<Self, StoreError> {
        let file = file.to_owned();
        // The file is named outside the URL, where `?` and `%` in a path mean nothing.
        let mut options = ConnectOptions::new("sqlite://berth.db");
        options.map_sqlx_sqlite_opts(move |options| {
            options
                .filename(&file)
                .create_if_missing(true)
                .journal_mode(SqliteJournalMode::Wal)
                .synchronous(SqliteSynchronous::Full)
        });
        // SQLite has one writer at a time; queueing for it here is fairer than its busy timeout.
        Self::open(options, 1, keys).await
    }

    pub async fn connect_postgres(url: &SecretString, keys: Keyring) -> Result<Self, StoreError> {
        // sea-orm's own errors for a bad URL quote it, password and all.
        let url = url.expose_secret();
        let is_postgres = url.starts_with("postgres://") || url.starts_with("postgresql://");
        let Some(parsed) = url.parse::<PgConnectOptions>().ok().filter(|_| is_postgres) else {
            let form = "postgres://[user[:password]@]host[:port]/database";
            return Err(StoreError::Database(format!("not a PostgreSQL URL: write {form}")));
        };
        // A pool waits for a server that is starting, but then reports only that it timed out.
        let cause =
            async |pool_error| match timeout(ACQUIRE_TIMEOUT, PgConnection::connect_with(&parsed))
                .await
            {
                Ok(Err(error)) => StoreError::Database(error.to_string()),
                Ok(Ok(_)) | Err(_) => pool_error,
            };

        let mut options = ConnectOptions::new(url);
        options.map_sqlx_postgres_opts(|options| {
            // Below the lease, so that a leader frozen in a commit cannot block a takeover.
            let idle_limit = (LEASE_DURATION * 3 / 5).as_millis().to_string();
            options.application_name("berth").options([
                ("idle_in_transaction_session_timeout", idle_limit.as_str()),
                ("synchronous_commit", "on"),
            ])
        });
        match Self::open(options, WRITERS, keys).await {
            Err(error @ StoreError::Database(_)) => Err(cause(error).await),
            opened => opened,
        }
    }

    async fn open(
        options: ConnectOptions,
        writers: u32,
        keys: Keyring,
    ) -> Result<Self, StoreError> {
        let writer = pool(options.clone(), writers).await?;
        migration::migrate(&writer).await?;
        let reader = pool(options, READERS).await?;
        let store = Self { writer, reader, pinned: Arc::default(), keys: Arc::new(keys) };
        store.check_keys().await?;
        Ok(store)
    }

    /// Closes the connections, which lets SQLite fold its log into the file.
    pub async fn close(self) -> Result<(), StoreError> {
        crate::in_time(async {
            self.pinned.close().await;
            self.reader.close().await?;
            self.writer.close().await
        })
        .await
    }
}
