//! What a job works with: its operation, its steps, the leader and the clusters.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use berth_kube::{ClusterClient, Dialer};
use berth_model::cluster::Cluster;
use berth_model::operation::{Operation, OperationSpec, Step, StepState, Task};
use berth_model::{ClusterName, Error, OperationId, Reason};
use berth_proto::internal::worker_service_client::WorkerServiceClient;
use berth_proto::{Channel, Client, internal};
use berth_store::{Store, Write};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::sleep;
use tracing::Instrument;

use crate::journal::Journal;
use crate::worker::Worker;
use crate::{Failure, Retry};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(15);
const POLL_CHILD: Duration = Duration::from_millis(500);
/// These keep an operation well below gRPC's limit on a message.
const MAX_WARNINGS: usize = 100;
const MAX_MESSAGE_BYTES: usize = 4096;

/// An operation, for as long as this worker has the claim on it.
pub struct Run {
    pub spec: OperationSpec,
    pub(crate) journal: Journal,
    pub(crate) worker: Arc<Worker>,
    /// Counts it against the worker's limit.
    pub(crate) permit: Mutex<Option<OwnedSemaphorePermit>>,
}

pub(crate) fn truncated(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)].into()
}

impl Run {
    pub fn store(&self) -> &Store {
        &self.worker.store
    }

    pub fn dialer(&self) -> &Dialer {
        &self.worker.dialer
    }

