//! The gRPC server. A handler parses into the core's types, calls, and converts back.

/// Adds a generated server for `Api` to a [`Host`].
macro_rules! serve {
    ($host:expr, $server:ident, $api:expr) => {
        $host.routes.add_service(
            $server::new($api.clone()).max_decoding_message_size($crate::api::MAX_REQUEST_BYTES),
        )
    };
}

mod access;
mod admission;
mod allocations;
mod bootstrap;
mod checks;
mod clusters;
mod credentials;
mod decisions;
mod environments;
mod forward;
mod layer;
mod machines;
mod moves;
mod operations;
mod paging;
mod parse;
mod placing;
mod pools;
mod registration;
mod render;
mod status;
mod tenants;
mod watches;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use berth_bootstrap::Profiles;
use berth_bus::Queue;
use berth_kube::Dialer;
use berth_proto::internal::worker_service_server::WorkerServiceServer;
use berth_proto::v1::allocator_service_server::AllocatorServiceServer;
use berth_proto::v1::cluster_service_server::ClusterServiceServer;
use berth_proto::v1::operation_service_server::OperationServiceServer;
use berth_proto::v1::pool_service_server::PoolServiceServer;
use berth_runtime::Process;
use berth_store::Store;
use tokio::sync::watch;
use tonic::service::RoutesBuilder;
use tonic::transport::Server;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

pub use self::access::create_first_token;
use self::decisions::DecisionLog;
use self::forward::ForwardLayer;
use self::layer::CallLayer;
use self::watches::Watches;
use crate::AllocatorSettings;
use crate::leader::Leader;
use crate::transport::Listener;

/// Above every limit on a field, so that a request over one is told which.
const MAX_REQUEST_BYTES: usize = 8 << 20;

/// Keeps a caller that never finishes its request from holding a place for ever.
const CALL_LIMIT: Duration = Duration::from_mins(2);

/// What a handler returns.
type Answer<T> = Result<tonic::Response<T>, tonic::Status>;

/// All the services' handlers.
#[derive(Clone)]
struct Api {
    leader: Leader,
    store: Store,
    dialer: Dialer,
    decisions: DecisionLog,
    watches: Arc<Watches>,
    queue: Queue,
    profiles: Arc<Profiles>,
    granted: environments::Granted,
}

/// What a part of the API adds its gRPC services and its tasks to.
struct Host<'a> {
    routes: RoutesBuilder,
    process: &'a mut Process,
    settings: &'a AllocatorSettings,
}

pub(crate) fn start(
    process: &mut Process,
    listener: Listener,
    leader: Leader,
    profiles: Profiles,
    settings: &AllocatorSettings,
) -> Result<()> {
    let (reporter, health) = tonic_health::server::health_reporter();
    let mut is_ready = leader.readiness();
    let report = async move {
        loop {
            report_health(&reporter, &mut is_ready).await;
            if is_ready.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    };

    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(berth_proto::API_DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let (store, stopped) = (process.store.clone(), leader.stopped());
    let forward = ForwardLayer { leader: leader.clone(), store: store.clone() };
    let api = Api {
        leader,
        store,
        watches: Arc::new(Watches::new(settings.retention().allocations)),
        dialer: process.dialer.clone(),
        decisions: DecisionLog::new(),
        queue: process.bus.operations.clone(),
        profiles: profiles.into(),
        granted: Default::default(),
    };
    let mut host = Host { routes: RoutesBuilder::default(), process, settings };
    host.routes.add_service(health);
    host.routes.add_service(reflection().build_v1()?).add_service(reflection().build_v1alpha()?);
    serve!(host, AllocatorServiceServer, api);
    serve!(host, ClusterServiceServer, api);
    serve!(host, PoolServiceServer, api);
    serve!(host, OperationServiceServer, api);
    serve!(host, WorkerServiceServer, api);
    checks::serve(&mut host, &api)?;
    environments::serve(&mut host, &api)?;
    machines::serve(&mut host, &api)?;
    tenants::serve(&mut host, &api)?;
    let (gate, guard) = access::serve(&mut host, &api, listener.policy);
    let calls = CallLayer::new(gate, settings.max_calls.get().into());
    let mut server = Server::builder().timeout(CALL_LIMIT).layer(calls).layer(forward).layer(guard);
    let server = server.add_routes(host.routes.routes());
    let serve =
        server.serve_with_incoming_shutdown(listener.connections(), stopped.cancelled_owned());
    process.spawn("gRPC server", async move {
        tokio::select! {
            // The health service starts out saying SERVING, so it is corrected before any call.
            biased;
            () = report => Ok(()),
            served = serve => Ok(served?),
        }
    });
    Ok(())
}

async fn report_health(reporter: &HealthReporter, is_ready: &mut watch::Receiver<bool>) {
    let status = if *is_ready.borrow_and_update() {
        ServingStatus::Serving
    } else {
        ServingStatus::NotServing
    };
    for service in [String::new()].into_iter().chain(berth_proto::services()) {
        reporter.set_service_status(service, status).await;
    }
}
