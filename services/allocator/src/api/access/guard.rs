//! The layer that holds a call to its RPC's rule, audits it, and ends a watch with its token.

use std::future::ready;
use std::sync::Arc;
use std::task::{Context, Poll};

use berth_access::{Grant, Owner, Record, Rpc};
use berth_model::{Error, Reason};
use futures::future::{BoxFuture, Either};
use futures::{StreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use prost::Message;
use prost::bytes::Bytes;
use prost_reflect::DynamicMessage;
use tonic::Status;
use tonic::body::Body;
use tower::{Layer, Service, ServiceExt};

use super::audit::Entry;
use super::directory::Directory;
use super::{Caller, Identity};
use crate::api::status::Refusal;
use crate::api::{Api, MAX_REQUEST_BYTES, parse};
use crate::leader::Desk;

type Request = http::Request<Body>;
type Response = http::Response<Body>;

/// Before a gRPC message: whether it is compressed, and its length.
const PREFIX: usize = 5;

#[derive(Clone)]
pub(in crate::api) struct GuardLayer(Arc<Shared>);

struct Shared {
    api: Api,
    directory: Arc<Directory>,
}

impl GuardLayer {
    pub(super) fn new(api: Api, directory: Arc<Directory>) -> Self {
        Self(Arc::new(Shared { api, directory }))
    }
}

impl<S> Layer<S> for GuardLayer {
    type Service = Guard<S>;

    fn layer(&self, inner: S) -> Guard<S> {
        Guard { inner, shared: Arc::clone(&self.0) }
    }
}

#[derive(Clone)]
pub(in crate::api) struct Guard<S> {
    inner: S,
    shared: Arc<Shared>,
}

impl<S> Service<Request> for Guard<S>
where
    S: Service<Request, Response = Response, Future: Send, Error: Send> + Clone + Send + 'static,
{
    type Response = Response;
    type Error = S::Error;
    type Future = Either<S::Future, BoxFuture<'static, Result<Response, S::Error>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let refuse = |status: Status| -> Self::Future {
            Either::Right(Box::pin(ready(Ok(status.into_http()))))
        };
        let Some(identity) = request.extensions().get::<Identity>().cloned() else {
            return refuse(Status::internal("the caller has not been identified"));
        };
        let (path, has_token) = (request.uri().path(), matches!(identity, Identity::Token(_)));
        let Some(rpc) = berth_access::rpc(path) else {
            return match has_token && !path.starts_with("/grpc.reflection.") {
                true => refuse(without_rule(path)),
                false => Either::Left(self.inner.call(request)),
            };
        };
        if !rpc.is_audited() {
            if let Err(error) = rpc.admit(identity.grant()) {
                return refuse(Refusal::from(error).into());
            }
            if !(rpc.depends_on_request(identity.grant()) || has_token && rpc.is_watch()) {
                return Either::Left(self.inner.call(request));
            }
        }
        let (inner, shared) = (self.inner.clone(), Arc::clone(&self.shared));
        Either::Right(Box::pin(async move {
            let (request, entry) = match shared.examine(rpc, &identity, request).await {
                Ok(allowed) => allowed,
                Err(status) => return Ok(status.into_http()),
            };
            let response = inner.oneshot(request).await?;
            if let Some(entry) = entry {
                let status = Status::from_header_map(response.headers());
                entry.close(&shared.api.store, status.as_ref()).await;
            }
            Ok(match identity {
                Identity::Token(token) if rpc.is_watch() => response.map(|body| {
                    until(body, async move { shared.directory.end_of(token.id).await })
                }),
                _ => response,
            })
        }))
    }
}

fn without_rule(path: &str) -> Status {
    if !berth_proto::is_method(path.trim_start_matches('/')) {
        return Status::unimplemented("there is no such RPC");
    }
    Refusal::from(Error::new(Reason::PermissionDenied, "no role may call this RPC")).into()
}

