//! A module for each gRPC service. A handler parses its request, calls one use case, and renders.

mod access;
mod allocations;
mod capacity;
mod clusters;
mod environment_work;
mod environments;
mod lifecycle;
mod maintenance;
mod node_groups;
mod operations;
mod placements;
mod pools;
mod suspension;
mod tenants;
mod workers;

use std::sync::Arc;

use berth_control::messages::decode;
use berth_control::{Audience, Caller, Control, IdempotencyKey, Once, Reply, Result};
use berth_model::{Error, Reason};
use berth_scheduler::Entitlement;
use prost::Message;
use tonic::Status;
use tonic::service::Routes;

pub use self::access::create_first_token;
use super::access::Identity;
use super::{Api, parse};

pub(super) fn routes(api: &Arc<Api>) -> Routes {
    Routes::new(access::server(api))
        .add_service(allocations::server(api))
        .add_service(capacity::server(api))
        .add_service(clusters::server(api))
        .add_service(environment_work::server(api))
        .add_service(environments::server(api))
        .add_service(lifecycle::server(api))
        .add_service(maintenance::server(api))
        .add_service(node_groups::server(api))
        .add_service(operations::server(api))
        .add_service(placements::server(api))
        .add_service(pools::server(api))
        .add_service(suspension::server(api))
        .add_service(tenants::server(api))
        .add_service(workers::server(api))
}

/// Implements a generated service with the module's functions, and defines its `server`. The RPC
/// `GetPool` is served by `async fn get_pool(Call, GetPoolRequest) -> Result<GetPoolResponse>`, and
/// one that `streams` returns a `Watch` of its response.
macro_rules! service {
    ($package:ident::$service:ident { $($rpc:ident),* $(,)? } $(streams { $($watch:ident),* })?) => {
        pastey::paste! {
            use $package::[<$service:snake _server>]::{$service, [<$service Server>]};
            use $crate::api::{Api, MAX_REQUEST_BYTES};

            pub(super) fn server(api: &std::sync::Arc<Api>) -> [<$service Server>]<Api> {
                [<$service Server>]::from_arc(api.clone()).max_decoding_message_size(MAX_REQUEST_BYTES)
            }

            #[tonic::async_trait]
            impl $service for Api {
                $(async fn [<$rpc:snake>](
                    &self,
                    request: tonic::Request<$package::[<$rpc Request>]>,
                ) -> Result<tonic::Response<$package::[<$rpc Response>]>, tonic::Status> {
                    let (call, request) = Call::new(self, stringify!($rpc), request)?;
                    let is_limited = call.is_limited_to_clusters();
                    let reply = [<$rpc:snake>](call, request).await;
                    let reply = reply.map_err(|it| if is_limited { super::without_the_fleet(it) } else { it });
                    reply.map(tonic::Response::new).map_err($crate::api::status::status)
                })*

                $($(type [<$watch Stream>] = Watch<$package::[<$watch Response>]>;

                async fn [<$watch:snake>](
                    &self,
                    request: tonic::Request<$package::[<$watch Request>]>,
                ) -> Result<tonic::Response<Self::[<$watch Stream>]>, tonic::Status> {
                    let (call, request) = Call::new(self, stringify!($watch), request)?;
                    let stream = [<$watch:snake>](call, request).await;
                    stream.map(tonic::Response::new).map_err($crate::api::status::status)
                })*)?
            }
        }
    };
}
use service;

/// Leaves out what an error says of clusters other than the call's.
fn without_the_fleet(error: Error) -> Error {
    let message = match error.reason {
        Reason::QuotaExceeded => "the tenant would be over its quota",
        Reason::ApplicationTaken => "the application already has a live allocation",
        _ => return error,
    };
    Error { message: message.into(), ..error }
}

/// What a handler has besides its request.
struct Call<'a> {
    api: &'a Api,
    control: &'a Arc<Control>,
    method: &'static str,
    caller: Caller,
    identity: Identity,
}

impl<'a> Call<'a> {
    fn new<T>(
        api: &'a Api,
        method: &'static str,
        request: tonic::Request<T>,
    ) -> Result<(Self, T), Status> {
        let (_, mut extensions, request) = request.into_parts();
        let unknown = || Status::internal("the caller has not been identified");
        let (caller, identity) = extensions.remove().ok_or_else(unknown)?;
        Ok((Self { api, control: &api.control, method, caller, identity }, request))
    }

    fn key(&self, request_id: &str, request: &impl Message) -> Result<Key> {
        let key = parse::request_key(request_id, request)?;
        let key = key.map(|request| IdempotencyKey { method: self.method, request, tenant: None });
        Ok(Key(self.caller, key))
    }

    fn is_a_tenants(&self) -> bool {
        self.identity.grant().tenants().is_some()
    }

    fn audience(&self) -> Audience {
        self.identity
            .grant()
            .tenants()
            .map_or(Audience::Unlimited, |own| Audience::Tenants(own.into()))
    }

    fn is_limited_to_clusters(&self) -> bool {
        self.identity.grant().is_limited_to_clusters()
    }

    /// What the tenants that the caller is limited to may use, unless that is everything.
    async fn entitlement(&self) -> Result<Option<Entitlement>> {
        match self.identity.grant().tenants() {
            Some(tenants) => self.control.entitlement(tenants).await,
            None => Ok(None),
        }
    }

    /// Whether the caller may see the cluster of a given name.
    fn sees_cluster(&self) -> impl Fn(&str) -> bool + Send + Sync + use<> {
        let identity = self.identity.clone();
        move |name| identity.grant().covers_cluster(name)
    }
}

/// A request's caller, and its idempotency key if it has an id.
struct Key(Caller, Option<IdempotencyKey>);

impl Key {
    /// A dry run is neither remembered nor replayed.
    fn unless(self, is_dry_run: bool) -> Self {
        Self(self.0, self.1.filter(|_| !is_dry_run))
    }

    /// Runs a use case and renders its result, or gives the reply that this key got before. What
    /// `render` returns is stored, so an RPC must keep to one type for it in every release.
    async fn once<T, R: Message + Default, F: Future<Output = Result<Reply<T>>>>(
        self,
        run: impl FnOnce(Once<T>) -> F,
        render: impl Fn(&T) -> R + Clone + Send + Sync + 'static,
    ) -> Result<R> {
        let stored = render.clone();
        match run(Once::new(self.0, self.1, move |result| stored(result).encode_to_vec())).await? {
            Reply::New(result) => Ok(render(&result)),
            Reply::Replayed(reply) => decode(&reply, "reply"),
        }
    }
}
