//! One connection to Berth, shared by the clients of all its services.

use std::time::Duration;

use tonic::transport::{Channel, Endpoint, Error};

use crate::v1::allocator_service_client::AllocatorServiceClient;
use crate::v1::cluster_service_client::ClusterServiceClient;
use crate::v1::pool_service_client::PoolServiceClient;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the slowest call, which tests a cluster and then waits for its first observation.
const CALL_TIMEOUT: Duration = Duration::from_mins(1);

/// A client for Berth. Clones share the connection, which is made on first use and remade when lost.
#[derive(Clone, Debug)]
pub struct Client(Channel);

impl Client {
    /// `address` is `host:port` or a URL. It must be called within a tokio runtime.
    pub fn new(address: &str) -> Result<Self, Error> {
        let url =
            if address.contains("://") { address.into() } else { format!("http://{address}") };
        let endpoint =
            Endpoint::from_shared(url)?.connect_timeout(CONNECT_TIMEOUT).timeout(CALL_TIMEOUT);
        Ok(Self(endpoint.connect_lazy()))
    }

    /// The connection itself.
    pub fn channel(&self) -> Channel {
        self.0.clone()
    }

    /// For allocations and decisions.
    pub fn allocator(&self) -> AllocatorServiceClient<Channel> {
        AllocatorServiceClient::new(self.channel())
    }

    /// For clusters. A deletion's reply lists every allocation that it moved, so it may be large.
    pub fn clusters(&self) -> ClusterServiceClient<Channel> {
        ClusterServiceClient::new(self.channel()).max_decoding_message_size(usize::MAX)
    }

    /// For pools.
    pub fn pools(&self) -> PoolServiceClient<Channel> {
        PoolServiceClient::new(self.channel())
    }
}