impl Shared {
    /// Returns the request to serve, and its entry in the audit log if it has one.
    async fn examine(
        &self,
        rpc: &Rpc,
        identity: &Identity,
        request: Request,
    ) -> Result<(Request, Option<Entry>), Status> {
        let (grant, (parts, body)) = (identity.grant(), request.into_parts());
        let mut message = read(rpc, body).await?;
        let stored = match rpc.reference(&message) {
            Some((record, id)) => self.owner(record, &id).await.map(Some),
            None => Ok(None),
        };
        let owner = stored.as_ref().ok().and_then(Option::as_ref);
        let entry = rpc.is_audited().then(|| {
            let caller = parts.extensions.get::<Caller>().copied().unwrap_or_default();
            let (subject, fields) =
                (rpc.subject(&message, owner), berth_access::summarise(&message));
            Entry::new(rpc.name(), caller, identity, subject, fields)
        });
        let entry = entry.transpose().map_err(Refusal::from)?;

        let verdict = self.judge(rpc, grant, &mut message, stored).await.map_err(Status::from);
        match (verdict, entry) {
            (Err(status), Some(entry)) => {
                entry.close(&self.api.store, Some(&status)).await;
                Err(status)
            }
            (Err(status), None) => Err(status),
            (Ok(()), entry) => {
                if let Some(entry) = &entry {
                    // What cannot be recorded is not done.
                    entry.save(&self.api.store).await?;
                }
                // Encoded afresh, so that the handler gets exactly what was judged.
                Ok((Request::from_parts(parts, framed(&message)), entry))
            }
        }
    }

    async fn judge(
        &self,
        rpc: &Rpc,
        grant: &Grant,
        message: &mut DynamicMessage,
        stored: Result<Option<Owner>, Refusal>,
    ) -> Result<(), Refusal> {
        rpc.admit(grant)?;
        if !rpc.depends_on_request(grant) {
            return Ok(());
        }
        rpc.check(grant, message, stored?.as_ref())?;
        if let Some(namespace) = rpc.claimed_namespace(message) {
            let grant = grant.clone();
            let check = move |desk: &mut Desk, _| {
                if desk.ledger.tenants_in(&namespace).all(|tenant| grant.covers_tenant(tenant)) {
                    return Ok(());
                }
                let problem = format!("{namespace} is in use by an allocation of someone else's");
                Err(Error::new(Reason::PermissionDenied, problem).at("namespace"))
            };
            self.api.leader.call(check).await?;
        }
        Ok(())
    }

    async fn owner(&self, record: Record, id: &str) -> Result<Owner, Refusal> {
        Ok(match record {
            Record::Allocation => {
                let id = parse::allocation_id(id)?;
                let found = self.api.store.allocation(id).await?;
                let found = found.ok_or_else(|| Error::no_allocation(id))?;
                let tenant = found.workload.tenant.clone();
                Owner { tenant, cluster: Some(found.cluster), kind: None }
            }
            Record::Decision => {
                let id = parse::id(id, "decision", Reason::DecisionNotFound)?;
                let found = self.api.stored_decision(id).await?;
                let (tenant, cluster) = (found.tenant.parse().ok(), found.cluster.parse().ok());
                Owner { tenant, cluster, kind: None }
            }
            Record::Operation => {
                let task = self.api.stored_operation(id).await?.spec.task;
                Owner { tenant: task.tenant, cluster: task.cluster, kind: Some(task.kind) }
            }
        })
    }
}

/// A request's one message.
async fn read(rpc: &Rpc, mut body: Body) -> Result<DynamicMessage, Status> {
    let invalid = |problem: String| Status::from(Refusal::from(Error::invalid("request", problem)));
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        bytes.extend_from_slice(frame?.data_ref().map_or(&[], |data| &data[..]));
        if bytes.len() > PREFIX + MAX_REQUEST_BYTES {
            return Err(invalid(format!("is over {} MiB", MAX_REQUEST_BYTES >> 20)));
        }
    }
    match bytes.split_first_chunk::<PREFIX>() {
        Some(([0, length @ ..], message))
            if u32::from_be_bytes(*length) as usize == message.len() =>
        {
            let message = DynamicMessage::decode(rpc.input(), message);
            message.map_err(|error| invalid(format!("cannot be decoded: {error}")))
        }
        Some(([1, ..], _)) => Err(Status::unimplemented("requests may not be compressed")),
        _ => Err(invalid("is not one whole message".into())),
    }
}

fn framed(message: &DynamicMessage) -> Body {
    let message = message.encode_to_vec();
    let length = u32::try_from(message.len()).unwrap_or(u32::MAX).to_be_bytes();
    Body::new(Full::new(Bytes::from([&[0], &length[..], &message].concat())))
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
            Err(error) => (Ok(Frame::trailers(Refusal::from(error).into_trailers())), None),
        })
    })))
}
