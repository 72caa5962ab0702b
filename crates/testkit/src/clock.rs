//! Paused time for tests that also use a database.

use std::sync::mpsc;

use crate::wait::DEADLINE;

/// Keeps tokio's clock still, so that only `tokio::time::advance` moves it.
///
/// A paused runtime that is idle jumps to its next timer. While it waits for the database's thread,
/// that timer is the query's own deadline. It does not jump while a blocking task runs, so this
/// keeps one running.
pub struct ManualClock {
    _blocker: mpsc::Sender<()>,
}

impl ManualClock {
    /// For a test with `start_paused = true`.
    pub fn start() -> Self {
        let (sender, receiver) = mpsc::channel();
        tokio::task::spawn_blocking(move || receiver.recv());
        Self { _blocker: sender }
    }

    /// Waits for `work`, with a deadline in real time, since tokio's timers do not run.
    #[expect(clippy::panic, reason = "it fails the test")]
    pub async fn without_time_passing<T>(&self, work: impl Future<Output = T>) -> T {
        let (_waiting, receiver) = mpsc::channel::<()>();
        tokio::select! {
            output = work => output,
            _ = tokio::task::spawn_blocking(move || receiver.recv_timeout(DEADLINE)) => {
                panic!("still waiting after {DEADLINE:?} with the clock stopped")
            }
        }
    }
}
