//! The one layer that every RPC passes: it gets a [`Caller`], admission, a span and metrics.

mod measure;

use std::fmt;
use std::net::{AddrParseError, IpAddr};
use std::str::FromStr;
use std::sync::Arc;
use std::task::{Context, Poll};

use berth_core::{Error, Origin, Reason};
use berth_store::Store;
use futures::future::BoxFuture;
use tonic::body::Body;
use tonic::transport::server::TcpConnectInfo;
use tonic::{Code, Status};
use tower::{Layer, Service};
use tracing::Instrument;

use self::measure::Meter;
use super::admission::Admission;
use super::status::Refusal;
use super::{MAX_REQUEST_BYTES, forward};

/// Who made a call. Callers are not authenticated, so all that is known is where it came from.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Caller {
    address: Option<IpAddr>,
}

impl Caller {
    /// For an operation that the present call starts.
    pub(super) fn origin(&self) -> Origin {
        Origin {
            caller: self.to_string(),
            trace_context: berth_runtime::trace_context(),
            ..Origin::default()
        }
    }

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

impl FromStr for Caller {
    type Err = AddrParseError;

    fn from_str(text: &str) -> Result<Self, AddrParseError> {
        Ok(Self { address: text.split_once('@').map(|(_, ip)| ip.parse()).transpose()? })
    }
}

#[derive(Clone)]
pub(super) struct CallLayer(Arc<Shared>);

struct Shared {
    meter: Meter,
    admission: Admission,
    store: Store,
}

impl CallLayer {
    pub(super) fn new(store: Store, max_calls: usize) -> Self {
        Self(Arc::new(Shared { meter: Meter::new(), admission: Admission::new(max_calls), store }))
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
        let vouched = forward::first_caller(request.headers(), &self.shared.store);
        if vouched.is_none() && request.uri().path().starts_with("/berth.internal.") {
            let error =
                Error::new(Reason::Unauthenticated, "only Berth's own processes may call this");
            return Box::pin(async { Ok(Status::from(Refusal::from(error)).into_http()) });
        }
        let caller = vouched.unwrap_or(Caller { address: peer.map(|peer| peer.ip()) });
        request.extensions_mut().insert(caller);
        let (span, mut measure) = self.shared.meter.begin(&mut request, &caller);

        // A busy replica must still pass its health checks.
        let is_own = request.uri().path().starts_with("/berth.");
        let pass = is_own.then(|| self.shared.admission.admit(&mut request));
        let call = pass.transpose().map(|pass| (pass, self.inner.call(request)));
        let measured = async move {
            let mut response = match call {
                Ok((_pass, call)) => call.await?,
                Err(overloaded) => overloaded.into_http(),
            };
            // A failed unary call has its status in the headers; a good one, in the trailers.
            let status = response.headers().get(Status::GRPC_STATUS);
            let mut code = status.map_or(Code::Ok, |status| Code::from_bytes(status.as_bytes()));
            if let Some(status) = malformed(code, response.headers()) {
                (code, response) = (status.code(), status.into_http());
            }
            measure.answered(code);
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
