//! The one writer. Handlers send it closures; it runs them one at a time on the ledger, and lets
//! their answers go once all that they saw and did is committed.

mod desk;
mod election;
mod news;
mod receipts;
mod seat;
mod term;

use std::time::Duration;

use berth_model::{Error, Reason, Timestamp};
use berth_runtime::Process;
use berth_store::Holder;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::Span;

pub(crate) use self::desk::Desk;
use self::election::Candidate;
pub(crate) use self::news::Mark;
pub(crate) use self::receipts::Ticket;
pub(crate) use self::seat::Peer;
use self::seat::Seat;
use crate::AllocatorSettings;

/// A call that finds no leader, or one that is still gathering observations, waits this long.
const PATIENCE: Duration = Duration::from_secs(2);

/// Sends a job's answer. Dropping it tells the caller that the outcome is unknown.
type Reply = Box<dyn FnOnce() + Send>;
type Job = Box<dyn FnOnce(&mut Desk, Timestamp) -> Reply + Send>;

/// A handle on this replica's leader.
#[derive(Clone)]
pub(crate) struct Leader {
    seat: watch::Receiver<Seat>,
    is_ready: watch::Receiver<bool>,
    stopped: CancellationToken,
}

/// Starts the tasks that run for the lease, and lead while they have it.
pub(crate) async fn start(
    process: &mut Process,
    holder: Holder,
    settings: &AllocatorSettings,
) -> Leader {
    let reports =
        process.subscribe("reader of observations", process.bus.observations.clone(), 64).await;

    let (asks, mut unsent) = mpsc::channel(256);
    let probes = process.bus.probes.clone();
    process.spawn_until_shutdown("sender of probe requests", async move {
        while let Some(request) = unsent.recv().await {
            // The reader reports an outage, and the leader asks again.
            if let Err(error) = probes.publish(request).await {
                tracing::debug!(%error, "a probe request was lost");
            }
        }
    });

    let (seat, stopped) = (watch::Sender::new(Seat::Vacant), CancellationToken::new());
    let is_ready = process.readiness("allocator");
    let leader =
        Leader { seat: seat.subscribe(), is_ready: is_ready.subscribe(), stopped: stopped.clone() };
    let candidate = Candidate {
        store: process.store.clone(),
        holder,
        thresholds: settings.thresholds(),
        retention: settings.retention(),
        seat,
        is_ready,
        reports,
        asks,
        shutdown: process.shutdown.clone(),
    };
    process.spawn("leader", async move {
        let _stop = stopped.drop_guard();
        candidate.run().await
    });
    leader
}

fn no_leader() -> Error {
    Error::new(Reason::NoLeader, "no replica that this one can reach holds the ledger's lease")
}

impl Leader {
    /// Whether this replica knows another that leads, or itself leads and has heard from its
    /// clusters or given up waiting for them.
    pub(crate) fn readiness(&self) -> watch::Receiver<bool> {
        self.is_ready.clone()
    }

    /// Cancelled at shutdown, once the lease has been handed over.
    pub(crate) fn stopped(&self) -> CancellationToken {
        self.stopped.clone()
    }

    pub(crate) fn is_here(&self) -> bool {
        matches!(*self.seat.borrow(), Seat::Here(_))
    }

    /// The replica that leads, unless that is this one.
    pub(crate) async fn elsewhere(&self) -> Result<Option<Peer>, Error> {
        match self.taken_seat().await {
            Seat::Vacant => Err(no_leader()),
            Seat::Here(_) => Ok(None),
            Seat::Elsewhere(peer) => Ok(Some(peer)),
        }
    }

    /// Waits until another replica than `peer` leads.
    pub(crate) async fn succeeded(&self, peer: &Peer) {
        let is_successor = |seat: &Seat| match seat {
            Seat::Vacant => false,
            Seat::Here(_) => true,
            Seat::Elsewhere(other) => other.holder != peer.holder,
        };
        if self.seat.clone().wait_for(is_successor).await.is_err() {
            std::future::pending().await
        }
    }

    /// Like [`Self::call`], for a job that chooses a cluster. Just after a start, it gives the
    /// probers a moment, so that the first cluster to report does not get everything.
    pub(crate) async fn place<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Desk, Timestamp) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        if !*self.is_ready.borrow() {
            timeout(PATIENCE, self.readiness().wait_for(|is_ready| *is_ready)).await.ok();
        }
        self.call(job).await
    }

    /// Runs `job` in the decision loop. Its errors wait for the commit too, since "that name is
    /// taken" may rest on a change that is then lost.
    pub(crate) async fn call<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Desk, Timestamp) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (sender, answer) = oneshot::channel();
        let span = berth_telemetry::is_tracing().then(Span::current);
        let job: Job = Box::new(move |desk, now| {
            let _in_trace = span.map(Span::entered);
            // Nobody would learn of what was done for a caller that has given up.
            let result = (!sender.is_closed()).then(|| job(desk, now));
            Box::new(move || _ = result.map(|result| sender.send(result)))
        });
        let Seat::Here(queue) = self.taken_seat().await else { return Err(no_leader()) };
        match queue.try_send(job) {
            Ok(()) => {}
            Err(TrySendError::Closed(_)) => return Err(no_leader()),
            Err(TrySendError::Full(_)) => {
                return Err(Error::new(Reason::Overloaded, "too many calls are waiting"));
            }
        }
        answer.await.unwrap_or_else(|_| {
            let problem = "the leader lost the database or its lease, and the call may or may not \
                           have taken effect: retry with the same request_id";
            Err(Error::new(Reason::NoLeader, problem))
        })
    }

    async fn taken_seat(&self) -> Seat {
        let is_taken = |seat: &Seat| !matches!(seat, Seat::Vacant);
        if !is_taken(&self.seat.borrow()) {
            timeout(PATIENCE, self.seat.clone().wait_for(is_taken)).await.ok();
        }
        self.seat.borrow().clone()
    }
}
