//! Each cluster's health history.

use std::time::Duration;

use berth_model::health::{Health, HealthRecord, NodeCount};
use berth_model::{ClusterId, Timestamp};
use sea_orm::{ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QueryTrait};

use crate::entity::health_record::{Column, Entity, Model};
use crate::{Page, Store, StoreError, in_time};

impl Store {
    pub async fn record_health(
        &self,
        cluster: ClusterId,
        record: HealthRecord,
    ) -> Result<(), StoreError> {
        let HealthRecord { time, health, checks } = record;
        // Both come from the cluster, and PostgreSQL's text cannot hold a NUL.
        let storable = |text: String| text.replace('\0', "");
        let row = Model {
            cluster_id: cluster.0,
            record_time: time.0,
            status: <&str>::from(health.status).into(),
            message: storable(health.message),
            ready_nodes: health.nodes.ready.into(),
            total_nodes: health.nodes.total.into(),
            version: storable(health.version),
            probe_time: health.probe_time.map(|time| time.0),
            latency_micros: health.latency.as_micros().try_into().unwrap_or(i64::MAX),
            checks: checks.as_ref().map(serde_json::to_string).transpose()?,
        };
        in_time(Entity::insert(row.into_active_model()).exec_without_returning(&self.writer))
            .await
            .map(drop)
    }

    /// Up to `limit` records from before `before`, newest first.
    pub async fn health_history(
        &self,
        cluster: ClusterId,
        before: Option<Timestamp>,
        limit: u64,
    ) -> Result<Page<HealthRecord>, StoreError> {
        let query = Entity::find()
            .filter(Column::ClusterId.eq(cluster.0))
            .apply_if(before, |query, time| query.filter(Column::RecordTime.lt(time.0)))
            .order_by_desc(Column::RecordTime);
        let count = |count: i64| count.try_into().unwrap_or(0);
        let record = |row: Model| HealthRecord {
            time: Timestamp(row.record_time),
            health: Health {
                status: row.status.parse().unwrap_or_default(),
                message: row.message,
                nodes: NodeCount { ready: count(row.ready_nodes), total: count(row.total_nodes) },
                version: row.version,
                probe_time: row.probe_time.map(Timestamp),
                latency: Duration::from_micros(row.latency_micros.unsigned_abs()),
            },
            checks: row.checks.and_then(|json| serde_json::from_str(&json).ok()),
        };
        self.page(query, &["checks", "message"], limit, |row| Ok(record(row))).await
    }
}
