//! The one writer. Use cases send it steps. It runs them one at a time on the ledger, and releases
//! their results once all that they saw and did is committed.

mod committer;
mod decision_loop;
mod election;
mod lanes;
mod leadership;
mod patience;
mod probes;
mod recent;
mod renewal;
mod state;

use std::time::Duration;

use berth_model::{Error, Reason};
use berth_store::Store;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::Span;

pub(crate) use self::election::Candidate;
use self::lanes::Lanes;
use self::leadership::Leadership;
pub use self::leadership::Peer;
pub(crate) use self::probes::Depth;
pub(crate) use self::recent::{LookupTime, Slot};
pub(crate) use self::state::LeaderState;
use crate::Result;

/// A call that finds no leader, or one that is still gathering observations, waits this long.
const MAX_WAIT: Duration = Duration::from_secs(2);

/// Sends a job's result. Dropping it tells the caller that the outcome is unknown.
type Responder = Box<dyn FnOnce() + Send>;
type Job = Box<dyn FnOnce(&mut LeaderState) -> Responder + Send>;

/// A handle on the leader, whether or not that is this replica.
#[derive(Clone)]
pub struct Leader {
    leadership: watch::Receiver<Leadership>,
    is_ready: watch::Receiver<bool>,
    shutdown: CancellationToken,
    stopped: CancellationToken,
    store: Store,
    lanes: Lanes,
}

impl Leader {
    /// A database that takes no write ends every term, and is what a caller needs to hear of.
    fn outage(&self, problem: &str) -> Error {
        match self.store.refuses_writes() {
            Some(refusal) => Error::new(Reason::DatabaseUnavailable, refusal.to_string()),
            None => Error::new(Reason::NoLeader, problem),
        }
    }

    fn no_leader(&self) -> Error {
        self.outage("no replica that this one can reach holds the ledger's lease")
    }

    /// Whether this replica knows another that leads, or itself leads and has heard from its
    /// clusters or given up waiting for them.
    pub fn readiness(&self) -> watch::Receiver<bool> {
        self.is_ready.clone()
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.shutdown.is_cancelled()
    }

    /// Cancelled at shutdown, once the lease has been handed over.
    pub fn stopped(&self) -> CancellationToken {
        self.stopped.clone()
    }

    pub fn is_here(&self) -> bool {
        matches!(*self.leadership.borrow(), Leadership::Here(..))
    }

    /// The replica that leads, unless that is this one.
    pub async fn elsewhere(&self) -> Result<Option<Peer>> {
        match self.elected().await {
            Leadership::Vacant => Err(self.no_leader()),
            Leadership::Here(..) => Ok(None),
            Leadership::Elsewhere(peer) => Ok(Some(peer)),
        }
    }

    /// Waits until another replica than `peer` leads.
    pub async fn succeeded(&self, peer: &Peer) {
        let is_successor = |leadership: &Leadership| match leadership {
            Leadership::Vacant => false,
            Leadership::Here(..) => true,
            Leadership::Elsewhere(other) => other.holder != peer.holder,
        };
        if self.leadership.clone().wait_for(is_successor).await.is_err() {
            std::future::pending().await
        }
    }

    /// Ends once the present term has, as far as this replica can tell.
    pub fn term_ended(&self) -> impl Future<Output = ()> + use<> {
        let mut leadership = self.leadership.clone();
        leadership.mark_unchanged();
        async move { _ = leadership.changed().await }
    }

    /// For a step that depends on observations. A new leader gives the probers a moment, so that
    /// the first cluster to report does not get everything.
    pub(crate) async fn warmed_up(&self) -> &Self {
        if !*self.is_ready.borrow() {
            timeout(MAX_WAIT, self.readiness().wait_for(|is_ready| *is_ready)).await.ok();
        }
        self
    }

    /// Runs `step` in the decision loop, as one [transaction](LeaderState::transact). An error waits
    /// for the commit too, since "that name is taken" may rest on a change that is then lost.
    pub(crate) async fn call<T: Send + 'static>(
        &self,
        step: impl FnOnce(&mut LeaderState) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(|state| state.transact(step)).await?
    }

    async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut LeaderState) -> T + Send + 'static,
    ) -> Result<T> {
        let (sender, result) = oneshot::channel();
        let span = berth_telemetry::is_tracing().then(Span::current);
        self.submit(Box::new(move |state| {
            let _in_trace = span.map(Span::entered);
            // Nobody would learn of what was done for a caller that has given up.
            let result = (!sender.is_closed()).then(|| job(state));
            Box::new(move || _ = result.map(|result| sender.send(result)))
        }))
        .await?;
        result.await.map_err(|_| {
            let problem = "the leader lost the database or its lease, and the call may or may not \
                           have taken effect: retry with the same request_id";
            self.outage(problem)
        })
    }

    /// For a call that is about to look its request id up in the database. Whatever an earlier
    /// leader wrote is there by now.
    pub(crate) async fn begin_lookup(&self) -> Result<LookupTime> {
        match self.elected().await {
            Leadership::Here(_, progress) => Ok(progress.now()),
            _ => Err(self.no_leader()),
        }
    }

    #[cfg(test)]
    pub(crate) fn room_in_queue(&self) -> Option<usize> {
        let Leadership::Here(queue, _) = &*self.leadership.borrow() else { return None };
        Some(queue.capacity())
    }

    async fn submit(&self, job: Job) -> Result<()> {
        let Leadership::Here(queue, _) = self.elected().await else { return Err(self.no_leader()) };
        queue.try_send(job).map_err(|error| match error {
            TrySendError::Closed(_) => self.no_leader(),
            TrySendError::Full(_) => Error::new(Reason::Overloaded, "too many calls are waiting"),
        })
    }

    async fn elected(&self) -> Leadership {
        let is_held = |leadership: &Leadership| !matches!(leadership, Leadership::Vacant);
        if !is_held(&self.leadership.borrow()) {
            timeout(MAX_WAIT, self.leadership.clone().wait_for(is_held)).await.ok();
        }
        self.leadership.borrow().clone()
    }
}
