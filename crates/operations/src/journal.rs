//! A running operation's record, and the lease that lets this worker write it.

use std::convert::Infallible;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use berth_model::operation::{OperationState, Progress};
use berth_store::{Claim, LEASE_DURATION, Store, StoreError};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

const RENEW_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_millis(250);

pub(crate) struct Journal {
    store: Store,
    pub(crate) claim: Claim,
    progress: Mutex<Progress>,
    /// What the database has. Its lock keeps the writes in order.
    saved: tokio::sync::Mutex<Progress>,
    /// The earliest that another worker can take the operation.
    lease_end: watch::Sender<Instant>,
    pub(crate) cancelled: CancellationToken,
    /// The operation is in another lane, where it must wait for its turn.
    pub(crate) moved: CancellationToken,
}

impl Journal {
    pub(crate) fn new(store: Store, claim: Claim, claimed_at: Instant, progress: Progress) -> Self {
        Self {
            store,
            claim,
            saved: progress.clone().into(),
            progress: progress.into(),
            lease_end: watch::Sender::new(claimed_at + LEASE_DURATION),
            cancelled: CancellationToken::new(),
            moved: CancellationToken::new(),
        }
    }

    /// Changes the record, which is stored with the next renewal at the latest.
    pub(crate) fn edit<T>(&self, change: impl FnOnce(&mut Progress) -> T) -> T {
        change(&mut self.progress.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Returns once the record is durable. If it cannot be written, [`Self::expiry`] ends the job.
    pub(crate) async fn save(&self) {
        let mut saved = self.saved.lock().await;
        loop {
            let (sent_at, progress) = (Instant::now(), self.edit(|progress| progress.clone()));
            match self
                .store
                .renew_claim(self.claim, (progress != *saved).then_some(&progress))
                .await
            {
                Ok(is_cancelled) => {
                    *saved = progress;
                    self.lease_end.send_replace(sent_at + LEASE_DURATION);
                    if is_cancelled {
                        self.cancelled.cancel();
                    }
                    return;
                }
                Err(StoreError::Deposed) => _ = self.lease_end.send_replace(sent_at),
                Err(error) => tracing::debug!(%error, "cannot record the operation"),
            }
            sleep(RETRY_AFTER).await;
        }
    }

    pub(crate) async fn keep_renewing(&self) -> Infallible {
        loop {
            sleep(RENEW_EVERY).await;
            self.save().await;
        }
    }

    /// Returns when the operation may be another worker's.
    pub(crate) async fn expiry(&self) {
        let mut end = self.lease_end.subscribe();
        loop {
            let deadline = *end.borrow_and_update();
            if Instant::now() >= deadline || timeout_at(deadline, end.changed()).await.is_err() {
                return;
            }
        }
    }

    /// Whether the end was recorded. If not, another worker replays the steps and records it.
    pub(crate) async fn finish(&self, state: OperationState) -> bool {
        let progress = self.edit(|progress| progress.clone());
        self.store.finish_operation(self.claim, state, &progress).await.is_ok()
    }
}
