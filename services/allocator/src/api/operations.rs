//! `OperationService`, and how the other services start an operation.

use std::time::Duration;

use berth_model::operation::{Operation, OperationKind, OperationState, Origin, Step};
use berth_model::{AtField, Error, OperationId, Reason, Timestamp, quote};
use berth_proto::v1::operation_service_server::OperationService;
use berth_proto::{timestamp, v1};
use berth_store::OperationFilter;
use strum::VariantNames;
use tokio::time::sleep;
use tonic::Request;

use super::layer::Caller;
use super::paging::Page;
use super::status::{Refusal, answer};
use super::watches::{Feed, Watch};
use super::{Answer, Api, parse, render};
use crate::leader::{Desk, Ticket};

const POLL: Duration = Duration::from_millis(150);

pub(super) fn render(operation: &Operation) -> v1::Operation {
    let (spec, progress) = (&operation.spec, &operation.progress);
    let step = |step: &Step| v1::OperationStep {
        name: step.name.clone(),
        state: v1::StepState::from(step.state).into(),
        message: step.message.clone(),
        attempts: step.attempts,
        start_time: step.start_time.map(timestamp),
        end_time: step.end_time.map(timestamp),
    };
    let error = progress.error.clone().map(|error| v1::OperationError {
        step: error.step,
        reason: error.reason,
        message: error.message,
    });
    let unbegun = || v1::OperationError {
        step: String::new(),
        reason: operation.state.to_string(),
        message: "it was cancelled before it began".into(),
    };
    v1::Operation {
        id: spec.id.to_string(),
        state: v1::OperationState::from(operation.state).into(),
        error: error.or_else(|| (operation.state == OperationState::Cancelled).then(unbegun)),
        kind: spec.task.kind.to_string(),
        cluster: render::text(spec.task.cluster.as_ref()),
        tenant: render::text(spec.task.tenant.as_ref()),
        subject: spec.task.subject.clone(),
        steps: progress.steps.iter().map(step).collect(),
        warnings: progress.warnings.clone(),
        cancel_requested: operation.is_cancel_requested,
        caller: spec.origin.caller.clone(),
        parent: render::text(spec.origin.parent),
        retry_of: render::text(spec.origin.retry_of),
        create_time: Some(timestamp(spec.create_time)),
        start_time: progress.start_time.map(timestamp),
        end_time: operation.end_time.map(timestamp),
    }
}

fn kind(text: &str) -> Result<OperationKind, String> {
    text.parse()
        .map_err(|_| format!("{} is none of {}", quote(text), OperationKind::VARIANTS.join(", ")))
}

impl Api {
    /// Runs `job`, which calls [`Desk::start`], once for each ticket, and wakes a worker.
    pub(super) async fn start_operation(
        &self,
        ticket: Option<Ticket>,
        job: impl FnOnce(&mut Desk, Timestamp) -> Result<Operation, Error> + Send + 'static,
    ) -> Result<v1::Operation, Error> {
        let start =
            move |desk: &mut Desk, now| desk.once(ticket, now, |desk| Ok(render(&job(desk, now)?)));
        let operation = self.leader.place(start).await?;
        self.wake(&operation.id);
        Ok(operation)
    }

    /// Tells a worker of an operation that has been committed. A sweep makes up for a lost word.
    pub(super) fn wake(&self, operation: &str) {
        if let Ok(id) = operation.parse() {
            let queue = self.queue.clone();
            tokio::spawn(async move { queue.publish(id).await });
        }
    }

    pub(super) async fn stored_operation(&self, id: &str) -> Result<Operation, Refusal> {
        let id: OperationId = parse::id(id, "operation", Reason::OperationNotFound)?;
        let missing =
            || Error::new(Reason::OperationNotFound, format!("there is no operation {id}"));
        Ok(self.store.operation(id).await?.ok_or_else(missing)?)
    }

    async fn feed_operation(
        self,
        id: String,
        mut feed: Feed<v1::WatchOperationResponse>,
    ) -> Result<(), Refusal> {
        let mut sent: Option<v1::Operation> = None;
        loop {
            let stored = self.stored_operation(&id).await?;
            let now = render(&stored);
            let is_news = |step: &&v1::OperationStep| {
                sent.as_ref().is_some_and(|sent| !sent.steps.contains(step))
            };
            let begun = now.steps.iter().filter(|step| step.start_time.is_some());
            let mut events: Vec<_> = begun.filter(is_news).map(|step| step.name.clone()).collect();
            if events.is_empty() && (feed.is_quiet() || sent.as_ref() != Some(&now)) {
                events.push(String::new());
            }
            for step in events {
                feed.send(v1::WatchOperationResponse { operation: Some(now.clone()), step }).await;
            }
            if !stored.state.is_live() {
                return Ok(());
            }
            sent = Some(now);
            sleep(POLL).await;
        }
    }
}

