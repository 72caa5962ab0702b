//! Remembers why the database refuses writes. That ends the leader's term, and callers who then
//! find no leader are to be told the cause.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use sea_orm::{EntityTrait, IntoActiveModel, sqlx};
use tokio::time::Instant;

use crate::entity::{or_replace, receipt};
use crate::{Store, StoreError, in_time};

/// A replica that cannot write tries several times in this.
const REMEMBERED_FOR: Duration = Duration::from_secs(3);

/// Why a database that answers takes no write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteRefusal {
    #[error("the database's disk is full")]
    DiskFull,
    #[error("the database is read-only: its address must lead to the primary")]
    ReadOnly,
}

impl WriteRefusal {
    pub(crate) fn of(error: &sqlx::Error) -> Option<Self> {
        match &*error.as_database_error()?.code()? {
            // PostgreSQL's `disk_full`, and `SQLITE_FULL`.
            "53100" | "13" => Some(Self::DiskFull),
            "25006" => Some(Self::ReadOnly),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct LastRefusal(Mutex<Option<(WriteRefusal, Instant)>>);

impl LastRefusal {
    pub(crate) fn note<T>(&self, written: Result<T, StoreError>) -> Result<T, StoreError> {
        if let Err(StoreError::Refused(refusal)) = written {
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) =
                Some((refusal, Instant::now()));
        }
        written
    }
}

impl Store {
    /// Why a commit, or a write of the ledger's lease, has just been refused.
    pub fn refuses_writes(&self) -> Option<WriteRefusal> {
        let last = *self.refusal.0.lock().unwrap_or_else(PoisonError::into_inner);
        last.filter(|(_, time)| time.elapsed() < REMEMBERED_FOR).map(|(refusal, _)| refusal)
    }

    /// Makes a real write: a receipt that is too old to be replayed, and goes with the next sweep.
    pub async fn check_write(&self, now: berth_model::Timestamp) -> Result<(), StoreError> {
        let (method, request_id) = ("Write check".into(), String::new());
        // SQLite skips a write that would change nothing.
        let row = receipt::Model {
            method,
            request_id,
            digest: now.0,
            reply: Vec::new(),
            create_time: 0,
            owner: None,
        };
        let insert = receipt::Entity::insert(row.into_active_model())
            .on_conflict(or_replace::<receipt::Entity>());
        in_time(insert.exec_without_returning(&self.writer)).await.map(drop)
    }
}
