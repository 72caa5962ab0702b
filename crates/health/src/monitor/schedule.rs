//! When a check is due.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

/// Probe intervals to wait where trying sooner would most likely fail again.
const RETRY_INTERVALS: u32 = 6;

/// Starts every check's round early, and knows when they have all ended.
pub(super) struct RoundTrigger {
    asks: watch::Sender<()>,
    /// It has a receiver for each round that is under way.
    rounds: watch::Sender<()>,
}

impl RoundTrigger {
    pub(super) fn new(interval: Duration, server: &str) -> (Self, Schedule) {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(server);
        let trigger = Self { asks: watch::Sender::new(()), rounds: watch::Sender::new(()) };
        let schedule = Schedule {
            interval,
            spread: 1.0 - f64::from(hash as u16) / f64::from(u16::MAX) / 10.0,
            asks: trigger.asks.subscribe(),
            rounds: trigger.rounds.clone(),
            round: None,
            start: Instant::now(),
        };
        (trigger, schedule)
    }

    pub(super) fn start_rounds(&self) {
        self.asks.send_replace(());
    }

    /// It must be polled in the checks' own task, after them.
    pub(super) async fn rounds_have_ended(&self) {
        tokio::task::yield_now().await;
        self.rounds.closed().await;
    }
}

/// One check's clock. Each check has a clone of its own.
#[derive(Clone)]
pub(super) struct Schedule {
    pub(super) interval: Duration,
    /// From 0.9 to 1, by cluster, so that a fleet that started together drifts apart.
    spread: f64,
    asks: watch::Receiver<()>,
    rounds: watch::Sender<()>,
    round: Option<watch::Receiver<()>>,
    start: Instant,
}

impl Schedule {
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
        (self.round, self.start) = (Some(self.rounds.subscribe()), Instant::now());
    }

    /// Ends the round, and waits until `period` after its start. Returns whether a request cut that
    /// short.
    pub(super) async fn due(&mut self, period: Duration) -> bool {
        self.round = None;
        tokio::select! {
            biased;
            Ok(()) = self.asks.changed() => true,
            () = sleep_until(self.start + period) => false,
        }
    }
}
