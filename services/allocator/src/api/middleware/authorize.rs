//! Holds a call to its RPC's rule, audits it, and ends a watch with its token.

use std::sync::Arc;

use berth_access::{Grant, Owner, Record, Rpc};
use berth_control::Caller;
use berth_model::{Error, Reason, TenantName};
use futures::{StreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyStream, Full, StreamBody};
use prost::Message;
use prost_reflect::DynamicMessage;
use tonic::Status;
use tonic::body::Body;

use super::{Middleware, PREFIX, Request, Response, collect, framed};
use crate::api::access::{AuditEntry, Identity};
use crate::api::status::{status, trailers};
use crate::api::{Api, parse};

/// Judges a call as far as that needs no look at its request. Returns its RPC if it does need one.
pub(super) fn by_method(
    rpc: Option<&'static Rpc>,
    path: &str,
    identity: &Identity,
) -> Result<Option<&'static Rpc>, Status> {
    let has_token = matches!(identity, Identity::Token(_));
    match rpc {
        // Its refusals are audited too.
        Some(rpc) if rpc.is_audited() => Ok(Some(rpc)),
        Some(rpc) => {
            rpc.admit(identity.grant()).map_err(status)?;
            let needs_more =
                rpc.depends_on_request(identity.grant()) || has_token && rpc.is_watch();
            Ok(needs_more.then_some(rpc))
        }
        None if !has_token || path.starts_with("/grpc.reflection.") => Ok(None),
        None if berth_proto::is_method(path.trim_start_matches('/')) => {
            Err(status(Error::new(Reason::PermissionDenied, "no role may call this RPC")))
        }
        None => Err(Status::unimplemented("there is no such RPC")),
    }
}

impl Middleware {
    pub(super) async fn examine_and_handle(
        &self,
        rpc: &Rpc,
        request: Request,
        caller: Caller,
        identity: Identity,
    ) -> Result<Response, Status> {
        let (api, grant, (parts, body)) = (&self.api, identity.grant(), request.into_parts());
        let mut message = read(rpc, body).await?;
        let stored = match rpc.reference(&message) {
            Some((record, id)) => api.owner(record, &id).await.map(Some),
            None => Ok(None),
        };
        let owner = stored.as_ref().ok().cloned().flatten();
        // It comes first, since it fills in a tenant that the token implies.
        let verdict = api.judge(rpc, grant, &mut message, stored).await;
        let entry = rpc.is_audited().then(|| {
            let subject = rpc.subject(&message, owner.as_ref());
            AuditEntry::new(
                rpc.name(),
                caller,
                &identity,
                subject,
                berth_access::summarise(&message),
            )
        });
        let (entry, store) = (entry.transpose().map_err(status)?, &api.control.store);

        let response = match verdict {
            Ok(()) => {
                if let Some(entry) = &entry {
                    // What cannot be recorded is not done.
                    entry.save(store).await.map_err(status)?;
                }
                // Encoded afresh, so that the handler gets exactly what was judged.
                let body = Body::new(Full::new(framed(&message.encode_to_vec())));
                self.handle(Request::from_parts(parts, body)).await
            }
            Err(refusal) => status(refusal).into_http(),
        };
        if let Some(entry) = entry {
            entry.close(store, Status::from_header_map(response.headers()).as_ref()).await;
        }
        let tokens = Arc::clone(&api.tokens);
        Ok(match identity {
            Identity::Token(token) if rpc.is_watch() => {
                response.map(|body| until(body, async move { tokens.end_of(token.id).await }))
            }
            _ => response,
        })
    }
}

impl Api {
    async fn judge(
        &self,
        rpc: &Rpc,
        grant: &Grant,
        message: &mut DynamicMessage,
        stored: Result<Option<Owner>, Error>,
    ) -> Result<(), Error> {
        rpc.admit(grant)?;
        if !rpc.depends_on_request(grant) {
            return Ok(());
        }
        rpc.check(grant, message, stored?.as_ref())?;
        let Some((namespace, field)) = rpc.claimed_namespace(message) else { return Ok(()) };
        let is_covered = |tenant: Option<&TenantName>| grant.covers_tenant(tenant);
        self.control.check_claim(namespace, field, is_covered).await
    }

    async fn owner(&self, record: Record, id: &str) -> Result<Owner, Error> {
        Ok(match record {
            Record::Allocation => {
                let id = parse::allocation_id(id)?;
                let found = self.control.allocation(id).await?;
                let tenant = found.workload.tenant.clone();
                Owner { tenant, cluster: Some(found.cluster), kind: None }
            }
            Record::Decision => {
                let id = parse::decision_id(id)?;
                let found = self.control.decision(id).await?;
                let (tenant, cluster) = (found.tenant.parse().ok(), found.cluster.parse().ok());
                Owner { tenant, cluster, kind: None }
            }
            Record::Operation => {
                let task = self.control.operation(parse::operation_id(id)?).await?.spec.task;
                Owner { tenant: task.tenant, cluster: task.cluster, kind: Some(task.kind) }
            }
        })
    }
}

/// A request's one message.
async fn read(rpc: &Rpc, body: Body) -> Result<DynamicMessage, Status> {
    let invalid = |problem: String| status(Error::invalid("request", problem));
    let bytes = collect(body).await?;
    match bytes.split_first_chunk::<PREFIX>() {
        Some(([0, length @ ..], message))
            if u32::from_be_bytes(*length) as usize == message.len() =>
        {
            let message = DynamicMessage::decode(rpc.input(), message);
            message.map_err(|error| invalid(format!("cannot be decoded: {error}")))
        }
        Some(([1, ..], _)) => Err(invalid("is compressed, but has no grpc-encoding".into())),
        _ => Err(invalid("is not one whole message".into())),
    }
}

/// Passes a stream on until `end`, whose error it then ends with.
fn until(body: Body, end: impl Future<Output = Error> + Send + 'static) -> Body {
    if http_body::Body::is_end_stream(&body) {
        return body;
    }
    let running = Some((BodyStream::new(body), Box::pin(end)));
    Body::new(StreamBody::new(stream::unfold(running, |running| async {
        let (mut frames, mut end) = running?;
        let next = tokio::select! {
            biased;
            error = &mut end => Err(error),
            frame = frames.next() => Ok(frame?),
        };
        Some(match next {
            Ok(frame) => (frame, Some((frames, end))),
            Err(error) => (Ok(Frame::trailers(trailers(error))), None),
        })
    })))
}
