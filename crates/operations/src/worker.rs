//! Claims the operations that are first in their lanes, and runs each in a task of its own.

mod metrics;
#[cfg(test)]
mod tests;

use std::num::{NonZeroU16, NonZeroU32};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use berth_bus::{Consumer, Queue};
use berth_kube::Dialer;
use berth_model::operation::{Operation, OperationError, OperationState, StepState};
use berth_model::{OperationId, Reason};
use berth_runtime::Process;
use berth_store::{Claim, Store};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;
use tracing::field::Empty;

use self::metrics::Metrics;
use crate::journal::Journal;
use crate::run::truncated;
use crate::{Failure, LeaderLink, Retry, Run};

const SWEEP_EVERY: Duration = Duration::from_secs(2);
const SWEEP_LIMIT: u64 = 256;
const DELETE_EVERY: Duration = Duration::from_mins(10);

/// Runs an operation, whatever its kind.
pub type Job = fn(&Run) -> BoxFuture<'_, Result<(), Failure>>;

/// A worker's own settings.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Operations")]
pub struct WorkerSettings {
    /// How many operations one worker runs at once
    #[arg(long, env = "BERTH_MAX_OPERATIONS", default_value = "512", value_name = "COUNT")]
    max_operations: NonZeroU16,
    /// How often a step is tried while its cluster is unavailable
    #[arg(long, env = "BERTH_STEP_ATTEMPTS", default_value = "10", value_name = "COUNT")]
    step_attempts: NonZeroU32,
    /// How long operations are kept after they end
    #[arg(long, env = "BERTH_OPERATION_RETENTION", default_value = "30d", value_parser = humantime::parse_duration, value_name = "DURATION")]
    operation_retention: Duration,
}

pub(crate) struct Worker {
    pub(crate) store: Store,
    pub(crate) dialer: Dialer,
    pub(crate) link: LeaderLink,
    pub(crate) attempts: u32,
    job: Job,
    queue: Queue,
    permits: Arc<Semaphore>,
    tasks: TaskTracker,
    shutdown: CancellationToken,
    metrics: Metrics,
}

/// Starts a worker's tasks on `process`.
pub fn start(process: &mut Process, settings: &WorkerSettings, job: Job) -> Result<()> {
    let Process { store, dialer, bus, .. } = &*process;
    let worker = Worker::new(store, dialer, &bus.operations, &process.shutdown, settings, job);
    let consumer = worker.queue.consumer(&process.new_holder(String::new())?.id)?;
    process.spawn_until_shutdown("reader of operations", Arc::clone(&worker).consume(consumer));
    let is_ready = process.readiness("bootstrapper");
    process.spawn_until_shutdown("sweep of operations", Arc::clone(&worker).sweep(is_ready));
    let (store, kept) = (process.store.clone(), settings.operation_retention);
    process.spawn_until_shutdown("retention of operations", async move {
        loop {
            if let Err(error) = store.sweep_operations(berth_runtime::now() - kept).await {
                tracing::warn!(%error, "cannot delete old operations");
            }
            sleep(DELETE_EVERY).await;
        }
    });
    process.spawn("worker", async move {
        worker.shutdown.cancelled().await;
        worker.tasks.close();
        worker.tasks.wait().await;
        Ok(())
    });
    Ok(())
}

