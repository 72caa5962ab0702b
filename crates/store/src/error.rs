//! Why a call on the database failed.

use berth_model::{Error, Reason};
use sea_orm::{DbErr, RuntimeErr, sqlx};

use crate::KeyError;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The call failed or timed out. A commit may still have happened.
    #[error("database: {0}")]
    Database(String),
    /// A write was refused for lack of space.
    #[error("the database's disk is full")]
    DiskFull,
    /// The lease has passed to a later epoch, and nothing was written.
    #[error("the lease has passed to another holder")]
    Deposed,
    /// A row does not hold what Berth wrote.
    #[error("a stored record cannot be read: {0}")]
    Corrupt(String),
    /// A secret cannot be sealed or opened.
    #[error(transparent)]
    Key(#[from] KeyError),
}

impl StoreError {
    /// Whether the same call may succeed later, with nobody having mended a record or a key.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Database(_) | Self::DiskFull | Self::Deposed)
    }
}

/// PostgreSQL's `disk_full`, and `SQLITE_FULL`.
fn is_disk_full(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|error| error.code());
    matches!(code.as_deref(), Some("53100" | "13"))
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        if is_disk_full(&error) { Self::DiskFull } else { Self::Database(error.to_string()) }
    }
}

impl From<DbErr> for StoreError {
    fn from(error: DbErr) -> Self {
        use RuntimeErr::SqlxError;
        match &error {
            DbErr::Exec(SqlxError(cause))
            | DbErr::Query(SqlxError(cause))
            | DbErr::Conn(SqlxError(cause))
                if is_disk_full(cause) =>
            {
                Self::DiskFull
            }
            _ => Self::Database(error.to_string()),
        }
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Corrupt(error.to_string())
    }
}

/// The database's own words go to the log, and not to a caller.
impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        tracing::warn!(%error, "a call on the database failed");
        match error {
            StoreError::Database(_) | StoreError::Deposed => {
                Self::new(Reason::DatabaseUnavailable, "the database is unavailable")
            }
            StoreError::DiskFull => Self::new(Reason::DatabaseUnavailable, error.to_string()),
            StoreError::Corrupt(_) => Self::new(Reason::Internal, error.to_string()),
            StoreError::Key(_) => Self::new(Reason::SecretUnreadable, error.to_string()),
        }
    }
}
