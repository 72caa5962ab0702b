//! How a worker reaches the leader and the clusters.

use std::sync::{Arc, Mutex, PoisonError};

use berth_kube::{ClusterClient, Dialer, Kubeconfig};
use berth_model::cluster::Cluster;
use berth_model::{Error, Reason};
use berth_peer::Delegation;
use berth_proto::Client;
use berth_store::Store;
use berth_telemetry::TRACEPARENT;
use tonic::{Code, Response, Status};

use crate::Failure;

/// Connects to the replica that leads, which it finds by its lease.
#[derive(Clone)]
pub struct LeaderLink {
    store: Store,
    /// The last leader's id, and the connection to it.
    last: Arc<Mutex<Option<(String, Client)>>>,
}

impl LeaderLink {
    pub fn new(store: Store) -> Self {
        Self { store, last: Arc::default() }
    }

    /// A client for the present leader, whose calls are made in the name of `caller`.
    pub async fn client(&self, caller: &str) -> Result<Client, Failure> {
        let no_leader = || Failure::outage(Reason::NoLeader, "no replica holds the ledger's lease");
        let leader = self.store.incumbent().await?.ok_or_else(no_leader)?.holder;
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let client = match &*last {
            Some((id, client)) if *id == leader.id => client.clone(),
            _ => {
                let client = Client::over(berth_peer::endpoint(&leader).ok_or_else(no_leader)?);
                last.insert((leader.id, client)).1.clone()
            }
        };
        let (delegation, store) = (Delegation::Work { caller: caller.into() }, self.store.clone());
        // Sealed call by call, since a job may keep its client for longer than a seal lasts.
        let client = client.with_stamp(berth_peer::HEADER, move |path| {
            delegation.seal(&store, path)?.parse().ok()
        });
        let context = Some(berth_telemetry::trace_context()).filter(|context| !context.is_empty());
        Ok(match context.and_then(|context| context.parse().ok()) {
            Some(context) => client.with_header(TRACEPARENT, context),
            None => client,
        })
    }
}

/// A client for a registered cluster, with its stored credentials.
pub async fn connect<E>(
    store: &Store,
    dialer: &Dialer,
    cluster: &Cluster,
) -> Result<ClusterClient, E>
where
    E: From<Error> + From<berth_store::StoreError> + From<berth_kube::ClusterError>,
{
    Ok(dialer.connect(&kubeconfig::<E>(store, cluster).await?).await?)
}

/// A registered cluster's stored credentials.
pub async fn kubeconfig<E>(store: &Store, cluster: &Cluster) -> Result<Kubeconfig, E>
where
    E: From<Error> + From<berth_store::StoreError>,
{
    let text =
        store.kubeconfig(cluster.id).await?.ok_or_else(|| Error::no_cluster(&cluster.name))?;
    let unusable = |error| {
        Error::new(
            Reason::ConnectionFailed,
            format!("the stored kubeconfig of {}: {error}", cluster.name),
        )
    };
    Ok(Kubeconfig::parse(&text, "").map_err(unusable)?)
}

/// A reply of the leader's, or `None` if its release does not have the RPC.
pub fn unless_unknown<T>(reply: Result<Response<T>, Status>) -> Result<Option<T>, Failure> {
    match reply {
        Err(status) if status.code() == Code::Unimplemented => Ok(None),
        reply => Ok(Some(reply?.into_inner())),
    }
}
