//! Gathers failures, so that one does not keep the rest of the work from being tried.

use berth_operations::{Failure, Retry};

const SPELLED_OUT: usize = 5;

#[derive(Default)]
pub(super) struct Failures(Vec<Failure>);

impl Failures {
    /// The value, or `None` after keeping the failure.
    pub(super) fn check<T>(&mut self, outcome: Result<T, impl Into<Failure>>) -> Option<T> {
        outcome.map_err(|failure| self.0.push(failure.into())).ok()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// All of them as one, which is retried if any of them would be.
    pub(super) fn finish(self) -> Result<(), Failure> {
        let Self(mut all) = self;
        if let Some(cancelled) = all.iter().find(|failure| failure.is_cancellation()) {
            return Err(cancelled.clone());
        }
        all.dedup_by(|later, earlier| later.message == earlier.message);
        let Some(first) = all.first() else { return Ok(()) };
        let mut messages: Vec<_> =
            all.iter().take(SPELLED_OUT).map(|f| f.message.clone()).collect();
        if all.len() > SPELLED_OUT {
            messages.push(format!("and {} more", all.len() - SPELLED_OUT));
        }
        let has = |retry: &Retry| all.iter().any(|failure| failure.retry == *retry);
        let retry = [Retry::Always, Retry::UpToLimit].into_iter().find(has).unwrap_or(Retry::Never);
        Err(Failure { message: messages.join("; "), retry, ..first.clone() })
    }
}
