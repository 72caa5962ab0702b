//! What the API's port serves besides gRPC: the Connect protocol, and Flux's view of a placement.
//!
//! Each request becomes a gRPC call here, and passes the same middleware. `connectrpc` would need
//! other message types than prost's, and a handler for each RPC.

mod connect;
mod errors;
mod flux;
mod hosts;
mod patient_body;

use std::sync::Arc;

use futures::future::Either;
use http::header::{self, HeaderValue};
use http::{Method, StatusCode, Version};
use http_body_util::Full;
use tonic::Status;
use tonic::body::Body;

pub(crate) use self::hosts::Hosts;
use self::patient_body::PatientBody;
use super::middleware::{BareMessage, Middleware, Request, Response, refusal};

const JSON: &str = "application/json";
/// The only headers that a call takes from its request.
const PASSED_ON: [&str; 2] = ["authorization", berth_telemetry::TRACEPARENT];

/// Tells the protocols apart.
pub(super) struct Front {
    middleware: Arc<Middleware>,
    /// `None` where callers are authenticated, and so may use any name.
    hosts: Option<Hosts>,
}

/// A web page can send neither this content type to another origin, nor HTTP/2 without TLS.
fn is_grpc(request: &Request) -> bool {
    let kind = request.headers().get(header::CONTENT_TYPE);
    let suffix = kind.and_then(|it| it.as_bytes().strip_prefix(b"application/grpc"));
    request.version() == Version::HTTP_2 && matches!(suffix, Some([] | [b'+' | b';', ..]))
}

impl Front {
    pub(super) fn new(middleware: Middleware, hosts: Option<Hosts>) -> Self {
        Self { middleware: middleware.into(), hosts }
    }

    pub(super) fn serve(
        self: &Arc<Self>,
        request: Request,
    ) -> impl Future<Output = Response> + use<> {
        match is_grpc(&request) {
            true => Either::Left(Arc::clone(&self.middleware).serve(request)),
            false => Either::Right(Box::pin(Arc::clone(self).serve_http(request))),
        }
    }

    async fn serve_http(self: Arc<Self>, mut request: Request) -> Response {
        if request.version() < Version::HTTP_2 {
            request = request.map(|body| Body::new(PatientBody(body)));
        }
        if let Err(refusal) = self.hosts.iter().try_for_each(|hosts| hosts.check(&request)) {
            tracing::debug!(problem = refusal.message(), "refused a request by its Host");
            return errors::response(&refusal);
        }
        if request.uri().path().starts_with(flux::PATH) {
            flux::serve(&self.middleware, request).await
        } else {
            connect::serve(&self.middleware, request).await
        }
    }
}

/// With its connection, which says who is calling.
fn as_grpc(request: Request) -> Request {
    let (mut parts, body) = request.into_parts();
    let given = std::mem::take(&mut parts.headers);
    for name in PASSED_ON {
        given
            .get(name)
            .into_iter()
            .for_each(|value| drop(parts.headers.insert(name, value.clone())));
    }
    parts.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    parts.headers.insert(header::TE, HeaderValue::from_static("trailers"));
    (parts.method, parts.version) = (Method::POST, Version::HTTP_2);
    Request::from_parts(parts, body)
}

/// Returns the reply, in the form of the request.
async fn call_unary(
    middleware: &Arc<Middleware>,
    form: BareMessage,
    mut request: Request,
) -> Result<Body, Status> {
    request.extensions_mut().insert(form);
    let response = Arc::clone(middleware).serve(request).await;
    refusal(&response).map(|()| response.into_body())
}

fn respond(code: StatusCode, content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = code;
    response.headers_mut().extend([
        (header::CONTENT_TYPE, HeaderValue::from_static(content_type)),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
    ]);
    response
}

fn respond_json(code: StatusCode, json: String) -> Response {
    respond(code, JSON, Body::new(Full::from(json + "\n")))
}
