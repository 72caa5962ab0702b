//! Keeps the lease for as long as the decision loop runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use berth_store::{Holder, LEASE_DURATION, Lease, Store, StoreError};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::Leadership;

const RENEW_EVERY: Duration = Duration::from_secs(1);
/// A loop that has not come round in this many renewals is stuck. It does so every second at least.
const STUCK_AFTER: u32 = 10;

/// Shows the task that renews the lease that the decision loop still runs.
#[derive(Default)]
pub(super) struct Pulse {
    /// Zero until the loop has started, and then one more than the renewals since it last came round.
    missed: AtomicU32,
}

impl Pulse {
    pub(super) fn beat(&self) {
        self.missed.store(1, Relaxed);
    }

    /// To be asked once for each renewal.
    fn has_stopped(&self) -> bool {
        let count = |missed| (missed > 0).then_some(missed + 1);
        self.missed.fetch_update(Relaxed, Relaxed, count).is_ok_and(|missed| missed > STUCK_AFTER)
    }
}

pub(super) struct Renewal {
    pub(super) store: Store,
    pub(super) lease: Lease,
    /// The earliest that the lease can run out.
    pub(super) end: watch::Sender<Instant>,
    pub(super) pulse: Arc<Pulse>,
    pub(super) holder: Holder,
    pub(super) is_ready: watch::Sender<bool>,
    pub(super) leadership: watch::Sender<Leadership>,
}

impl Renewal {
    /// Renews the lease until that fails for as long as it had to run, or the loop is stuck.
    pub(super) async fn run(self) -> StoreError {
        loop {
            sleep(RENEW_EVERY).await;
            if self.pulse.has_stopped() {
                return self.give_up().await;
            }
            let (asked_at, deadline) = (Instant::now(), *self.end.borrow());
            match timeout_at(deadline, self.store.renew_lease(self.lease)).await {
                Ok(Ok(())) => _ = self.end.send_replace(asked_at + LEASE_DURATION),
                Ok(Err(StoreError::Database(_) | StoreError::Refused(_)))
                    if Instant::now() < deadline => {}
                Ok(Err(error)) => return error,
                Err(_) => return StoreError::Database("no answer before the lease ran out".into()),
            }
        }
    }

    /// The term's own task cannot end it, being the one that is stuck.
    async fn give_up(&self) -> StoreError {
        tracing::error!(
            "the decision loop has been stuck for {STUCK_AFTER} s: giving up the lease"
        );
        self.end.send_replace(Instant::now());
        self.is_ready.send_replace(false);
        self.leadership.send_replace(Leadership::Vacant);
        // Failing that, it runs out.
        self.store.release_leases(&self.holder).await.ok();
        StoreError::Deposed
    }
}
