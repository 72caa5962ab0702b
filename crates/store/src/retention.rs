//! Deletes the records that have been kept long enough.

use std::time::Duration;

use berth_model::Timestamp;
use berth_model::records::IDEMPOTENCY_WINDOW;
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{
    ColumnTrait, EntityTrait, Iterable, PrimaryKeyToColumn, QueryFilter, QuerySelect, QueryTrait,
};
use uuid::Uuid;

use crate::entity::{allocation, cluster, decision, has_ended, health_record, receipt};
use crate::placements::placement;
use crate::{Store, StoreError, in_time};

/// Rows in one statement, so that a commit never waits long behind one.
const CHUNK: u64 = 2000;

/// How long each kind of record is kept.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// From when it was made.
    pub decisions: Duration,
    /// From when it ended. One that still has pods is kept. It is also how long a watch can learn
    /// that a placement was deleted.
    pub allocations: Duration,
    /// From when it was recorded.
    pub health: Duration,
}

/// Ids start with the time that they were made.
pub(crate) fn first_id_at(time: Timestamp) -> Uuid {
    Uuid::from_u128(u128::try_from(time.0).unwrap_or(0) << 80)
}

impl Store {
    /// Deletes what is older than `retention`, and remembered replies that have had their day.
    /// Returns how many rows that was.
    pub async fn sweep(&self, retention: Retention, now: Timestamp) -> Result<u64, StoreError> {
        let decisions = decision::Column::Id.lt(first_id_at(now - retention.decisions));
        let idle = allocation::Column::IdleSince.lt((now - retention.allocations).0);
        let deleted = placement::Column::DeleteTime.lt((now - retention.allocations).0);
        let receipts = receipt::Column::CreateTime.lt((now - IDEMPOTENCY_WINDOW).0);
        // Naming the clusters lets the primary key serve.
        let clusters = cluster::Entity::find().select_only().column(cluster::Column::Id);
        let health = (health_record::Column::ClusterId.in_subquery(clusters.into_query()))
            .and(health_record::Column::RecordTime.lt((now - retention.health).0));
        Ok(self.delete_all::<decision::Entity>(decisions).await?
            + self.delete_all::<allocation::Entity>(has_ended().and(idle)).await?
            + self.delete_all::<placement::Entity>(deleted).await?
            + self.delete_all::<receipt::Entity>(receipts).await?
            + self.delete_all::<health_record::Entity>(health).await?)
    }

    pub(crate) async fn delete_all<E: EntityTrait>(&self, which: Expr) -> Result<u64, StoreError> {
        let key = || E::PrimaryKey::iter().map(PrimaryKeyToColumn::into_column);
        let mut deleted = 0;
        loop {
            let chunk = E::find().select_only().columns(key()).filter(which.clone()).limit(CHUNK);
            let is_in_chunk = Expr::tuple(key().map(Expr::col)).in_subquery(chunk.into_query());
            // Asked again of each row, in case a commit has just written it anew.
            let delete = E::delete_many().filter(is_in_chunk).filter(which.clone());
            let rows = in_time(delete.exec(&self.writer)).await?.rows_affected;
            deleted += rows;
            if rows < CHUNK {
                return Ok(deleted);
            }
        }
    }
}