impl Worker {
    fn new(
        store: &Store,
        dialer: &Dialer,
        queue: &Queue,
        shutdown: &CancellationToken,
        settings: &WorkerSettings,
        job: Job,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: store.clone(),
            dialer: dialer.clone(),
            link: LeaderLink::new(store.clone()),
            attempts: settings.step_attempts.get(),
            job,
            queue: queue.clone(),
            permits: Arc::new(Semaphore::new(settings.max_operations.get().into())),
            tasks: TaskTracker::new(),
            shutdown: shutdown.clone(),
            metrics: Metrics::new(),
        })
    }

    async fn consume(self: Arc<Self>, mut consumer: Consumer) {
        // A worker at its limit leaves the queue to the others.
        while self.permits.acquire().await.map(drop).is_ok() {
            self.take(consumer.next().await).await;
        }
    }

    /// Finds the operations whose queue entry was lost, or whose worker died.
    async fn sweep(self: Arc<Self>, is_ready: watch::Sender<bool>) {
        loop {
            let found = self.store.claimable_operations(None, SWEEP_LIMIT).await;
            is_ready.send_replace(found.is_ok());
            let found = found.unwrap_or_default();
            self.metrics.swept(self.tasks.len(), found.len());
            let mut is_bus_up = true;
            for id in found {
                is_bus_up = is_bus_up && self.queue.publish(id).await.is_ok();
                if !is_bus_up {
                    self.take(id).await;
                }
            }
            sleep(SWEEP_EVERY).await;
        }
    }

    /// If the operation cannot be claimed now, a later sweep finds it again.
    async fn take(self: &Arc<Self>, id: OperationId) {
        let Ok(permit) = Arc::clone(&self.permits).try_acquire_owned() else { return };
        let sent_at = Instant::now();
        match self.store.claim_operation(id).await {
            Ok(Some((claim, operation))) => {
                let task = &operation.spec.task;
                let cluster = task.cluster.as_ref().map(|name| name.as_str());
                let span = tracing::info_span!("operation", %id, kind = %task.kind, cluster, otel.kind = Empty, otel.name = Empty);
                berth_telemetry::name_span(&span, "consumer", task.kind);
                berth_telemetry::continue_trace(&span, &operation.spec.origin.trace_context);
                let work = Arc::clone(self).run(claim, sent_at, operation, permit);
                self.tasks.spawn(work.instrument(span));
            }
            Ok(None) => {}
            Err(error) => tracing::warn!(%error, operation = %id, "cannot take the operation"),
        }
    }

    async fn run(
        self: Arc<Self>,
        claim: Claim,
        claimed_at: Instant,
        operation: Operation,
        permit: OwnedSemaphorePermit,
    ) {
        let Operation { spec, mut progress, is_cancel_requested, .. } = operation;
        let (now, kind) = (berth_runtime::now(), spec.task.kind);
        let start_time = *progress.start_time.get_or_insert_with(|| {
            self.metrics.began(kind, now.since(spec.create_time));
            now
        });
        tracing::info!("{}", if claim.number == 1 { "beginning" } else { "resuming" });
        let journal = Journal::new(self.store.clone(), claim, claimed_at, progress);
        if is_cancel_requested {
            journal.cancelled.cancel();
        }
        let run = Run { spec, journal, worker: Arc::clone(&self), permit: Some(permit).into() };
        let outcome = tokio::select! {
            biased;
            () = run.journal.expiry() => return tracing::warn!("stopped, since its lease has run out"),
            () = self.shutdown.cancelled() => None,
            () = run.journal.moved.cancelled() => None,
            outcome = self.perform(&run) => Some(outcome),
            never = run.journal.keep_renewing() => match never {},
        };
        match outcome {
            None => _ = self.store.release_claim(claim).await,
            Some(outcome) => {
                let state = conclude(&run, outcome);
                if run.journal.finish(state).await {
                    self.metrics.ended(kind, state, berth_runtime::now().since(start_time));
                }
            }
        }
        let next = self.store.claimable_operations(Some(&run.spec.task.lane), 1).await;
        for id in next.unwrap_or_default() {
            self.queue.publish(id).await.ok();
        }
    }

    async fn perform(&self, run: &Run) -> Result<(), Failure> {
        let panicked =
            |_| Err(Failure::new(Reason::Internal, "the worker has a fault: see its log"));
        loop {
            // Without the catch, each worker in turn would take the operation and drop it.
            match AssertUnwindSafe((self.job)(run)).catch_unwind().await.unwrap_or_else(panicked) {
                // A read between two steps met an outage. The steps that have ended are not run again.
                Err(failure) if failure.retry == Retry::Always => sleep(SWEEP_EVERY).await,
                outcome => return outcome,
            }
        }
    }
}

fn conclude(run: &Run, outcome: Result<(), Failure>) -> OperationState {
    let state = match &outcome {
        Ok(()) => OperationState::Succeeded,
        Err(failure) if failure.is_cancellation() => OperationState::Cancelled,
        Err(_) => OperationState::Failed,
    };
    let reason = outcome.as_ref().err().map(|failure| failure.reason.to_string());
    berth_telemetry::end_span(&[], reason.as_deref());
    match &outcome {
        Ok(()) => tracing::info!("succeeded"),
        Err(failure) => tracing::warn!(step = failure.step, reason, "{failure}"),
    }
    run.journal.edit(|progress| {
        let error = outcome.err().map(OperationError::from);
        progress.error =
            error.map(|error| OperationError { message: truncated(&error.message), ..error });
        for step in &mut progress.steps {
            if matches!(step.state, StepState::Pending | StepState::Running) {
                step.state = StepState::Skipped;
            }
        }
    });
    state
}
