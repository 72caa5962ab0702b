//! When a check is due.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

/// Probe intervals to wait where trying sooner would most likely fail again.
const RETRY_INTERVALS: u32 = 6;

/// One check's clock. Each check has a clone of its own.
#[derive(Clone)]
pub(super) struct Pace {
    pub(super) interval: Duration,
    /// From 0.9 to 1, by cluster, so that a fleet that started together drifts apart.
    spread: f64,
    asks: watch::Receiver<()>,
    start: Instant,
}

impl Pace {
    pub(super) fn new(interval: Duration, server: &str, asks: watch::Receiver<()>) -> Self {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(server);
        let spread = 1.0 - f64::from(hash as u16) / f64::from(u16::MAX) / 10.0;
        Self { interval, spread, asks, start: Instant::now() }
    }

    /// About `period`, for a check of something that seldom changes.
    pub(super) fn slow(&self, period: Duration) -> Duration {
        period.mul_f64(self.spread).max(self.interval)
    }

    /// For a check that got no answer, and is not urgent.
    pub(super) fn retry(&self) -> Duration {
        self.interval.saturating_mul(RETRY_INTERVALS)
    }

    /// Starts a round, which answers every request so far.
    pub(super) fn begin(&mut self) {
        self.asks.mark_unchanged();
        self.start = Instant::now();
    }

    /// Waits until `period` after the round's start. Returns whether a request cut that short.
    pub(super) async fn due(&mut self, period: Duration) -> bool {
        tokio::select! {
            biased;
            Ok(()) = self.asks.changed() => true,
            () = sleep_until(self.start + period) => false,
        }
    }
}
