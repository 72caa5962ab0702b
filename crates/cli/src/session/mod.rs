//! Calls on the server, retried while it is briefly unavailable.

mod paging;
mod watching;

use std::time::Duration;

use anyhow::Result;
use backon::{ExponentialBuilder, Retryable};
use berth_client::{Connection, Target, is_tls_rejection};
use berth_proto::Client;
use tonic::{Code, Response, Status};

pub(crate) use self::paging::Page;

/// Longer than an allocator's restart, which waits out its own lease.
const RETRY_FOR: Duration = Duration::from_secs(6);

/// Names an RPC for a [`Session`], as in `rpc!(clusters.get_cluster)`.
macro_rules! rpc {
    ($service:ident.$method:ident) => {
        async |berth: &berth_proto::Client, request| berth.$service().$method(request).await
    };
}
pub(crate) use rpc;

pub(crate) struct Session {
    target: Target,
    client: Client,
}

/// A request id, which makes it safe to retry a call that changes something.
pub(crate) fn new_request_id() -> Result<String> {
    Ok(format!("cli-{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?))
}

impl Session {
    pub(crate) fn open(connection: &Connection) -> Result<Self> {
        let target = connection.target()?;
        Ok(Self { client: target.client(), target })
    }

    /// For a caller that treats some statuses specially, and gives the rest to [`Self::explain`].
    pub(crate) async fn attempt<R: Clone, T>(
        &self,
        request: R,
        rpc: impl AsyncFn(&Client, R) -> Result<Response<T>, Status>,
    ) -> Result<T, Status> {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(200))
            .with_max_delay(Duration::from_secs(2))
            .without_max_times()
            .with_total_delay(Some(RETRY_FOR));
        let call = || rpc(&self.client, request.clone());
        call.retry(backoff)
            .when(|status| status.code() == Code::Unavailable && !is_tls_rejection(status))
            .await
            .map(Response::into_inner)
    }

    pub(crate) async fn call<R: Clone, T>(
        &self,
        request: R,
        rpc: impl AsyncFn(&Client, R) -> Result<Response<T>, Status>,
    ) -> Result<T> {
        self.attempt(request, rpc).await.map_err(|status| self.explain(&status))
    }

    pub(crate) fn explain(&self, status: &Status) -> anyhow::Error {
        self.target.explain(status)
    }
}
