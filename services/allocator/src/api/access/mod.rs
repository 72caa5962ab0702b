//! Access control. The [`Gate`] finds out who is calling, on the replica that is called; the guard
//! judges and audits the call, on the replica that serves it.

mod audit;
mod caller;
mod directory;
mod gate;
mod guard;
mod tokens;

use std::sync::Arc;
use std::time::SystemTime;

use berth_model::{Error, Reason};
use berth_proto::v1;
use berth_proto::v1::access_service_server::{AccessService, AccessServiceServer};
use berth_store::Store;
use tonic::Request;
use uuid::Uuid;

pub(super) use self::caller::{Caller, Identity};
use self::directory::Directory;
pub(super) use self::gate::Gate;
use self::guard::GuardLayer;
pub use self::tokens::create_first_token;
use super::status::answer;
use super::{Answer, Api, Host};
use crate::transport::Policy;

/// `AccessService`.
#[derive(Clone)]
struct Access {
    store: Store,
    directory: Arc<Directory>,
    policy: Policy,
}

/// Adds the service and its tasks, and returns the two parts that every call must pass.
pub(super) fn serve(host: &mut Host, api: &Api, policy: Policy) -> (Gate, GuardLayer) {
    let store = api.store.clone();
    let directory = Directory::start(host.process, policy.needs_token);
    audit::start_sweep(host.process, api, host.settings.access.audit_retention);
    let access = Access { store: store.clone(), directory: Arc::clone(&directory), policy };
    serve!(host, AccessServiceServer, access);
    (Gate::new(store, Arc::clone(&directory), policy), GuardLayer::new(api.clone(), directory))
}

fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|_| Error::new(Reason::Internal, "the system gave no random bytes"))?;
    Ok(bytes)
}

/// A version 7 UUID, which sorts by time even within a millisecond.
fn new_id() -> Result<Uuid, Error> {
    let micros = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
    let mut rest = random::<10>()?;
    rest[..2].copy_from_slice(&((micros % 1000) as u16).to_be_bytes());
    Ok(uuid::Builder::from_unix_timestamp_millis((micros / 1000) as u64, &rest).into_uuid())
}

fn decode<M: prost::Message + Default>(body: &[u8]) -> Result<M, Error> {
    M::decode(body).map_err(|error| {
        Error::new(Reason::Internal, format!("a stored record cannot be read: {error}"))
    })
}

#[tonic::async_trait]
impl AccessService for Access {
    async fn create_token(
        &self,
        request: Request<v1::CreateTokenRequest>,
    ) -> Answer<v1::CreateTokenResponse> {
        let (caller, request) = Caller::of(request);
        answer(self.create(request, caller)).await
    }

    async fn list_tokens(
        &self,
        request: Request<v1::ListTokensRequest>,
    ) -> Answer<v1::ListTokensResponse> {
        answer(self.list(request.into_inner())).await
    }

    async fn revoke_token(
        &self,
        request: Request<v1::RevokeTokenRequest>,
    ) -> Answer<v1::RevokeTokenResponse> {
        answer(self.revoke(request.into_inner())).await
    }

    async fn list_audit_events(
        &self,
        request: Request<v1::ListAuditEventsRequest>,
    ) -> Answer<v1::ListAuditEventsResponse> {
        answer(audit::list(&self.store, request.into_inner())).await
    }
}
