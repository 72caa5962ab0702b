//! Remembers that the disk is full. That ends the leader's term, and callers who then find no
//! leader are to be told why.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use crate::{Store, StoreError};

/// While the disk is full, a replica tries a write several times in this.
const REMEMBERED_FOR: Duration = Duration::from_secs(3);

/// When a write last found no space.
#[derive(Default)]
pub(crate) struct Disk(Mutex<Option<Instant>>);

impl Disk {
    pub(crate) fn note<T>(&self, written: Result<T, StoreError>) -> Result<T, StoreError> {
        if matches!(written, Err(StoreError::DiskFull)) {
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
        }
        written
    }
}

impl Store {
    /// Whether a commit, or a write of the ledger's lease, has just been refused for lack of space.
    pub fn is_disk_full(&self) -> bool {
        let last = *self.disk.0.lock().unwrap_or_else(PoisonError::into_inner);
        last.is_some_and(|last| last.elapsed() < REMEMBERED_FOR)
    }
}
