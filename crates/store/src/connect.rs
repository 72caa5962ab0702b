//! Opening a database: connecting, migrating, and checking that the keys fit it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sea_orm::sqlx::sqlite::{SqliteJournalMode, SqliteSynchronous};
use sea_orm::{ConnectOptions, Database, DatabaseConnection, DbErr};
use secrecy::{ExposeSecret, SecretString};
use tokio::time::{Instant, sleep};

use crate::postgres::{self, Failovers};
use crate::{Keyring, Store, StoreError, in_time, migration};

const READERS: u32 = 4;
const WRITERS: u32 = 4;
const LOOKUPS: u32 = 4;
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_millis(100);

async fn pool(mut options: ConnectOptions, size: u32) -> Result<DatabaseConnection, DbErr> {
    options.max_connections(size).acquire_timeout(ACQUIRE_TIMEOUT).sqlx_logging(false);
    options.test_before_acquire(false);
    Database::connect(options).await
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
        let parsed = postgres::options(url.expose_secret())?;
        // The server may be starting too.
        let deadline = Instant::now() + ACQUIRE_TIMEOUT;
        loop {
            match in_time(postgres::has_own_sessions(&parsed)).await {
                Ok(true) => break,
                Ok(false) => return Err(StoreError::Database(postgres::SHARED_SESSIONS.into())),
                Err(error) if Instant::now() >= deadline => return Err(error),
                Err(_) => sleep(RETRY_AFTER).await,
            }
        }
        let (mut options, failovers) =
            (ConnectOptions::new("postgres://"), Arc::<Failovers>::default());
        options.map_sqlx_postgres_opts(move |_| parsed.clone());
        options.map_sqlx_postgres_pool_opts(move |pool| failovers.watch(pool));
        Self::open(options, WRITERS, keys).await
    }

    async fn open(
        mut options: ConnectOptions,
        writers: u32,
        keys: Keyring,
    ) -> Result<Self, StoreError> {
        let writer = pool(options.clone(), writers).await?;
        migration::migrate(&writer).await?;
        let reader = pool(options.clone(), READERS).await?;
        // Only a leader uses it.
        options.connect_lazy(true);
        let (lookups, (pinned, refusal)) = (pool(options, LOOKUPS).await?, Default::default());
        let store = Self { writer, reader, lookups, pinned, refusal, keys: Arc::new(keys) };
        store.check_keys().await?;
        Ok(store)
    }

    /// Closes the connections, which lets SQLite fold its log into the file.
    pub async fn close(self) -> Result<(), StoreError> {
        in_time(async {
            self.pinned.close().await;
            self.lookups.close().await?;
            self.reader.close().await?;
            self.writer.close().await
        })
        .await
    }
}
