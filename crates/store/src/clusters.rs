//! A cluster's record, for processes that do not have the ledger.

use berth_model::ClusterName;
use berth_model::cluster::Cluster;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};

use crate::entity::cluster::{Column, Entity, Model};
use crate::{Store, StoreError, in_time};

pub(crate) fn read_cluster(row: &Model) -> Result<Cluster, StoreError> {
    let mut cluster: Cluster = serde_json::from_str(&row.record)?;
    cluster.settings.namespace_prefix =
        row.namespace_prefix.as_ref().and_then(|it| it.parse().ok());
    Ok(cluster)
}

impl Store {
    /// Every cluster, by name.
    pub async fn clusters(&self) -> Result<Vec<Cluster>, StoreError> {
        let rows = in_time(Entity::find().order_by_asc(Column::Name).all(&self.reader)).await?;
        rows.iter().map(read_cluster).collect()
    }

    /// A cluster, as last committed.
    pub async fn cluster(&self, name: &ClusterName) -> Result<Option<Cluster>, StoreError> {
        let row = in_time(Entity::find().filter(Column::Name.eq(name.as_str())).one(&self.reader))
            .await?;
        row.as_ref().map(read_cluster).transpose()
    }
}
