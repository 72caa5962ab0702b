//! Writes the audit log.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_access::Owner;
use berth_control::Caller;
use berth_model::Error;
use berth_proto::{timestamp, v1};
use berth_store::{AuditKeys, Store};
use prost::Message;
use tokio::time::timeout;
use tonic::{Code, Status};
use tonic_types::StatusExt;
use uuid::Uuid;

use super::{Identity, new_id};
use crate::api::middleware::name_of;
use crate::api::render;

/// An answer waits this long for its outcome to be recorded.
const CLOSE_LIMIT: Duration = Duration::from_secs(2);

/// One call's event.
pub(crate) struct AuditEntry {
    id: Uuid,
    keys: AuditKeys,
    event: v1::AuditEvent,
}

impl AuditEntry {
    pub(crate) fn new(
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

    pub(crate) async fn save(&self, store: &Store) -> Result<(), Error> {
        Ok(store.put_audit_event(self.id, self.keys.clone(), self.event.encode_to_vec()).await?)
    }

    /// Adds the outcome. What has been done is answered even if that fails.
    pub(crate) async fn close(mut self, store: &Store, refusal: Option<&Status>) {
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
