//! The audit log. An event is written before its call is served, and again with the outcome.

use berth_model::{ClusterName, TenantName, Timestamp};
use sea_orm::sea_query::OnConflict;
use sea_orm::{
    ColumnTrait, Condition, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect,
};
use uuid::Uuid;

use self::event::{Column, Entity, Model};
use crate::retention::first_id_at;
use crate::{Store, StoreError, in_time};

tables! {
    /// The `body` is the API's `AuditEvent`.
    event in "audit_events" by (id: Uuid) {
        pub caller: String,
        pub method: String,
        pub cluster: Option<String>,
        pub tenant: Option<String>,
        pub body: Vec<u8>,
    }
}

/// What events are found by. As a filter, every field that is set must match.
#[derive(Clone, Debug, Default)]
pub struct AuditKeys {
    /// The caller's name, without its address.
    pub caller: Option<String>,
    /// The RPC.
    pub method: Option<String>,
    pub cluster: Option<ClusterName>,
    pub tenant: Option<TenantName>,
}

impl Store {
    /// Stores an event, or its new body. `id` is a version 7 UUID.
    pub async fn put_audit_event(
        &self,
        id: Uuid,
        keys: AuditKeys,
        body: Vec<u8>,
    ) -> Result<(), StoreError> {
        let row = Model {
            id,
            caller: keys.caller.unwrap_or_default(),
            method: keys.method.unwrap_or_default(),
            cluster: keys.cluster.map(|name| name.to_string()),
            tenant: keys.tenant.map(|name| name.to_string()),
            body,
        };
        let again = OnConflict::column(Column::Id).update_column(Column::Body).to_owned();
        let insert = Entity::insert(row.into_active_model()).on_conflict(again);
        in_time(insert.exec_without_returning(&self.writer)).await.map(drop)
    }

    /// The bodies of up to `limit` events from `start` on and older than `before`, newest first.
    pub async fn audit_events(
        &self,
        filter: &AuditKeys,
        start: Timestamp,
        before: Option<Uuid>,
        limit: u64,
    ) -> Result<Vec<Vec<u8>>, StoreError> {
        let condition = Condition::all()
            .add(Column::Id.gte(first_id_at(start)))
            .add_option(before.map(|id| Column::Id.lt(id)))
            .add_option(filter.caller.as_ref().map(|name| Column::Caller.eq(name)))
            .add_option(filter.method.as_ref().map(|name| Column::Method.eq(name)))
            .add_option(filter.cluster.as_ref().map(|name| Column::Cluster.eq(name.as_str())))
            .add_option(filter.tenant.as_ref().map(|name| Column::Tenant.eq(name.as_str())));
        let query = Entity::find().filter(condition).order_by_desc(Column::Id).limit(limit);
        Ok(in_time(query.all(&self.reader)).await?.into_iter().map(|row| row.body).collect())
    }

    /// Deletes the events from before `time`, and returns their number.
    pub async fn sweep_audit_events(&self, time: Timestamp) -> Result<u64, StoreError> {
        self.delete_all::<Entity>(Column::Id.lt(first_id_at(time))).await
    }
}
