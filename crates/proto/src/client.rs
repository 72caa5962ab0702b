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

use crate::v1;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the slowest call, which tests a cluster and then waits for its first observation.
const CALL_TIMEOUT: Duration = Duration::from_mins(1);

/// What the generated clients are made from.
pub type Channel = InterceptedService<transport::Channel, Headers>;

/// Makes a header's value from the path of the RPC that is being called.
type MakeHeader = Arc<dyn Fn(&str) -> Option<AsciiMetadataValue> + Send + Sync>;

/// Headers that go with every call.
#[derive(Clone, Default)]
pub struct Headers(Vec<(&'static str, MakeHeader)>);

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

    pub fn channel(&self) -> Channel {
        InterceptedService::new(self.connection.clone(), self.headers.clone())
    }
}

/// tonic's own limit on the size of a reply.
const DEFAULT_LIMIT: usize = 4 << 20;
/// Some replies are not paged: deleting a cluster lists every allocation that it moved.
const NO_LIMIT: usize = usize::MAX;

macro_rules! service_clients {
    ($($name:ident: $module:ident::$client:ident, $limit:ident;)*) => {
        impl Client {$(
            pub fn $name(&self) -> v1::$module::$client<Channel> {
                v1::$module::$client::new(self.channel()).max_decoding_message_size($limit)
            }
        )*}
    };
}

service_clients! {
    access: access_service_client::AccessServiceClient, NO_LIMIT;
    allocator: allocator_service_client::AllocatorServiceClient, DEFAULT_LIMIT;
    capacity: capacity_service_client::CapacityServiceClient, NO_LIMIT;
    clusters: cluster_service_client::ClusterServiceClient, NO_LIMIT;
    environments: environment_service_client::EnvironmentServiceClient, NO_LIMIT;
    lifecycle: lifecycle_service_client::LifecycleServiceClient, NO_LIMIT;
    maintenance: maintenance_service_client::MaintenanceServiceClient, NO_LIMIT;
    node_groups: node_group_service_client::NodeGroupServiceClient, NO_LIMIT;
    operations: operation_service_client::OperationServiceClient, DEFAULT_LIMIT;
    placements: placement_service_client::PlacementServiceClient, NO_LIMIT;
    pools: pool_service_client::PoolServiceClient, DEFAULT_LIMIT;
    tenants: tenant_service_client::TenantServiceClient, NO_LIMIT;
}
