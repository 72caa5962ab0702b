//! `TenantService`.

mod sweep;
mod workers;

use berth_model::operation::{OperationKind, Task};
use berth_model::{AtField, Error, TenantName};
use berth_proto::internal::suspension_service_server::SuspensionServiceServer;
use berth_proto::v1::tenant_service_server::{TenantService, TenantServiceServer};
use berth_proto::{timestamp, v1};
use berth_scheduler::TenantStatus;
use berth_store::OperationFilter;
use berth_suspension::Direction;
use prost::Message;
use tonic::Request;

use super::layer::Caller;
use super::paging::Page;
use super::status::answer;
use super::{Answer, Api, Host, operations, parse, render};
use crate::leader::{Desk, Ticket};

/// What a suspend cancels, besides the resumes before it.
const OF_ENVIRONMENTS: [OperationKind; 4] = [
    OperationKind::DeployEnvironment,
    OperationKind::PauseEnvironment,
    OperationKind::ResumeEnvironment,
    OperationKind::DeleteEnvironment,
];

pub(super) fn serve(host: &mut Host<'_>, api: &Api) -> anyhow::Result<()> {
    serve!(host, TenantServiceServer, api);
    serve!(host, SuspensionServiceServer, api);
    sweep::start(host.process, api, host.settings.tenant_sweep_interval);
    Ok(())
}

fn describe(TenantStatus { tenant, used }: TenantStatus) -> v1::Tenant {
    let state =
        if tenant.is_suspended { v1::TenantState::Suspended } else { v1::TenantState::Active };
    v1::Tenant {
        name: tenant.name.to_string(),
        quota: tenant.quota.quantities(),
        used: used.quantities(),
        object_storage_user: render::text(tenant.storage_user.as_ref()),
        state: state.into(),
        generation: tenant.generation,
        lagging_clusters: tenant.lagging.iter().map(ToString::to_string).collect(),
        suspend_time: tenant.suspend_time.map(timestamp),
        etag: tenant.etag(),
    }
}

/// A request to suspend or resume.
struct Turn {
    tenant: TenantName,
    direction: Direction,
    is_forced: bool,
    caller: Caller,
}

impl Api {
    /// The new state, the cancelling of what goes against it, and its operation are one commit.
    async fn turn<R: Message + Default + 'static>(
        &self,
        Turn { tenant, direction, is_forced, caller }: Turn,
        ticket: Option<Ticket>,
        reply: fn(Option<v1::Operation>, Option<v1::Tenant>) -> R,
    ) -> Result<R, Error> {
        let (store, origin) = (self.store.clone(), caller.origin());
        let job = move |desk: &mut Desk, now| {
            let mut started = None;
            let reply = desk.once(ticket, now, |desk| {
                let task = Task::for_tenant(direction.in_fleet(), tenant.clone(), None);
                let operation = operations::render(&desk.start(task, origin, None, now)?);
                let mut cancel = |kinds: &[OperationKind], subject| {
                    desk.write(store.cancel_operations(&OperationFilter {
                        tenant: Some(tenant.clone()),
                        kinds: kinds.into(),
                        subject,
                        // A later request may be in the same commit.
                        before: operation.id.parse().ok(),
                        ..OperationFilter::default()
                    }));
                };
                let opposite = direction.opposite();
                cancel(&[opposite.in_fleet(), opposite.in_namespaces()], Some(String::new()));
                match direction {
                    Direction::Suspend => {
                        cancel(&OF_ENVIRONMENTS, None);
                        desk.ledger.suspend_tenant(&tenant, now);
                    }
                    Direction::Resume => desk.ledger.resume_tenant(&tenant, is_forced),
                }
                started = Some(operation.id.clone());
                Ok(reply(Some(operation), Some(describe(desk.ledger.tenant(&tenant)))))
            })?;
            Ok((reply, started))
        };
        let (reply, started) = self.leader.call(job).await?;
        started.iter().for_each(|id: &String| self.wake(id));
        Ok(reply)
    }
}

#[tonic::async_trait]
impl TenantService for Api {
    async fn get_tenant(
        &self,
        request: Request<v1::GetTenantRequest>,
    ) -> Answer<v1::GetTenantResponse> {
        answer(async {
            let name = request.get_ref().name.parse().at("name")?;
            let status = self.leader.call(move |desk, _| Ok(desk.ledger.tenant(&name))).await?;
            Ok(v1::GetTenantResponse { tenant: Some(describe(status)) })
        })
        .await
    }

    async fn list_tenants(
        &self,
        request: Request<v1::ListTenantsRequest>,
    ) -> Answer<v1::ListTenantsResponse> {
        let request = request.into_inner();
        answer(async {
            let state: v1::TenantState = parse::variant(request.state, "state")?;
            let query = v1::ListTenantsRequest { state: request.state, ..Default::default() };
            let page = Page::<TenantName>::parse(request.page_size, &request.page_token, &query)?;
            let is_wanted = move |TenantStatus { tenant, .. }: &TenantStatus| {
                state == v1::TenantState::Unspecified
                    || tenant.is_suspended == (state == v1::TenantState::Suspended)
            };
            let list = move |desk: &mut Desk, _| {
                let rest = desk.ledger.tenants(page.after.clone()).filter(is_wanted);
                let (tenants, next_page_token) = page.fill(rest.map(describe), |t| t.name.clone());
                Ok(v1::ListTenantsResponse { tenants, next_page_token })
            };
            Ok(self.leader.call(list).await?)
        })
        .await
    }

    async fn update_tenant(
        &self,
        request: Request<v1::UpdateTenantRequest>,
    ) -> Answer<v1::UpdateTenantResponse> {
        let request = request.into_inner();
        answer(async {
            let ticket = parse::ticket("UpdateTenant", &request.request_id, &request)?;
            let given = request.tenant.unwrap_or_default();
            let (name, etag) = (given.name.parse().at("tenant.name")?, given.etag.clone());
            let patch = parse::tenant_patch(given, request.update_mask.into())?;
            let update = move |desk: &mut Desk, now| {
                desk.once(ticket, now, |desk| {
                    desk.ledger.update_tenant(&name, &etag, patch)?;
                    Ok(v1::UpdateTenantResponse {
                        tenant: Some(describe(desk.ledger.tenant(&name))),
                    })
                })
            };
            Ok(self.leader.call(update).await?)
        })
        .await
    }

    async fn suspend_tenant(
        &self,
        request: Request<v1::SuspendTenantRequest>,
    ) -> Answer<v1::SuspendTenantResponse> {
        let (caller, request) = Caller::of(request);
        answer(async {
            let ticket = parse::ticket("SuspendTenant", &request.request_id, &request)?;
            let tenant = request.name.parse().at("name")?;
            let turn = Turn { tenant, direction: Direction::Suspend, is_forced: false, caller };
            let reply = |operation, tenant| v1::SuspendTenantResponse { operation, tenant };
            Ok(self.turn(turn, ticket, reply).await?)
        })
        .await
    }

    async fn resume_tenant(
        &self,
        request: Request<v1::ResumeTenantRequest>,
    ) -> Answer<v1::ResumeTenantResponse> {
        let (caller, request) = Caller::of(request);
        answer(async {
            let ticket = parse::ticket("ResumeTenant", &request.request_id, &request)?;
            let tenant = request.name.parse().at("name")?;
            let turn =
                Turn { tenant, direction: Direction::Resume, is_forced: request.force, caller };
            let reply = |operation, tenant| v1::ResumeTenantResponse { operation, tenant };
            Ok(self.turn(turn, ticket, reply).await?)
        })
        .await
    }
}
