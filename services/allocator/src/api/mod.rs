//! The API's server.

mod access;
mod handlers;
mod http;
mod middleware;
mod paging;
mod parse;
mod render;
mod status;
mod watches;

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Result;
use berth_control::Control;
use berth_manifest::Kinds;
use berth_runtime::Process;
use futures::FutureExt;
use tokio::sync::watch;
use tonic::transport::Server;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use self::access::TokenCache;
pub use self::handlers::create_first_token;
use self::http::Front;
pub(crate) use self::http::Hosts;
use self::middleware::Middleware;
use self::watches::Watches;
use crate::transport::{Listener, Policy};

/// Above every limit on a field, so that a request over one is told which.
const MAX_REQUEST_BYTES: usize = 20 << 20;

/// HTTP/2's flood guard closes a connection whose unread small requests, at up to 256 bytes each,
/// come to half its window. The default of 1 MiB would cut off a burst of some 2,000 calls.
const CONNECTION_WINDOW: u32 = 4 << 20;

/// Another flood guard closes a connection on which this many calls were given up before they were
/// read. The default of 20 is reached in any short stall, and a standby's callers share a connection.
const UNREAD_CANCELLATIONS: usize = 8192;

/// What the handlers and the middleware share.
pub(crate) struct Api {
    control: Arc<Control>,
    policy: Policy,
    kinds: Kinds,
    tokens: Arc<TokenCache>,
    watches: Arc<Watches>,
}

pub(crate) fn start(
    process: &mut Process,
    listener: Listener,
    control: Arc<Control>,
    kinds: Kinds,
    hosts: Hosts,
    max_calls: usize,
) -> Result<()> {
    let (leader, policy) = (control.leader.clone(), listener.policy);
    let api = Arc::new(Api {
        policy,
        kinds,
        tokens: TokenCache::start(process, policy.needs_token),
        watches: Arc::new(Watches::new(Arc::clone(&control))),
        control,
    });
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(berth_proto::API_DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            // No file of the API's imports the types of an error's details.
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    let (reporter, health) = tonic_health::server::health_reporter();
    let routes = handlers::routes(&api)
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?);
    let hosts = policy.is_open().then_some(hosts);
    let front = Arc::new(Front::new(Middleware::new(api, routes, max_calls), hosts));
    let service = tower::service_fn(move |request| front.serve(request).map(Ok::<_, Infallible>));
    let server = Server::builder()
        .accept_http1(true)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .http2_max_pending_accept_reset_streams(Some(UNREAD_CANCELLATIONS));
    let stopped = leader.stopped().cancelled_owned();
    let serve = server.serve_with_incoming_shutdown(service, listener.connections(), stopped);
    process.spawn("gRPC server", async move {
        tokio::select! {
            // The health service starts out saying SERVING, so it is corrected before any call.
            biased;
            () = report_health(reporter, leader.readiness()) => Ok(()),
            served = serve => Ok(served?),
        }
    });
    Ok(())
}

async fn report_health(reporter: HealthReporter, mut readiness: watch::Receiver<bool>) {
    loop {
        let is_ready = *readiness.borrow_and_update();
        let status = if is_ready { ServingStatus::Serving } else { ServingStatus::NotServing };
        for service in [String::new()].into_iter().chain(berth_proto::services()) {
            reporter.set_service_status(service, status).await;
        }
        if readiness.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}
