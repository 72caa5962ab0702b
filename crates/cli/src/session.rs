//! Calls on the server, retried while it is briefly unavailable.

use std::error::Error;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use backon::{ExponentialBuilder, Retryable};
use berth_proto::Client;
use tonic::{Code, Response, Status};

/// Longer than an allocator's restart, which waits out its own lease.
const RETRY_FOR: Duration = Duration::from_secs(6);

/// Which server to call.
#[derive(clap::Args, Debug)]
pub(crate) struct Server {
    /// The server's gRPC address
    #[arg(long, env = "BERTH_ADDR", default_value = "127.0.0.1:50051", value_name = "HOST:PORT")]
    addr: String,
}

pub(crate) struct Session {
    address: String,
    client: Client,
}

impl Server {
    pub(crate) fn open(self) -> Result<Session> {
        let client = Client::new(&self.addr)
            .ok()
            .with_context(|| format!("{:?} is not host:port", self.addr))?;
        Ok(Session { address: self.addr, client })
    }
}

/// A request id, which makes it safe to retry a call that changes something.
pub(crate) fn new_request_id() -> Result<String> {
    Ok(format!("cli-{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?))
}

impl Session {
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
            .when(|status| status.code() == Code::Unavailable)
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
        // Only a status that was made on this side, from a broken connection, has a cause.
        match std::iter::successors(status.source(), |&error| error.source()).last() {
            Some(cause) => anyhow!(
                "cannot reach Berth at {}: {cause}\nStart it with `berth serve`, or set BERTH_ADDR.",
                self.address,
            ),
            None => anyhow!("{}", status.message()),
        }
    }
}
