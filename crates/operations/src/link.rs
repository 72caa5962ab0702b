//! How a worker reaches the leader and the clusters.

use std::sync::{Arc, Mutex, PoisonError};

use berth_core::{Cluster, Error, Reason};
use berth_kube::{ClusterClient, Dialer, Kubeconfig};
use berth_proto::Client;
use berth_runtime::TRACEPARENT;
use berth_store::Store;

use crate::Failure;

/// Holds whom a call is made for, sealed so that only one of Berth's processes can have written it.
pub const CALLER_HEADER: &str = "berth-forwarded";
/// What that header is sealed for.
pub const CALLER_PURPOSE: &str = "forwarded caller";

/// The way to whichever replica leads.
#[derive(Clone)]
pub struct LeaderLink {
    store: Store,
    /// The last leader's id, and the connection to it.
    last: Arc<Mutex<Option<(String, Client)>>>,
}

impl LeaderLink {
    /// It finds the leader by its lease.
    pub fn new(store: Store) -> Self {
        Self { store, last: Arc::default() }
    }

    /// A client for the present leader, whose calls are made in the name of `caller`.
    pub async fn client(&self, caller: &str) -> Result<Client, Failure> {
        let no_leader = || Failure::outage(Reason::NoLeader, "no replica holds the ledger's lease");
        let leader = self.store.incumbent().await?.ok_or_else(no_leader)?.holder;
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let mut client = match &*last {
            Some((id, client)) if *id == leader.id => client.clone(),
            _ => {
                let client = Client::new(&leader.address).map_err(|_| no_leader())?;
                last.insert((leader.id, client)).1.clone()
            }
        };
        let voucher = self.store.vouch(CALLER_PURPOSE, caller)?;
        for (name, value) in
            [(CALLER_HEADER, voucher), (TRACEPARENT, berth_runtime::trace_context())]
        {
            if let (false, Ok(value)) = (value.is_empty(), value.parse()) {
                client = client.with_header(name, value);
            }
        }
        Ok(client)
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
