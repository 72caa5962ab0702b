//! Why a call on the database failed.

use berth_model::{Error, Reason};
use sea_orm::{DbErr, RuntimeErr, sqlx};
use tokio::task::JoinError;

use crate::{KeyError, WriteRefusal};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The call failed or timed out. A commit may still have happened.
    #[error("database: {0}")]
    Database(String),
    /// Nothing was written.
    #[error(transparent)]
    Refused(WriteRefusal),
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
        matches!(self, Self::Database(_) | Self::Refused(_) | Self::Deposed)
    }
}

/// Other threads only read and write records.
impl From<JoinError> for StoreError {
    fn from(error: JoinError) -> Self {
        Self::Corrupt(error.to_string())
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        WriteRefusal::of(&error).map_or_else(|| Self::Database(error.to_string()), Self::Refused)
    }
}

impl From<DbErr> for StoreError {
    fn from(error: DbErr) -> Self {
        let refusal = match &error {
            DbErr::Exec(RuntimeErr::SqlxError(cause))
            | DbErr::Query(RuntimeErr::SqlxError(cause))
            | DbErr::Conn(RuntimeErr::SqlxError(cause)) => WriteRefusal::of(cause),
            _ => None,
        };
        refusal.map_or_else(|| Self::Database(error.to_string()), Self::Refused)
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
            StoreError::Refused(_) => Self::new(Reason::DatabaseUnavailable, error.to_string()),
            StoreError::Corrupt(_) => Self::new(Reason::Internal, error.to_string()),
            StoreError::Key(_) => Self::new(Reason::SecretUnreadable, error.to_string()),
        }
    }
}