#[tonic::async_trait]
impl OperationService for Api {
    type WatchOperationStream = Watch<v1::WatchOperationResponse>;

    async fn get_operation(
        &self,
        request: Request<v1::GetOperationRequest>,
    ) -> Answer<v1::GetOperationResponse> {
        answer(async {
            let operation = self.stored_operation(&request.get_ref().id).await?;
            Ok(v1::GetOperationResponse { operation: Some(render(&operation)) })
        })
        .await
    }

    async fn list_operations(
        &self,
        request: Request<v1::ListOperationsRequest>,
    ) -> Answer<v1::ListOperationsResponse> {
        let request = request.into_inner();
        answer(async {
            let mut filter = OperationFilter {
                cluster: parse::optional(&request.cluster, "cluster")?,
                tenant: parse::optional(&request.tenant, "tenant")?,
                parent: parse::optional(&request.parent, "parent")?,
                ..OperationFilter::default()
            };
            if !request.kind.is_empty() {
                filter.kinds.push(kind(&request.kind).at("kind")?);
            }
            for number in &request.states {
                let state = parse::variant::<v1::OperationState>(*number, "states")?.known();
                let new = state.filter(|state| !filter.states.contains(state));
                filter.states.extend(new);
            }
            let query =
                v1::ListOperationsRequest { page_size: 0, page_token: String::new(), ..request };
            let page = Page::parse(request.page_size, &request.page_token, &query)?;
            let stored = self.store.operations(&filter, page.after, page.limit()).await?;
            let (operations, next_page_token) =
                page.fill(stored.iter().map(render), |o| o.id.clone());
            Ok(v1::ListOperationsResponse { operations, next_page_token })
        })
        .await
    }

    async fn watch_operation(
        &self,
        request: Request<v1::WatchOperationRequest>,
    ) -> Answer<Self::WatchOperationStream> {
        let (id, api) = (request.into_inner().id, self.clone());
        answer(async {
            self.stored_operation(&id).await?;
            Ok(self.open_watch(|feed| api.feed_operation(id, feed))?)
        })
        .await
    }

    async fn cancel_operation(
        &self,
        request: Request<v1::CancelOperationRequest>,
    ) -> Answer<v1::CancelOperationResponse> {
        let request = request.into_inner();
        answer(async {
            parse::ticket("CancelOperation", &request.request_id, &request)?;
            let id = Some(self.stored_operation(&request.id).await?.spec.id);
            let (itself, children) = (
                OperationFilter { id, ..Default::default() },
                OperationFilter { parent: id, ..Default::default() },
            );
            self.store
                .apply(vec![
                    self.store.cancel_operations(&itself),
                    self.store.cancel_operations(&children),
                ])
                .await?;
            let operation = self.stored_operation(&request.id).await?;
            self.note_cancelled_bootstrap(&operation).await?;
            Ok(v1::CancelOperationResponse { operation: Some(render(&operation)) })
        })
        .await
    }

    async fn retry_operation(
        &self,
        request: Request<v1::RetryOperationRequest>,
    ) -> Answer<v1::RetryOperationResponse> {
        let (caller, request) = Caller::of(request);
        answer(async {
            let ticket = parse::ticket("RetryOperation", &request.request_id, &request)?;
            let Operation { spec: old, state, .. } = self.stored_operation(&request.id).await?;
            if !matches!(state, OperationState::Failed | OperationState::Cancelled) {
                let problem = format!(
                    "only a failed or cancelled operation can be retried, and this one is {state}"
                );
                return Err(Error::new(Reason::ForbiddenTransition, problem).into());
            }
            let payload = self.store.operation_payload(old.id).await?;
            let origin = Origin { retry_of: Some(old.id), ..caller.origin() };
            let again = move |desk: &mut Desk, now| {
                if let Some(name) = &old.task.cluster
                    && old.cluster_id != Some(desk.ledger.cluster(name)?.id)
                {
                    let problem = format!("the cluster {name} has been registered anew since");
                    return Err(Error::new(Reason::ForbiddenTransition, problem));
                }
                desk.start(old.task, origin, payload, now)
            };
            Ok(v1::RetryOperationResponse {
                operation: Some(self.start_operation(ticket, again).await?),
            })
        })
        .await
    }
}
