//! The layer that holds a call to its RPC's rule, audits it, and ends a watch with its token.

use std::future::ready;
use std::sync::Arc;
use std::task::{Context, Poll};

use berth_access::{Grant, Owner, Record, Rpc};
use berth_control::Caller;
use berth_model::{Error, Reason, TenantName};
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

use crate::api::access::{AuditEntry, Identity};
use crate::api::status::{status, trailers};
use crate::api::{Api, MAX_REQUEST_BYTES, parse};

type Request = http::Request<Body>;
type Response = http::Response<Body>;

/// Before a gRPC message: whether it is compressed, and its length.
const PREFIX: usize = 5;

#[derive(Clone)]
pub(crate) struct AuthorizeLayer(pub(crate) Arc<Api>);

impl<S> Layer<S> for AuthorizeLayer {
    type Service = Authorize<S>;

    fn layer(&self, inner: S) -> Authorize<S> {
        Authorize { inner, api: Arc::clone(&self.0) }
    }
}

#[derive(Clone)]
pub(crate) struct Authorize<S> {
    inner: S,
    api: Arc<Api>,
}

impl<S> Service<Request> for Authorize<S>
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
                return refuse(status(error));
            }
            if !(rpc.depends_on_request(identity.grant()) || has_token && rpc.is_watch()) {
                return Either::Left(self.inner.call(request));
            }
        }
        let (inner, api) = (self.inner.clone(), Arc::clone(&self.api));
        Either::Right(Box::pin(async move {
            let (request, entry) = match api.examine(rpc, &identity, request).await {
                Ok(allowed) => allowed,
                Err(status) => return Ok(status.into_http()),
            };
            let response = inner.oneshot(request).await?;
            if let Some(entry) = entry {
                let refusal = Status::from_header_map(response.headers());
                entry.close(&api.control.store, refusal.as_ref()).await;
            }
            Ok(match identity {
                Identity::Token(token) if rpc.is_watch() => response
                    .map(|body| until(body, async move { api.tokens.end_of(token.id).await })),
                _ => response,
            })
        }))
    }
}

fn without_rule(path: &str) -> Status {
    if !berth_proto::is_method(path.trim_start_matches('/')) {
        return Status::unimplemented("there is no such RPC");
    }
    status(Error::new(Reason::PermissionDenied, "no role may call this RPC"))
}

impl Api {
    /// Returns the request to serve, and its entry in the audit log if it has one.
    async fn examine(
        &self,
        rpc: &Rpc,
        identity: &Identity,
        request: Request,
    ) -> Result<(Request, Option<AuditEntry>), Status> {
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
            AuditEntry::new(rpc.name(), caller, identity, subject, fields)
        });
        let entry = entry.transpose().map_err(status)?;

        let verdict = self.judge(rpc, grant, &mut message, stored).await.map_err(status);
        match (verdict, entry) {
            (Err(status), Some(entry)) => {
                entry.close(&self.control.store, Some(&status)).await;
                Err(status)
            }
            (Err(status), None) => Err(status),
            (Ok(()), entry) => {
                if let Some(entry) = &entry {
                    // What cannot be recorded is not done.
                    entry.save(&self.control.store).await.map_err(status)?;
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
        stored: Result<Option<Owner>, Error>,
    ) -> Result<(), Error> {
        rpc.admit(grant)?;
        if !rpc.depends_on_request(grant) {
            return Ok(());
        }
        rpc.check(grant, message, stored?.as_ref())?;
        if let Some(namespace) = rpc.claimed_namespace(message) {
            let grant = grant.clone();
            let is_covered = move |tenant: Option<&TenantName>| grant.covers_tenant(tenant);
            if !self.control.all_tenants_in(namespace.clone(), is_covered).await? {
                let problem = format!("{namespace} is in use by an allocation of someone else's");
                return Err(Error::new(Reason::PermissionDenied, problem).at("namespace"));
            }
        }
        Ok(())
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
async fn read(rpc: &Rpc, mut body: Body) -> Result<DynamicMessage, Status> {
    let invalid = |problem: String| status(Error::invalid("request", problem));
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
            Err(error) => (Ok(Frame::trailers(trailers(error))), None),
        })
    })))
}
