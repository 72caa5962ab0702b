//! What every RPC passes before its handler. The replica that is called identifies the caller, and
//! gives the call admission, a span and metrics. It then forwards the call, if the leader must serve
//! it. The replica that serves it authorizes and audits it.

mod admission;
mod authenticate;
mod authorize;
mod bare_message;
mod compression;
mod deadline;
mod forward;
mod json;
mod measure;

use std::sync::Arc;

use berth_access::Rpc;
use berth_control::Caller;
use berth_model::Error;
use http_body_util::BodyExt;
use prost::bytes::Bytes;
use tonic::body::Body;
use tonic::service::Routes;
use tonic::{Code, Status, Streaming};
use tower::ServiceExt;
use tracing::Instrument;

use self::admission::Admission;
pub(super) use self::bare_message::BareMessage;
pub(super) use self::compression::ENCODING;
use self::compression::Reframe;
use self::deadline::Deadline;
use self::measure::Meter;
pub(crate) use self::measure::name_of;
use super::access::Identity;
use super::status::status;
use super::{Api, MAX_REQUEST_BYTES};

/// What a compressed request for health or reflection may grow to. Admission does not count those.
const MAX_UNMETERED_BYTES: usize = 1 << 20;

/// Before a gRPC message: whether it is compressed, and its length.
const PREFIX: usize = 5;

pub(super) type Request = http::Request<Body>;
pub(super) type Response = http::Response<Body>;

pub(super) struct Middleware {
    api: Arc<Api>,
    routes: Routes,
    meter: Meter,
    admission: Admission,
}

impl Middleware {
    pub(super) fn new(api: Arc<Api>, routes: Routes, max_calls: usize) -> Self {
        let (meter, admission) = (Meter::new(), Admission::new(max_calls));
        Self { api, routes: routes.prepare(), meter, admission }
    }

    pub(super) fn serve(self: Arc<Self>, request: Request) -> impl Future<Output = Response> {
        self.serve_by(Deadline::of(request.headers()), request)
    }

    async fn serve_by(self: Arc<Self>, deadline: Deadline, mut request: Request) -> Response {
        let (caller, identity) = match deadline.limit(self.api.identify(&mut request)).await {
            Ok(identified) => identified,
            Err(error) => return status(error).into_http(),
        };
        let (span, mut measure) = self.meter.begin(&mut request, &caller);
        let measured = async move {
            let response = deadline.limit(self.dispatch(request, caller, identity)).await;
            let response = response.map_err(status).flatten();
            let mut response = response.unwrap_or_else(Status::into_http);
            // A failed unary call has its status in the headers; a good one, in the trailers.
            let status = response.headers().get(Status::GRPC_STATUS);
            let mut code = status.map_or(Code::Ok, |status| Code::from_bytes(status.as_bytes()));
            if let Some(status) = malformed(code, response.headers()) {
                (code, response) = (status.code(), status.into_http());
            }
            measure.answered(code);
            response
        };
        measured.instrument(span).await
    }

    async fn dispatch(
        &self,
        mut request: Request,
        caller: Caller,
        identity: Result<Identity, Error>,
    ) -> Result<Response, Status> {
        let (identity, rpc) = (identity.map_err(status)?, berth_access::rpc(request.uri().path()));
        // A busy replica must still pass its health checks.
        let is_own = request.uri().path().starts_with("/berth.");
        let permit = is_own.then(|| self.admission.admit(&mut request)).transpose()?;
        let limit = if is_own { MAX_REQUEST_BYTES } else { MAX_UNMETERED_BYTES };
        let bare = request.extensions_mut().remove::<BareMessage>();
        if let Some(bare) = bare {
            Box::pin(bare.frame(&mut request)).await?;
        }
        if compression::inflate(&mut request, limit)?
            && let Some(permit) = &permit
        {
            self.admission.meter(&mut request, permit);
        }
        let Some(bare) = bare else { return self.route(rpc, request, caller, identity).await };
        Box::pin(async {
            bare.decode(&mut request).await?;
            bare.encode(self.route(rpc, request, caller, identity).await?).await
        })
        .await
    }

    async fn route(
        &self,
        rpc: Option<&'static Rpc>,
        mut request: Request,
        caller: Caller,
        identity: Identity,
    ) -> Result<Response, Status> {
        // The rare paths are boxed, so that every call does not carry the room for them.
        if let Some(rpc) = rpc.filter(|rpc| rpc.needs_leader())
            && !self.api.control.leader.is_here()
            && !request.headers().contains_key(berth_peer::HEADER)
            && let Some(peer) =
                Box::pin(self.api.control.leader.elsewhere()).await.map_err(status)?
        {
            let forwarded = Box::pin(self.api.forward(rpc, request, caller, &identity, &peer));
            return forwarded.await.map_err(status);
        }
        request.extensions_mut().insert((caller, identity.clone()));
        match authorize::by_method(rpc, request.uri().path(), &identity)? {
            Some(rpc) => Box::pin(self.examine_and_handle(rpc, request, caller, identity)).await,
            None => Ok(self.handle(request).await),
        }
    }

    async fn handle(&self, request: Request) -> Response {
        let Ok(response) = self.routes.clone().oneshot(request).await;
        response
    }
}

/// tonic turns away a request that it cannot decode before any handler runs, with codes that do not
/// say that the caller is at fault.
fn malformed(code: Code, headers: &http::HeaderMap) -> Option<Status> {
    let problem = match code {
        Code::OutOfRange => return Some(too_large(MAX_REQUEST_BYTES)),
        Code::Internal => {
            let status = Status::from_header_map(headers)?;
            format!(
                "cannot be decoded: {}",
                status.message().strip_prefix("failed to decode Protobuf message: ")?
            )
        }
        _ => return None,
    };
    Some(status(Error::invalid("request", problem)))
}

fn too_large(limit: usize) -> Status {
    status(Error::invalid("request", format!("is over {} MiB", limit >> 20)))
}

/// The status of a call that failed before its reply began.
pub(super) fn refusal(response: &Response) -> Result<(), Status> {
    Status::from_header_map(response.headers())
        .filter(|it| it.code() != Code::Ok)
        .map_or(Ok(()), Err)
}

/// A reply's messages, each with its prefix.
pub(super) fn messages(response: Response) -> Result<Streaming<Bytes>, Status> {
    refusal(&response)?;
    let (parts, body) = response.into_parts();
    Ok(match parts.headers.contains_key(Status::GRPC_STATUS) {
        true => Streaming::new_empty(Reframe, body),
        false => Streaming::new_response(Reframe, body, parts.status, None, Some(usize::MAX)),
    })
}

/// All of a request that is one message.
async fn collect(mut body: Body) -> Result<Vec<u8>, Status> {
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        bytes.extend_from_slice(frame?.data_ref().map_or(&[], |data| &data[..]));
        if bytes.len() > PREFIX + MAX_REQUEST_BYTES {
            return Err(too_large(MAX_REQUEST_BYTES));
        }
    }
    Ok(bytes)
}

/// With the prefix that gives its length, and says that it is not compressed.
fn framed(message: &[u8]) -> Bytes {
    flagged(0, message)
}

pub(super) fn flagged(flags: u8, message: &[u8]) -> Bytes {
    let length = u32::try_from(message.len()).unwrap_or(u32::MAX).to_be_bytes();
    [&[flags], &length[..], message].concat().into()
}
