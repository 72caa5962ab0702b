//! Why a call on the database failed.

use berth_model::{Error, Reason};

use crate::KeyError;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The call failed or timed out. A commit may still have happened.
    #[error("database: {0}")]
    Database(String),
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

impl From<sea_orm::DbErr> for StoreError {
    fn from(error: sea_orm::DbErr) -> Self {
        Self::Database(error.to_string())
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
            StoreError::Corrupt(_) => Self::new(Reason::Internal, error.to_string()),
            StoreError::Key(_) => Self::new(Reason::SecretUnreadable, error.to_string()),
        }
    }
}
