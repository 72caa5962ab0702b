//! What every RPC passes before its handler. The replica that is called identifies the caller, and
//! gives the call admission, a span and metrics. It then forwards the call, if the leader must serve
//! it. The replica that serves it authorizes and audits it.

mod admission;
mod authenticate;
mod authorize;
mod forward;
mod measure;

use std::sync::Arc;
use std::task::{Context, Poll};

use berth_model::Error;
use futures::future::BoxFuture;
use tonic::body::Body;
use tonic::{Code, Status};
use tower::{Layer, Service, ServiceExt};
use tracing::Instrument;

use self::admission::Admission;
pub(crate) use self::authenticate::Authenticator;
pub(crate) use self::authorize::AuthorizeLayer;
pub(crate) use self::forward::ForwardLayer;
use self::measure::Meter;
pub(crate) use self::measure::name_of;
use super::MAX_REQUEST_BYTES;
use super::status::status;

#[derive(Clone)]
pub(crate) struct AdmitLayer(Arc<Shared>);

struct Shared {
    meter: Meter,
    admission: Admission,
    authenticator: Authenticator,
}

impl AdmitLayer {
    pub(crate) fn new(authenticator: Authenticator, max_calls: usize) -> Self {
        Self(Arc::new(Shared {
            meter: Meter::new(),
            admission: Admission::new(max_calls),
            authenticator,
        }))
    }
}

impl<S> Layer<S> for AdmitLayer {
    type Service = Admit<S>;

    fn layer(&self, inner: S) -> Admit<S> {
        Admit { inner, shared: Arc::clone(&self.0) }
    }
}

#[derive(Clone)]
pub(crate) struct Admit<S> {
    inner: S,
    shared: Arc<Shared>,
}

impl<S> Service<http::Request<Body>> for Admit<S>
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
            let (caller, identity) = shared.authenticator.identify(&mut request).await;
            let (span, mut measure) = shared.meter.begin(&mut request, &caller);
            let permit = identity.map_err(status).and_then(|identity| {
                request.extensions_mut().insert(caller);
                request.extensions_mut().insert(identity);
                // A busy replica must still pass its health checks.
                let is_own = request.uri().path().starts_with("/berth.");
                is_own.then(|| shared.admission.admit(&mut request)).transpose()
            });
            let measured = async move {
                let mut response = match permit {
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
    Some(status(Error::invalid("request", problem)))
}
