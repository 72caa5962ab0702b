//! Runs what takes too long for the decision loop on other threads, only so much of it at once.
//!
//! Each kind of work has its own lane, so that none waits behind a longer kind.

use std::num::NonZero;
use std::sync::Arc;

use berth_model::{Error, Reason};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;

use crate::Result;

/// The most steps of work that count as short: about a twentieth of a second.
pub(super) const SHORT: u64 = 5_000_000;
const MAX_WHAT_IFS: usize = 8;
/// It leaves a thread a quarter of a core that another also wants.
#[cfg(target_os = "linux")]
const NICENESS: i32 = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    Views,
    ShortFits,
    LongFits,
    LongDryRuns,
    LongWhatIfs,
    ShortSettlements,
    LongSettlements,
}

impl Lane {
    /// For a call's fits.
    pub(super) fn allowance(self) -> Option<u64> {
        (self == Self::ShortFits).then_some(SHORT)
    }
}

#[derive(Clone)]
pub(crate) struct Lanes {
    places: [Arc<Semaphore>; 7],
    /// The long estimates and simulations that run or wait.
    pub(super) what_ifs: Arc<Semaphore>,
}

/// A place in a lane, until it is dropped.
pub(super) struct Place {
    _permit: Option<OwnedSemaphorePermit>,
}

impl Default for Lanes {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let (short, long) = (cores.max(2), cores.div_ceil(2));
        let places = [short, short, long, long, long.min(MAX_WHAT_IFS / 2), short, long.max(2)];
        let semaphore = |permits| Arc::new(Semaphore::new(permits));
        Self { places: places.map(semaphore), what_ifs: semaphore(MAX_WHAT_IFS) }
    }
}

impl Lanes {
    pub(super) async fn enter(&self, lane: Lane) -> Place {
        // It fails only once the semaphore is closed, which it never is.
        Place { _permit: Arc::clone(&self.places[lane as usize]).acquire_owned().await.ok() }
    }

    pub(super) fn try_enter(&self, lane: Lane) -> Option<Place> {
        Some(Place {
            _permit: Some(Arc::clone(&self.places[lane as usize]).try_acquire_owned().ok()?),
        })
    }
}

impl Place {
    /// It is kept until `work` ends, even if the caller has given up by then.
    pub(super) async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<(T, Self)> {
        spawn_blocking(move || (work(), self))
            .await
            .map_err(|panic| Error::new(Reason::Internal, panic.to_string()))
    }
}

/// Runs `work` at a lower priority, on a thread of its own since a thread cannot raise that again.
pub(super) fn giving_way<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let lowered = || {
        // Elsewhere it would apply to the whole process. If it is refused, the work is still right.
        #[cfg(target_os = "linux")]
        rustix::process::nice(NICENESS).ok();
        work()
    };
    std::thread::scope(|scope| scope.spawn(lowered).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Frees what may be the last copy of a large cluster's state.
pub(super) fn discard(value: impl Send + 'static) {
    spawn_blocking(move || drop(value));
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn work_that_gives_way_lowers_no_priority_but_its_own() {
        let niceness = || rustix::process::getpriority_process(None).unwrap();
        let before = niceness();
        assert_eq!(giving_way(niceness), (before + 5).min(19));
        assert_eq!(niceness(), before);
    }
}
