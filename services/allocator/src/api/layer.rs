//! The one layer that every RPC passes: it gets a [`Caller`], a span and metrics.

use std::fmt;
use std::net::IpAddr;
use std::task::{Context, Poll};
use std::time::Instant;

use berth_core::Error;
use futures::future::BoxFuture;
use opentelemetry::KeyValue;
use opentelemetry::metrics::Histogram;
use tonic::body::Body;
use tonic::transport::server::TcpConnectInfo;
use tonic::{Code, Status};
use tower::{Layer, Service};
use tracing::Instrument;

use super::MAX_REQUEST_BYTES;
use super::status::Refusal;

/// Who made a call. Callers are not authenticated, so all that is known is where it came from.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Caller {
    address: Option<IpAddr>,
}

impl Caller {
    /// Takes a request apart.
    pub(super) fn of<T>(request: tonic::Request<T>) -> (Self, T) {
        (request.extensions().get().copied().unwrap_or_default(), request.into_inner())
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("anonymous")?;
        self.address.map_or(Ok(()), |address| write!(f, "@{address}"))
    }
}

#[derive(Clone)]
pub(super) struct CallLayer {
    duration: Histogram<f64>,
}

impl CallLayer {
    pub(super) fn new() -> Self {
        let duration = berth_runtime::duration_histogram(
            "rpc.server.call.duration",
            "How long RPCs take, by method and status",
            &[0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 15.0],
        );
        Self { duration }
    }
}

impl<S> Layer<S> for CallLayer {
    type Service = Call<S>;

    fn layer(&self, inner: S) -> Call<S> {
        Call { inner, duration: self.duration.clone() }
    }
}

#[derive(Clone)]
pub(super) struct Call<S> {
    inner: S,
    duration: Histogram<f64>,
}

impl<S> Service<http::Request<Body>> for Call<S>
where
    S: Service<http::Request<Body>, Response = http::Response<Body>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, mut request: http::Request<Body>) -> Self::Future {
        let peer = request.extensions().get().and_then(TcpConnectInfo::remote_addr);
        let caller = Caller { address: peer.map(|peer| peer.ip()) };
        request.extensions_mut().insert(caller);
        let method = request.uri().path().trim_start_matches('/').to_owned();
        let span = tracing::info_span!("rpc", %method, %caller);

        let (start, duration) = (Instant::now(), self.duration.clone());
        let call = self.inner.call(request);
        let measured = async move {
            let mut response = call.await?;
            // A failed unary call has its status in the headers; a good one, in the trailers.
            let status = response.headers().get(Status::GRPC_STATUS);
            let mut code = status.map_or(Code::Ok, |status| Code::from_bytes(status.as_bytes()));
            if let Some(status) = malformed(code, response.headers()) {
                (code, response) = (status.code(), status.into_http());
            }
            tracing::debug!(?code, elapsed = ?start.elapsed(), "answered");
            // Paths that a caller made up must not become labels.
            let method = if code == Code::Unimplemented { "_OTHER".into() } else { method };
            let labels = [
                KeyValue::new("rpc.system.name", "grpc"),
                KeyValue::new("rpc.method", method),
                KeyValue::new("rpc.response.status_code", name_of(code)),
            ];
            duration.record(start.elapsed().as_secs_f64(), &labels);
            Ok(response)
        };
        Box::pin(measured.instrument(span))
    }
}

/// tonic turns away a request that it cannot decode before any handler runs, with codes that do not
/// say that the caller is at fault.
fn malformed(code: Code, headers: &http::HeaderMap) -> Option<Status> {
    let problem = match code {
        Code::OutOfRange => format!("is over {} MiB", MAX_REQUEST_BYTES >> 20),
        Code::Internal => {
            let status = Status::from_header_map(headers)?;
            format!(
                "cannot be decoded: {}",
                status.message().strip_prefix("failed to decode Protobuf message: ")?
            )
        }
        _ => return None,
    };
    Some(Refusal::from(Error::invalid("request", problem)).into())
}

fn name_of(code: Code) -> &'static str {
    const NAMES: [&str; 17] = [
        "OK",
        "CANCELLED",
        "UNKNOWN",
        "INVALID_ARGUMENT",
        "DEADLINE_EXCEEDED",
        "NOT_FOUND",
        "ALREADY_EXISTS",
        "PERMISSION_DENIED",
        "RESOURCE_EXHAUSTED",
        "FAILED_PRECONDITION",
        "ABORTED",
        "OUT_OF_RANGE",
        "UNIMPLEMENTED",
        "INTERNAL",
        "UNAVAILABLE",
        "DATA_LOSS",
        "UNAUTHENTICATED",
    ];
    NAMES.get(code as usize).copied().unwrap_or("UNKNOWN")
}
