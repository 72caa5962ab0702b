//! The one writer. Handlers send it closures; it runs them one at a time on the ledger, and lets
//! their answers go once all that they saw and did is committed.

mod desk;
mod election;
mod receipts;
mod term;

use std::time::Duration;

use berth_core::{Error, Reason, Thresholds, Timestamp};
use berth_runtime::Process;
use berth_store::Holder;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;

pub(crate) use self::desk::Desk;
use self::election::Candidate;
pub(crate) use self::receipts::Ticket;

/// A call that finds no leader, or one that is still gathering observations, waits this long.
const PATIENCE: Duration = Duration::from_secs(2);

/// Sends a job's answer. Dropping it tells the caller that the outcome is unknown.
type Reply = Box<dyn FnOnce() + Send>;
type Job = Box<dyn FnOnce(&mut Desk, Timestamp) -> Reply + Send>;

/// A handle on this replica's leader.
#[derive(Clone)]
pub(crate) struct Leader {
    /// The current term's queue. Between terms it is closed.
    jobs: watch::Receiver<mpsc::Sender<Job>>,
    is_ready: watch::Receiver<bool>,
}

/// Starts the tasks that run for the lease, and lead while they have it.
pub(crate) async fn start(process: &mut Process, holder: Holder, thresholds: Thresholds) -> Leader {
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

    let jobs = watch::Sender::new(mpsc::channel(1).0);
    let is_ready = process.readiness("allocator");
    let leader = Leader { jobs: jobs.subscribe(), is_ready: is_ready.subscribe() };
    let candidate = Candidate {
        store: process.store.clone(),
        holder,
        thresholds,
        jobs,
        is_ready,
        reports,
        asks,
    };
    process.spawn("leader", candidate.run(process.shutdown.clone()));
    leader
}

impl Leader {
    /// Whether this replica leads, and has heard from its clusters or given up waiting for them.
    pub(crate) fn readiness(&self) -> watch::Receiver<bool> {
        self.is_ready.clone()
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
        let job: Job = Box::new(move |desk, now| {
            let result = job(desk, now);
            Box::new(move || _ = sender.send(result))
        });
        let no_leader =
            || Error::new(Reason::NoLeader, "this replica does not hold the ledger's lease");
        match self.queue().await.ok_or_else(no_leader)?.try_send(job) {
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

    async fn queue(&self) -> Option<mpsc::Sender<Job>> {
        let mut jobs = self.jobs.clone();
        let open = timeout(PATIENCE, jobs.wait_for(|queue| !queue.is_closed())).await;
        Some(open.ok()?.ok()?.clone())
    }
}
