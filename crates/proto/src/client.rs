//! One connection to Berth, shared by the clients of all its services.

use std::time::Duration;

use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{self, Endpoint, Error};
use tonic::{Request, Status};

use crate::v1::allocator_service_client::AllocatorServiceClient;
use crate::v1::cluster_service_client::ClusterServiceClient;
use crate::v1::operation_service_client::OperationServiceClient;
use crate::v1::pool_service_client::PoolServiceClient;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the slowest call, which tests a cluster and then waits for its first observation.
const CALL_TIMEOUT: Duration = Duration::from_mins(1);

/// What the generated clients are made from.
pub type Channel = InterceptedService<transport::Channel, Headers>;

/// Headers that go with every call.
#[derive(Clone, Debug, Default)]
pub struct Headers(Vec<(&'static str, AsciiMetadataValue)>);

impl Interceptor for Headers {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        for (name, value) in &self.0 {
            request.metadata_mut().insert(*name, value.clone());
        }
        Ok(request)
    }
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
        let endpoint =
            Endpoint::from_shared(url)?.connect_timeout(CONNECT_TIMEOUT).timeout(CALL_TIMEOUT);
        Ok(Self { connection: endpoint.connect_lazy(), headers: Headers::default() })
    }

    /// The same connection, with one more header on every call. `name` must be in lower case.
    #[must_use]
    pub fn with_header(mut self, name: &'static str, mut value: AsciiMetadataValue) -> Self {
        value.set_sensitive(true);
        self.headers.0.push((name, value));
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
