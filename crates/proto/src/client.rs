//! One connection to Berth, shared by the clients of all its services.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, fs, io};

use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{self, Endpoint, Error};
use tonic::{GrpcMethod, Request, Status};

use crate::v1::allocator_service_client::AllocatorServiceClient;
use crate::v1::cluster_service_client::ClusterServiceClient;
use crate::v1::operation_service_client::OperationServiceClient;
use crate::v1::pool_service_client::PoolServiceClient;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the slowest call, which tests a cluster and then waits for its first observation.
const CALL_TIMEOUT: Duration = Duration::from_mins(1);

/// What the generated clients are made from.
pub type Channel = InterceptedService<transport::Channel, Headers>;

/// Makes a header's value from the path of the RPC that is being called.
type ReportVersion = Arc<dyn Fn(&str) -> Option<AsciiMetadataValue> + Send + Sync>;

/// Headers that go with every call.
#[derive(Clone, Default)]
pub struct Headers(Vec<(&'static str, ReportVersion)>);

impl fmt::Debug for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}

impl Interceptor for Headers {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let rpc = request.extensions().get::<GrpcMethod>().filter(|_| !self.0.is_empty());
        let path =
            rpc.map(|rpc| format!("/{}/{}", rpc.service(), rpc.method())).unwrap_or_default();
        for (name, stamp) in &self.0 {
            let value = stamp(&path);
            let mut value = value.ok_or_else(|| Status::internal(format!("cannot make {name}")))?;
            value.set_sensitive(true);
            request.metadata_mut().insert(*name, value);
        }
        Ok(request)
    }
}

/// A PEM file, less the byte order mark that would hide its first line from a parser.
pub fn read_pem(file: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = fs::read(file)?;
    if bytes.starts_with("\u{feff}".as_bytes()) {
        bytes.drain(..3);
    }
    Ok(bytes)
}

/// A client for Berth. Clones share the connection, which is made on first use and remade when lost.
#[derive(Clone, Debug)]
pub struct Client {
    connection: transport::Channel,
    headers: Headers,
}

impl Client {
    /// `address` is `host:port` or a URL. It must be called within a tokio runtime.
    pub fn new(address: &str) -> Result<Self, Error> {
        let url =
            if address.contains("://") { address.into() } else { format!("http://{address}") };
        Ok(Self::over(Endpoint::from_shared(url)?))
    }

    /// For an endpoint that has been set up, as with TLS.
    pub fn over(endpoint: Endpoint) -> Self {
        let endpoint = endpoint.connect_timeout(CONNECT_TIMEOUT).timeout(CALL_TIMEOUT);
        Self { connection: endpoint.connect_lazy(), headers: Headers::default() }
    }

    /// The same connection, with one more header on every call. `name` must be in lower case.
    #[must_use]
    pub fn with_header(self, name: &'static str, value: AsciiMetadataValue) -> Self {
        self.with_stamp(name, move |_| Some(value.clone()))
    }

    /// Like [`Self::with_header`], for a value that is made afresh from each call's path.
    #[must_use]
    pub fn with_stamp(
        mut self,
        name: &'static str,
        stamp: impl Fn(&str) -> Option<AsciiMetadataValue> + Send + Sync + 'static,
    ) -> Self {
        self.headers.0.push((name, Arc::new(stamp)));
        self
    }

    /// The connection itself.
    pub fn channel(&self) -> Channel {
        InterceptedService::new(self.connection.clone(), self.headers.clone())
    }

    /// For allocations and decisions.
    pub fn allocator(&self) -> AllocatorServiceClient<Channel> {
        AllocatorServiceClient::new(self.channel())
    }

    /// For clusters. A deletion's reply lists every allocation that it moved, so it may be large.
    pub fn clusters(&self) -> ClusterServiceClient<Channel> {
        ClusterServiceClient::new(self.channel()).max_decoding_message_size(usize::MAX)
    }

    /// For operations.
    pub fn operations(&self) -> OperationServiceClient<Channel> {
        OperationServiceClient::new(self.channel())
    }

    /// For pools.
    pub fn pools(&self) -> PoolServiceClient<Channel> {
        PoolServiceClient::new(self.channel())
    }
}
