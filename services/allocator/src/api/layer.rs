//! The one layer that every RPC passes: it gets a [`Caller`], admission, a span and metrics.

mod measure;

use std::sync::Arc;
use std::task::{Context, Poll};

use berth_model::Error;
use futures::future::BoxFuture;
use tonic::body::Body;
use tonic::{Code, Status};
use tower::{Layer, Service, ServiceExt};
use tracing::Instrument;

use self::measure::Meter;
pub(super) use self::measure::name_of;
use super::MAX_REQUEST_BYTES;
pub(super) use super::access::Caller;
use super::access::Gate;
use super::admission::Admission;
use super::status::Refusal;

#[derive(Clone)]
pub(super) struct CallLayer(Arc<Shared>);

struct Shared {
    meter: Meter,
    admission: Admission,
    gate: Gate,
}

impl CallLayer {
    pub(super) fn new(gate: Gate, max_calls: usize) -> Self {
        Self(Arc::new(Shared { meter: Meter::new(), admission: Admission::new(max_calls), gate }))
    }
}

impl<S> Layer<S> for CallLayer {
    type Service = Call<S>;

    fn layer(&self, inner: S) -> Call<S> {
        Call { inner, shared: Arc::clone(&self.0) }
    }
}

#[derive(Clone)]
pub(super) struct Call<S> {
    inner: S,
    shared: Arc<Shared>,
}

impl<S> Service<http::Request<Body>> for Call<S>
where
    S: Service<http::Request<Body>, Response = http::Response<Body>, Future: Send>
        + Clone
        + Send
        + 'static,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, mut request: http::Request<Body>) -> Self::Future {
        let (inner, shared) = (self.inner.clone(), Arc::clone(&self.shared));
        Box::pin(async move {
            let (caller, identity) = shared.gate.identify(&mut request).await;
            let (span, mut measure) = shared.meter.begin(&mut request, &caller);
            let pass = identity.map_err(|error| Refusal::from(error).into()).and_then(|identity| {
                request.extensions_mut().insert(caller);
                request.extensions_mut().insert(identity);
                // A busy replica must still pass its health checks.
                let is_own = request.uri().path().starts_with("/berth.");
                is_own.then(|| shared.admission.admit(&mut request)).transpose()
            });
            let measured = async move {
                let mut response = match pass {
                    Ok(_pass) => inner.oneshot(request).await?,
                    Err(refusal) => refusal.into_http(),
                };
                // A failed unary call has its status in the headers; a good one, in the trailers.
                let status = response.headers().get(Status::GRPC_STATUS);
                let mut code =
                    status.map_or(Code::Ok, |status| Code::from_bytes(status.as_bytes()));
                if let Some(status) = malformed(code, response.headers()) {
                    (code, response) = (status.code(), status.into_http());
                }
                measure.answered(code);
                Ok(response)
            };
            measured.instrument(span).await
        })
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
