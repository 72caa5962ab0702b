//! The audit log: writing it, listing it, and deleting what is old.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use berth_access::Owner;
use berth_model::{AtField, Error, Timestamp, quote};
use berth_proto::{timestamp, v1};
use berth_runtime::Process;
use berth_store::{AuditKeys, Store};
use prost::Message;
use tokio::time::{sleep, timeout};
use tonic::{Code, Status};
use tonic_types::StatusExt;
use uuid::Uuid;

use super::{Caller, Identity, decode, new_id};
use crate::api::layer::name_of;
use crate::api::paging::Page;
use crate::api::status::Refusal;
use crate::api::{Api, parse, render};

/// An answer waits this long for its outcome to be recorded.
const CLOSE_LIMIT: Duration = Duration::from_secs(2);
const SWEEP_EVERY: Duration = Duration::from_mins(10);

/// One call's event.
pub(super) struct Entry {
    id: Uuid,
    keys: AuditKeys,
    event: v1::AuditEvent,
}

impl Entry {
    pub(super) fn new(
        method: &str,
        caller: Caller,
        identity: &Identity,
        Owner { tenant, cluster, .. }: Owner,
        request: BTreeMap<String, String>,
    ) -> Result<Self, Error> {
        let id = new_id()?;
        let event = v1::AuditEvent {
            id: id.to_string(),
            create_time: Some(timestamp(berth_runtime::now())),
            caller: caller.to_string(),
            token_id: identity.token_id().unwrap_or_default(),
            by_worker: matches!(identity, Identity::Worker),
            method: method.into(),
            cluster: render::text(cluster.as_ref()),
            tenant: render::text(tenant.as_ref()),
            request,
            ..Default::default()
        };
        let (caller, method) = (Some(caller.name().into()), Some(method.into()));
        Ok(Self { id, keys: AuditKeys { caller, method, cluster, tenant }, event })
    }

    pub(super) async fn save(&self, store: &Store) -> Result<(), Refusal> {
        Ok(store.put_audit_event(self.id, self.keys.clone(), self.event.encode_to_vec()).await?)
    }

    /// Adds the outcome. What has been done is answered even if that fails.
    pub(super) async fn close(mut self, store: &Store, refusal: Option<&Status>) {
        self.event.code = name_of(refusal.map_or(Code::Ok, Status::code)).into();
        let info = refusal.and_then(StatusExt::get_details_error_info);
        self.event.reason = info.map(|info| info.reason).unwrap_or_default();
        let v1::AuditEvent { id, caller, method, cluster, tenant, code, .. } = &self.event;
        tracing::info!(target: berth_telemetry::AUDIT, %id, %caller, %method, cluster, tenant, %code, "audited");

        let store = store.clone();
        // A task of its own, which a caller that leaves does not stop.
        timeout(CLOSE_LIMIT, tokio::spawn(async move { self.save(&store).await })).await.ok();
    }
}

pub(super) async fn list(
    store: &Store,
    request: v1::ListAuditEventsRequest,
) -> Result<v1::ListAuditEventsResponse, Refusal> {
    let mut audited = berth_access::rpcs().filter(|rpc| rpc.is_audited());
    if !request.method.is_empty() && !audited.any(|rpc| rpc.name() == request.method) {
        let problem =
            format!("{} is not an audited RPC, such as DeleteCluster", quote(&request.method));
        return Err(Error::invalid("method", problem).into());
    }
    if request.caller.contains(|c: char| c == '@' || c.is_control()) {
        return Err(Error::invalid("caller", "must be a token's name, with no address").into());
    }
    let filter = AuditKeys {
        caller: parse::optional(&request.caller, "caller")?,
        method: parse::optional(&request.method, "method")?,
        cluster: parse::optional(&request.cluster, "cluster")?,
        tenant: parse::optional(&request.tenant, "tenant")?,
    };
    let start = request.start_time.map(SystemTime::try_from).transpose().at("start_time")?;
    let start = start.map(Timestamp::from).unwrap_or_default();
    let query = v1::ListAuditEventsRequest { page_size: 0, page_token: String::new(), ..request };
    let page = Page::parse(request.page_size, &request.page_token, &query)?;

    let bodies = store.audit_events(&filter, start, page.after, page.limit()).await?;
    let events = bodies.iter().map(|body| decode::<v1::AuditEvent>(body));
    let (events, next_page_token) =
        page.fill(events.collect::<Result<Vec<_>, _>>()?, |event| event.id.clone());
    Ok(v1::ListAuditEventsResponse { events, next_page_token })
}

pub(super) fn start_sweep(process: &mut Process, api: &Api, retention: Duration) {
    let (store, leader) = (api.store.clone(), api.leader.clone());
    process.spawn_until_shutdown("sweep of the audit log", async move {
        loop {
            sleep(SWEEP_EVERY).await;
            if leader.is_here()
                && let Err(error) = store.sweep_audit_events(berth_runtime::now() - retention).await
            {
                tracing::warn!(%error, "cannot delete old audit events");
            }
        }
    });
}