    pub fn input<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        Ok(serde_json::from_str(&self.spec.task.input)?)
    }

    /// The sealed input that the operation was started with.
    pub async fn payload(&self) -> Result<SecretString, Failure> {
        let payload = self.store().operation_payload(self.spec.id).await?;
        Ok(payload
            .ok_or_else(|| Error::new(Reason::Internal, "the operation's input is missing"))?)
    }

    /// Lists steps as pending. Any that the job never runs are marked as skipped at its end.
    pub fn plan(&self, names: impl IntoIterator<Item = impl ToString>) {
        self.journal.edit(|progress| {
            for name in names.into_iter().map(|name| name.to_string()) {
                if progress.steps.iter().all(|step| step.name != name) {
                    progress.steps.push(Step { name, ..Step::default() });
                }
            }
        });
    }

    /// Runs `work` until it succeeds or fails for good, and records the result unsealed. If the step
    /// of this name has ended before, that result is returned instead. A cancel drops `work`.
    pub async fn step<T, F>(&self, name: &str, work: impl Fn() -> F) -> Result<T, Failure>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, Failure>>,
    {
        self.record(name, true, work).await
    }

    /// Like [`Self::step`], for tidying up: it runs to its end even after a cancel.
    pub async fn cleanup<T, F>(&self, name: &str, work: impl Fn() -> F) -> Result<T, Failure>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, Failure>>,
    {
        self.record(name, false, work).await
    }

    async fn record<T, F>(
        &self,
        name: &str,
        is_cancellable: bool,
        work: impl Fn() -> F,
    ) -> Result<T, Failure>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, Failure>>,
    {
        let at_step = |failure| Failure { step: name.into(), retry: Retry::Never, ..failure };
        let before = self.journal.edit(|progress| progress.step(name).clone());
        match before.state {
            StepState::Succeeded => return Ok(serde_json::from_str(&before.result)?),
            StepState::Failed => return Err(at_step(Failure::new(before.result, before.message))),
            _ => {}
        }
        let attempts =
            self.attempt(name, work).instrument(tracing::info_span!("step", step = name));
        let (cancel, attempts) = (&self.journal.cancelled, Box::pin(attempts));
        let outcome = match is_cancellable {
            true => cancel
                .run_until_cancelled(attempts)
                .await
                .unwrap_or_else(|| Err(Failure::cancelled())),
            false => attempts.await,
        };
        let (state, result, message) = match &outcome {
            Ok(value) => (StepState::Succeeded, serde_json::to_string(value)?, String::new()),
            Err(failure) => {
                (StepState::Failed, failure.reason.to_string(), truncated(&failure.message))
            }
        };
        let end_time = Some(berth_runtime::now());
        self.journal.edit(|progress| {
            let step = progress.step(name);
            (step.state, step.result, step.message, step.end_time) =
                (state, result, message, end_time);
        });
        self.journal.save().await;
        outcome.map_err(at_step)
    }

    async fn attempt<T, F>(&self, name: &str, work: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let backoff =
            ExponentialBuilder::new().with_min_delay(FIRST_RETRY).with_max_delay(LONGEST_RETRY);
        let mut delays = backoff.with_jitter().without_max_times().build();
        let mut tries_left = self.worker.attempts;
        loop {
            self.journal.edit(|progress| {
                let step = progress.step(name);
                (step.state, step.attempts) = (StepState::Running, step.attempts + 1);
                step.start_time.get_or_insert_with(berth_runtime::now);
            });
            self.journal.save().await;
            let failure = match work().await {
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            tries_left -= u32::from(failure.retry != Retry::Always);
            if failure.retry == Retry::Never || tries_left == 0 {
                berth_telemetry::end_span(&[], Some(&failure.reason.to_string()));
                return Err(failure);
            }
            tracing::info!(reason = failure.reason.to_string(), "trying the step again: {failure}");
            let message = truncated(&format!("trying again: {failure}"));
            self.journal.edit(|progress| progress.step(name).message = message);
            sleep(delays.next().unwrap_or(LONGEST_RETRY)).await;
        }
    }

    /// Sets the running step's message. Watchers see it within a second or so.
    pub fn waiting(&self, message: &str) {
        self.journal.edit(|progress| {
            if let Some(step) =
                progress.steps.iter_mut().rfind(|step| step.state == StepState::Running)
            {
                step.message = truncated(message);
            }
        });
    }

    /// Adds a warning, unless the operation has it.
    pub fn warn(&self, warning: &str) {
        let warning = truncated(warning);
        self.journal.edit(|progress| {
            if progress.warnings.len() < MAX_WARNINGS && !progress.warnings.contains(&warning) {
                progress.warnings.push(warning);
            }
        });
    }

    /// Makes all of the changes or none, provided that the operation is still this worker's.
    pub async fn apply(&self, writes: Vec<Write>) -> Result<(), Failure> {
        Ok(self.store().apply_under(self.journal.claim, writes).await?)
    }

    /// A cluster's record. The task's own cluster is not found if it has since been registered anew.
    pub async fn cluster(&self, name: &ClusterName) -> Result<Cluster, Failure> {
        let OperationSpec { task, cluster_id, .. } = &self.spec;
        let is_same =
            |found: &Cluster| task.cluster.as_ref() != Some(name) || *cluster_id == Some(found.id);
        Ok(self
            .store()
            .cluster(name)
            .await?
            .filter(is_same)
            .ok_or_else(|| Error::no_cluster(name))?)
    }

    pub fn cluster_name(&self) -> Result<&ClusterName, Failure> {
        let none = || Error::new(Reason::Internal, "the operation names no cluster").into();
        self.spec.task.cluster.as_ref().ok_or_else(none)
    }

    /// A client for a cluster, with its present credentials.
    pub async fn connect(&self, name: &ClusterName) -> Result<ClusterClient, Failure> {
        crate::connect(self.store(), &self.worker.dialer, &self.cluster(name).await?).await
    }

    /// Berth's API on the leader, called in the name of the operation's caller.
    pub async fn berth(&self) -> Result<Client, Failure> {
        self.worker.link.client(&self.spec.origin.caller).await
    }

    /// The internal service on the leader.
    pub async fn leader(&self) -> Result<WorkerServiceClient<Channel>, Failure> {
        Ok(WorkerServiceClient::new(self.berth().await?.channel()))
    }

    /// For a call on the leader that only the operation's present worker may make.
    pub fn claim(&self) -> internal::Claim {
        internal::Claim {
            operation_id: self.spec.id.to_string(),
            number: self.journal.claim.number,
        }
    }

    /// A request id that is the same for every worker that makes the call named `call`.
    pub fn request_id(&self, call: &str) -> String {
        format!("{}/{}", self.spec.id, hex::encode(&Sha256::digest(call)[..12]))
    }

    /// Stops placements on the task's cluster, until some operation opens the gate again.
    pub async fn close_gate(&self, gate: &str, reason: &str) -> Result<(), Failure> {
        self.set_gate(gate, Some(reason.into())).await
    }

    /// Undoes [`Self::close_gate`].
    pub async fn open_gate(&self, gate: &str) -> Result<(), Failure> {
        self.set_gate(gate, None).await
    }

    async fn set_gate(&self, gate: &str, reason: Option<String>) -> Result<(), Failure> {
        let request =
            internal::SetGateRequest { claim: Some(self.claim()), gate: gate.into(), reason };
        self.leader().await?.set_gate(request).await?;
        Ok(())
    }

    /// Takes a tenant's operation to the end of the tenant's lane on `cluster`. It returns only if
    /// that fails: when its turn comes there, the job is called again, as after a crash.
    pub async fn move_to(&self, cluster: &ClusterName) -> Result<(), Failure> {
        let request = internal::MoveOperationRequest {
            claim: Some(self.claim()),
            cluster: cluster.to_string(),
        };
        self.journal.save().await;
        self.leader().await?.move_operation(request).await?;
        self.journal.moved.cancel();
        std::future::pending().await
    }

    /// Starts another operation, once for each `call`. Waiting for one in this lane never ends.
    pub async fn start(
        &self,
        call: &str,
        task: &Task,
        payload: Option<&SecretString>,
    ) -> Result<OperationId, Failure> {
        let request = internal::StartOperationRequest {
            task: serde_json::to_string(task)?,
            payload: payload.map(|payload| payload.expose_secret().into()),
            parent: Some(self.claim()),
            request_id: self.request_id(call),
        };
        let started = self.leader().await?.start_operation(request).await?.into_inner().operation;
        let id = started.and_then(|operation| operation.id.parse().ok());
        Ok(id.ok_or_else(|| Error::new(Reason::Internal, "the leader named no operation"))?)
    }

    /// Waits until another operation has ended.
    pub async fn outcome_of(&self, id: OperationId) -> Result<Operation, Failure> {
        // Operations that wait could otherwise take every permit from those that they wait for.
        self.permit.lock().unwrap_or_else(PoisonError::into_inner).take();
        let gone = || Error::new(Reason::OperationNotFound, format!("there is no operation {id}"));
        loop {
            let operation = self.store().operation(id).await?.ok_or_else(gone)?;
            if !operation.state.is_live() {
                return Ok(operation);
            }
            sleep(POLL_CHILD).await;
        }
    }
}
