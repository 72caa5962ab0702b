//! Waiting on a condition, with a deadline.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep};

/// Generous, because a busy machine must not fail a test.
pub(crate) const DEADLINE: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(50);

/// Tries `check` until it succeeds. At the deadline, it fails with the last error.
pub async fn eventually<T>(mut check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + DEADLINE;
    loop {
        match check().await {
            Err(_) if Instant::now() < deadline => sleep(POLL).await,
            result => return result.with_context(|| format!("still so after {DEADLINE:?}")),
        }
    }
}
