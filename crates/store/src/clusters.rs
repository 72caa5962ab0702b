//! A cluster's record, for processes that do not have the ledger.

use berth_core::{Cluster, ClusterName};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};

use crate::entity::cluster::{Column, Entity};
use crate::{Store, StoreError, in_time};

impl Store {
    /// A cluster, as last committed.
    pub async fn cluster(&self, name: &ClusterName) -> Result<Option<Cluster>, StoreError> {
        let row = in_time(Entity::find().filter(Column::Name.eq(name.as_str())).one(&self.reader))
            .await?;
        Ok(row.map(|row| serde_json::from_str(&row.record)).transpose()?)
    }
}
