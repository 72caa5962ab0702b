//! Paused time for tests that also use a database.

use std::sync::mpsc;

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
}
