//! Tenants, and their environments.

use berth_model::environment::Revision;
use berth_proto::{timestamp, v1};
use berth_scheduler::TenantStatus;

use super::{text, texts};

pub(crate) fn tenant(TenantStatus { tenant, used }: &TenantStatus) -> v1::Tenant {
    let state =
        if tenant.is_suspended { v1::TenantState::Suspended } else { v1::TenantState::Active };
    v1::Tenant {
        name: tenant.name.to_string(),
        quota: tenant.quota.quantities(),
        pools: texts(&tenant.pools),
        max_priority: tenant.queueing.max_priority,
        share: tenant.queueing.share.and_then(|it| it.get().try_into().ok()).unwrap_or(0),
        used: used.quantities(),
        object_storage_user: text(tenant.storage_user.as_ref()),
        state: state.into(),
        generation: tenant.generation,
        lagging_clusters: texts(&tenant.lagging),
        suspend_time: tenant.suspend_time.map(timestamp),
        etag: tenant.etag(),
    }
}

pub(crate) fn revision(revision: &Revision, current: Option<u32>) -> v1::Revision {
    let (state, message) = match &revision.outcome {
        None => (v1::RevisionState::Deploying, ""),
        Some(Ok(())) if current == Some(revision.number) => (v1::RevisionState::Current, ""),
        Some(Ok(())) => (v1::RevisionState::Superseded, ""),
        Some(Err(why)) => (v1::RevisionState::Failed, why.as_str()),
    };
    v1::Revision {
        number: revision.number,
        state: state.into(),
        message: message.into(),
        operation_id: revision.operation.to_string(),
        restores: revision.restores.unwrap_or(0),
        create_time: Some(timestamp(revision.create_time)),
    }
}
