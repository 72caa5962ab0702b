//! Waits for something in a cluster, and says meanwhile what for.

use std::time::Duration;

use berth_model::FailureReason;
use tokio::time::{Instant, sleep};

use super::{DynamicObject, ObjectError, ObjectExt, ObjectRef, Objects};

const FIRST_POLL: Duration = Duration::from_millis(100);
const LONGEST_POLL: Duration = Duration::from_secs(2);

/// Is told "waiting for ..." after each look at something unfinished, at most 2 s after the last.
pub type OnWait<'a> = &'a (dyn Fn(&str) + Send + Sync);

/// A condition that a wait has not yet seen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pending {
    /// Completes "waiting for ...".
    pub what: String,
    /// What is in the way, if anything shows.
    pub cause: Option<FailureReason>,
    /// A rise in this restarts the timeout, so that a rollout over many nodes has time.
    pub done: u64,
}

impl Pending {
    pub fn new(what: impl Into<String>) -> Self {
        Self { what: what.into(), cause: None, done: 0 }
    }
}

/// Why a wait failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WaitError {
    /// A call failed. If that is transient, it went on failing until the timeout.
    #[error(transparent)]
    Call(#[from] ObjectError),
    /// The time ran out, or the workload has failed for good.
    #[error("{message}")]
    Stuck { reason: FailureReason, message: String },
}

/// How long to wait, and whom to tell.
#[derive(Clone, Copy)]
pub struct Wait<'a> {
    /// For each wait by itself.
    pub timeout: Duration,
    pub on_wait: OnWait<'a>,
}

impl Wait<'_> {
    /// Looks until nothing is pending. An outage is waited out too: restarting k3s takes its API
    /// server away.
    pub async fn until<F>(self, look: impl Fn() -> F) -> Result<(), WaitError>
    where
        F: Future<Output = Result<Option<Pending>, WaitError>>,
    {
        let (mut since, mut done, mut poll) = (Instant::now(), 0, FIRST_POLL);
        loop {
            let pending = match look().await {
                Ok(None) => return Ok(()),
                Ok(Some(pending)) => pending,
                Err(WaitError::Call(error)) if error.is_transient() => {
                    if since.elapsed() >= self.timeout {
                        return Err(error.into());
                    }
                    self.pause(&format!("the cluster to answer: {error}"), &mut poll).await;
                    continue;
                }
                Err(error) => return Err(error),
            };
            if pending.done > done {
                (since, done, poll) = (Instant::now(), pending.done, FIRST_POLL);
            }
            if since.elapsed() >= self.timeout {
                let message = format!("waited {} s for {}", self.timeout.as_secs(), pending.what);
                let reason = pending.cause.unwrap_or(FailureReason::TimedOut);
                return Err(WaitError::Stuck { reason, message });
            }
            self.pause(&pending.what, &mut poll).await;
        }
    }

    async fn pause(self, what: &str, poll: &mut Duration) {
        (self.on_wait)(&format!("waiting for {what}"));
        sleep(*poll).await;
        *poll = LONGEST_POLL.min(*poll * 5 / 4);
    }

    /// Waits until the object that was read as `live` is gone.
    pub async fn until_gone(
        self,
        objects: &Objects,
        live: &DynamicObject,
    ) -> Result<(), WaitError> {
        let object = ObjectRef::of_live(live);
        self.until(|| async {
            let now = objects.get(&object).await?;
            let same = now.filter(|now| now.uid_str() == live.uid_str());
            Ok(same.map(|_| Pending::new(format!("{object} to be deleted"))))
        })
        .await
    }
}
