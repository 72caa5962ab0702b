//! `EnvironmentService`.

mod changes;
mod credentials;
mod reads;
mod sweep;

use berth_environments::PodSecurity;
use berth_model::operation::OperationKind;
use berth_proto::v1;
use berth_proto::v1::environment_service_server::{EnvironmentService, EnvironmentServiceServer};
use tonic::Request;

pub(super) use self::sweep::Granted;
use super::layer::Caller;
use super::status::answer;
use super::{Answer, Api, Host, parse};

#[derive(Clone)]
struct Environments {
    api: Api,
    pod_security: PodSecurity,
}

pub(super) fn serve(host: &mut Host<'_>, api: &Api) -> anyhow::Result<()> {
    let service = Environments { api: api.clone(), pod_security: host.settings.pod_security };
    serve!(host, EnvironmentServiceServer, service);
    host.process.spawn_until_shutdown("sweep of namespaces", api.clone().sweep_namespaces());
    Ok(())
}

/// The body of a call that only names an environment, and starts an operation of one kind on it.
macro_rules! change {
    ($service:ident, $request:ident, $kind:ident => $response:ident) => {{
        let (caller, request) = Caller::of($request);
        answer(async {
            let ticket = parse::ticket(stringify!($kind), &request.request_id, &request)?;
            let order = $service.order(&request.tenant, &request.name, request.timeout)?;
            let operation = $service.change(OperationKind::$kind, order, ticket, caller).await?;
            Ok(v1::$response { operation: Some(operation) })
        })
        .await
    }};
}

#[tonic::async_trait]
impl EnvironmentService for Environments {
    async fn deploy_environment(
        &self,
        request: Request<v1::DeployEnvironmentRequest>,
    ) -> Answer<v1::DeployEnvironmentResponse> {
        let (caller, request) = Caller::of(request);
        answer(self.deploy(request, caller)).await
    }

    async fn restore_environment(
        &self,
        request: Request<v1::RestoreEnvironmentRequest>,
    ) -> Answer<v1::RestoreEnvironmentResponse> {
        let (caller, request) = Caller::of(request);
        answer(self.restore(request, caller)).await
    }

    async fn pause_environment(
        &self,
        request: Request<v1::PauseEnvironmentRequest>,
    ) -> Answer<v1::PauseEnvironmentResponse> {
        change!(self, request, PauseEnvironment => PauseEnvironmentResponse)
    }

    async fn resume_environment(
        &self,
        request: Request<v1::ResumeEnvironmentRequest>,
    ) -> Answer<v1::ResumeEnvironmentResponse> {
        change!(self, request, ResumeEnvironment => ResumeEnvironmentResponse)
    }

    async fn delete_environment(
        &self,
        request: Request<v1::DeleteEnvironmentRequest>,
    ) -> Answer<v1::DeleteEnvironmentResponse> {
        change!(self, request, DeleteEnvironment => DeleteEnvironmentResponse)
    }

    async fn get_environment(
        &self,
        request: Request<v1::GetEnvironmentRequest>,
    ) -> Answer<v1::GetEnvironmentResponse> {
        let v1::GetEnvironmentRequest { tenant, name } = request.into_inner();
        answer(async {
            let environment = reads::render(&self.api.stored_environment(&tenant, &name).await?);
            Ok(v1::GetEnvironmentResponse { environment: Some(environment) })
        })
        .await
    }

    async fn list_environments(
        &self,
        request: Request<v1::ListEnvironmentsRequest>,
    ) -> Answer<v1::ListEnvironmentsResponse> {
        answer(self.api.stored_environments(request.into_inner())).await
    }

    async fn list_revisions(
        &self,
        request: Request<v1::ListRevisionsRequest>,
    ) -> Answer<v1::ListRevisionsResponse> {
        answer(self.api.stored_revisions(request.into_inner())).await
    }

    async fn issue_credentials(
        &self,
        request: Request<v1::IssueCredentialsRequest>,
    ) -> Answer<v1::IssueCredentialsResponse> {
        answer(self.issue(request.into_inner())).await
    }
}
