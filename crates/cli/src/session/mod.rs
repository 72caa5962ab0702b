//! Calls on the server, retried while it is briefly unavailable.

mod connection;
mod paging;
mod watching;

use std::error::Error;
use std::time::Duration;

use anyhow::{Result, anyhow};
use backon::{ExponentialBuilder, Retryable};
use berth_proto::Client;
use tonic::{Code, Response, Status};

pub(crate) use self::connection::Connection;
use self::connection::Target;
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

/// Only a status that the client made itself, from a broken connection, has a source.
fn broken_connection(status: &Status) -> Option<&(dyn Error + 'static)> {
    std::iter::successors(status.source(), |&error| error.source()).last()
}

/// Whether one side refused the other's certificate, which waiting does not mend.
fn is_tls_rejection(status: &Status) -> bool {
    let cause = broken_connection(status).map(ToString::to_string).unwrap_or_default();
    cause.starts_with("invalid peer certificate") || cause.starts_with("received fatal alert")
}

/// Whether the status is about the server or the way to it, and not about the request.
pub(crate) fn is_outage(status: &Status) -> bool {
    status.code() == Code::Unavailable || broken_connection(status).is_some()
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
        match broken_connection(status) {
            Some(cause) => {
                let is_absent = cause.downcast_ref().is_some_and(|error: &std::io::Error| {
                    error.kind() == std::io::ErrorKind::ConnectionRefused
                });
                let advice = match (is_absent, self.target.has_tls) {
                    (true, _) => "Start it with `berth serve`, or set BERTH_ADDR.",
                    (false, true) => "Check BERTH_ADDR, BERTH_CA_FILE and BERTH_TLS_SERVER_NAME.",
                    (false, false) => {
                        "If it serves TLS, set BERTH_CA_FILE, or start BERTH_ADDR with https://."
                    }
                };
                anyhow!("cannot reach Berth at {}: {cause}\n{advice}", self.target.address)
            }
            None if status.code() == Code::Unauthenticated
                && self.target.authorization.is_none() =>
            {
                anyhow!(
                    "{}\nNo token was sent: set BERTH_TOKEN. `berth token init` makes the first.",
                    status.message()
                )
            }
            None if status.message().is_empty() => anyhow!("{}", status.code()),
            None => anyhow!("{}", status.message()),
        }
    }
}
