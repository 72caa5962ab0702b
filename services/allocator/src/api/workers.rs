//! The internal `WorkerService`.

use berth_model::operation::{OperationSpec, Origin, Task};
use berth_model::{AtField, ClusterName, Error, Reason};
use berth_proto::internal;
use berth_proto::internal::end_bootstrap_request::Outcome;
use berth_proto::internal::worker_service_server::WorkerService;
use berth_scheduler::BootstrapOutcome;
use berth_store::Claim;
use tonic::Request;

use super::layer::Caller;
use super::status::{Refusal, answer};
use super::{Answer, Api, parse};
use crate::leader::Desk;

impl Api {
    /// The operation that a worker speaks for, unless a later worker has it.
    pub(super) async fn claimed(
        &self,
        claim: Option<internal::Claim>,
    ) -> Result<OperationSpec, Refusal> {
        let internal::Claim { operation_id, number } = claim.unwrap_or_default();
        let spec = self.stored_operation(&operation_id).await?.spec;
        if !self.store.is_claim_current(Claim { operation: spec.id, number }).await? {
            let problem = "the operation has passed to another worker";
            return Err(Error::new(Reason::ForbiddenTransition, problem).into());
        }
        Ok(spec)
    }
}

/// `None` if the operation's cluster has been deleted, which leaves nothing to record.
pub(super) fn cluster_of<'a>(desk: &Desk, spec: &'a OperationSpec) -> Option<&'a ClusterName> {
    let is_same =
        |name: &&ClusterName| desk.ledger.cluster(name).ok().map(|c| c.id) == spec.cluster_id;
    spec.task.cluster.as_ref().filter(is_same)
}

#[tonic::async_trait]
impl WorkerService for Api {
    async fn start_operation(
        &self,
        request: Request<internal::StartOperationRequest>,
    ) -> Answer<internal::StartOperationResponse> {
        let (caller, mut request) = Caller::of(request);
        answer(async {
            let parent = match request.parent.take() {
                Some(claim) => Some(self.claimed(Some(claim)).await?.id),
                None => None,
            };
            let ticket = parse::ticket("StartOperation", &request.request_id, &request)?;
            let task = serde_json::from_str(&request.task).at("task")?;
            let (origin, payload) =
                (Origin { parent, ..caller.origin() }, request.payload.map(Into::into));
            let start = move |desk: &mut Desk, now| desk.start(task, origin, payload, now);
            Ok(internal::StartOperationResponse {
                operation: Some(Api::start_operation(self, ticket, start).await?),
            })
        })
        .await
    }

    async fn move_operation(
        &self,
        request: Request<internal::MoveOperationRequest>,
    ) -> Answer<internal::MoveOperationResponse> {
        let internal::MoveOperationRequest { claim, cluster } = request.into_inner();
        answer(async {
            let number = claim.as_ref().map_or(0, |claim| claim.number);
            let (mut spec, store) = (self.claimed(claim).await?, self.store.clone());
            let cluster: ClusterName = cluster.parse().at("cluster")?;
            let shift = move |desk: &mut Desk, _| {
                let task = spec.task;
                let tenant =
                    task.tenant.ok_or_else(|| Error::invalid("claim", "is for no tenant"))?;
                spec.cluster_id = Some(desk.ledger.cluster(&cluster)?.id);
                spec.task = Task {
                    subject: task.subject,
                    input: task.input,
                    ..Task::for_tenant(task.kind, tenant, Some(cluster))
                };
                let write = store.move_operation(number, &spec, desk.next_position());
                desk.write(write.map_err(Refusal::from)?);
                Ok(())
            };
            self.leader.call(shift).await?;
            Ok(internal::MoveOperationResponse {})
        })
        .await
    }

    async fn set_gate(
        &self,
        request: Request<internal::SetGateRequest>,
    ) -> Answer<internal::SetGateResponse> {
        let internal::SetGateRequest { claim, gate, reason } = request.into_inner();
        answer(async {
            let spec = self.claimed(claim).await?;
            let set = move |desk: &mut Desk, _| {
                cluster_of(desk, &spec)
                    .map_or(Ok(()), |name| desk.ledger.set_gate(name, &gate, reason))
            };
            self.leader.call(set).await?;
            Ok(internal::SetGateResponse {})
        })
        .await
    }

    async fn end_bootstrap(
        &self,
        request: Request<internal::EndBootstrapRequest>,
    ) -> Answer<internal::EndBootstrapResponse> {
        let request = request.into_inner();
        answer(async {
            let outcome = match request.outcome {
                Some(Outcome::Installation(text)) => {
                    BootstrapOutcome::Installed(serde_json::from_str(&text).at("installation")?)
                }
                Some(Outcome::Failure(message)) => BootstrapOutcome::Failed(message),
                None => BootstrapOutcome::Removed,
            };
            self.record_bootstrap(self.claimed(request.claim).await?, outcome).await?;
            Ok(internal::EndBootstrapResponse {})
        })
        .await
    }
}
