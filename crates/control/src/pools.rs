//! Pools of clusters.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_model::pool::{Pool, PoolPatch, PoolSettings};
use berth_model::{ClusterName, PoolName};
use berth_scheduler::ClusterStatus;

use crate::leader::LeaderState;
use crate::{Control, Once, Reply, Result};

#[derive(Debug)]
pub struct PoolStatus {
    pub pool: Pool,
    /// Shared by the pools of one list, which may all have the same thousand members.
    clusters: Arc<BTreeMap<ClusterName, ClusterStatus>>,
}

impl PoolStatus {
    pub fn members(&self) -> impl Iterator<Item = &ClusterStatus> {
        self.pool.settings.clusters.iter().filter_map(|name| self.clusters.get(name))
    }
}

impl LeaderState {
    fn members_of(&self, pools: &[&Pool]) -> Arc<BTreeMap<ClusterName, ClusterStatus>> {
        let names: BTreeSet<_> = pools.iter().flat_map(|pool| &pool.settings.clusters).collect();
        Arc::new(self.statuses(names).map(|it| (it.cluster.name.clone(), it)).collect())
    }

    fn pool(&self, name: &PoolName) -> Result<PoolStatus> {
        let pool = self.ledger.pool(name)?;
        Ok(PoolStatus { pool: pool.clone(), clusters: self.members_of(&[pool]) })
    }
}

impl Control {
    pub async fn pool(&self, name: PoolName) -> Result<PoolStatus> {
        self.leader.call(move |state| state.pool(&name)).await
    }

    /// The first `limit` of the pools that are wanted, by name.
    pub async fn pools(
        &self,
        is_wanted: impl Fn(&PoolName) -> bool + Send + 'static,
        limit: usize,
    ) -> Result<Vec<PoolStatus>> {
        let list = move |state: &mut LeaderState| {
            let wanted = state.ledger.pools().filter(|pool| is_wanted(&pool.name));
            let pools: Vec<_> = wanted.take(limit).collect();
            let clusters = state.members_of(&pools);
            let status = |pool| PoolStatus { pool, clusters: Arc::clone(&clusters) };
            Ok(pools.into_iter().cloned().map(status).collect())
        };
        self.leader.call(list).await
    }

    pub async fn create_pool(
        &self,
        name: PoolName,
        settings: PoolSettings,
        once: Once<PoolStatus>,
    ) -> Result<Reply<PoolStatus>> {
        self.once(once, move |state| {
            state.ledger.create_pool(name.clone(), settings, state.now)?;
            state.pool(&name)
        })
        .await
    }

    pub async fn update_pool(
        &self,
        name: PoolName,
        etag: String,
        patch: PoolPatch,
        once: Once<PoolStatus>,
    ) -> Result<Reply<PoolStatus>> {
        self.once(once, move |state| {
            state.ledger.update_pool(&name, &etag, patch, state.now)?;
            state.pool(&name)
        })
        .await
    }

    pub async fn delete_pool(
        &self,
        name: PoolName,
        etag: String,
        once: Once<()>,
    ) -> Result<Reply<()>> {
        self.once(once, move |state| state.ledger.delete_pool(&name, &etag)).await
    }
}
