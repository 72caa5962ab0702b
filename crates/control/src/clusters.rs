//! What the leader knows of the clusters, and asking the probers for more.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_model::cluster::Cluster;
use berth_model::{ClusterId, ClusterName, Error, Namespace, Reason};
use berth_scheduler::{ClusterStatus, ClusterUsage, Ledger, NamespaceUsage};

use crate::leader::{Depth, LeaderState};
use crate::{Control, Result};

/// Enough for a probe that is under way to time out, and then the one that was asked for.
const ASKED_PROBE: Duration = Duration::from_secs(15);
/// How long a call that reads pods waits for the prober to bring them up to date.
const REFRESH: Duration = Duration::from_secs(3);

impl LeaderState {
    pub(crate) fn statuses<'a>(
        &'a self,
        names: impl IntoIterator<Item = &'a ClusterName>,
    ) -> impl Iterator<Item = ClusterStatus> {
        names.into_iter().filter_map(|name| self.ledger.cluster_status(name, self.now).ok())
    }
}

impl Control {
    pub async fn cluster(&self, name: ClusterName) -> Result<ClusterStatus> {
        self.leader.call(move |state| state.ledger.cluster_status(&name, state.now)).await
    }

    pub async fn cluster_id(&self, name: ClusterName) -> Result<ClusterId> {
        self.leader.call(move |state| Ok(state.ledger.cluster(&name)?.id)).await
    }

    pub async fn default_cluster(&self) -> Result<ClusterStatus> {
        let find = |state: &mut LeaderState| {
            let problem = "no cluster is active, so none is the default";
            let found = state.ledger.default_cluster();
            let cluster = found.ok_or_else(|| Error::new(Reason::ClusterNotFound, problem))?;
            state.ledger.cluster_status(&cluster.name, state.now)
        };
        self.leader.call(find).await
    }

    /// The first `limit` of the clusters that `key` gives a place, in that order.
    pub async fn clusters<K: Ord>(
        &self,
        key: impl Fn(&Cluster) -> Option<K> + Send + 'static,
        limit: usize,
    ) -> Result<Vec<ClusterStatus>> {
        let list = move |ledger: &Ledger, now| {
            let keyed = ledger.clusters().filter_map(|it| Some((key(it)?, &it.name)));
            let sorted: BTreeMap<_, _> = keyed.collect();
            sorted.into_values().take(limit).map(|name| ledger.cluster_status(name, now)).collect()
        };
        self.leader.view(list).await
    }

    /// Every cluster, with the epoch of the term that they were read in.
    pub async fn fleet(&self) -> Result<(i64, Vec<ClusterStatus>)> {
        let read = |ledger: &Ledger, now| {
            let all: Result<_> =
                ledger.clusters().map(|it| ledger.cluster_status(&it.name, now)).collect();
            Ok((ledger.epoch(), all?))
        };
        self.leader.warmed_up().await.view(read).await
    }

    pub async fn cluster_usage(&self, name: ClusterName) -> Result<ClusterUsage> {
        self.leader
            .warmed_up()
            .await
            .view(move |ledger, now| ledger.cluster_usage(&name, now))
            .await
    }

    pub async fn namespaces(
        &self,
        name: ClusterName,
    ) -> Result<BTreeMap<Namespace, NamespaceUsage>> {
        self.refresh(&name).await?;
        self.leader.view(move |ledger, now| ledger.namespaces(&name, now)).await
    }

    /// Has the cluster probed and checked now, and returns it as it then is.
    pub async fn probe(&self, name: ClusterName) -> Result<ClusterStatus> {
        let asked = name.clone();
        let request = move |state: &mut LeaderState| match state.ledger.cluster(&asked)? {
            cluster if cluster.is_probed() => Ok(state.probe(cluster.id, Depth::Everything)),
            _ => {
                let problem = format!("cluster {asked} is INACTIVE, so it is not probed");
                Err(Error::new(Reason::ForbiddenTransition, problem))
            }
        };
        if !self.leader.call(request).await?.arrives_within(ASKED_PROBE).await {
            let problem = format!("no prober answered for {name}");
            return Err(Error::new(Reason::NoFreshObservation, problem));
        }
        self.cluster(name).await
    }

    /// Gives the prober a moment to show pods that were created just before the call.
    pub(crate) async fn refresh(&self, cluster: &ClusterName) -> Result<()> {
        let name = cluster.clone();
        let request = move |state: &mut LeaderState| {
            Ok(state.probe(state.ledger.cluster(&name)?.id, Depth::Heartbeat))
        };
        self.leader.warmed_up().await.call(request).await?.arrives_within(REFRESH).await;
        Ok(())
    }
}
