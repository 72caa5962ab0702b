//! What Berth keeps about each cluster's machines: its settings, and what a pause remembers.

use berth_model::ClusterId;
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, IntoActiveModel, QueryTrait};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::machine_record::{Column, Entity, Model};
use crate::entity::or_replace;
use crate::{Store, StoreError, Write, in_time};

tables! {
    machine_record in "machine_records" by (cluster_id: Uuid, kind: String) {
        pub revision: i64,
        pub record: String,
    }
}

/// One of a cluster's records. Each has its own writer, so each has its own row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum MachineRecord {
    /// What the operator set.
    Settings,
    /// What a resume restores.
    Pause,
}

impl MachineRecord {
    fn row(
        self,
        cluster: ClusterId,
        revision: i64,
        record: &impl Serialize,
    ) -> Result<Model, StoreError> {
        let record = serde_json::to_string(record)?;
        Ok(Model { cluster_id: cluster.0, kind: self.to_string(), revision, record })
    }
}

impl Store {
    /// A record and its revision, which is never 0.
    pub async fn machine_record<T: DeserializeOwned>(
        &self,
        cluster: ClusterId,
        kind: MachineRecord,
    ) -> Result<Option<(T, i64)>, StoreError> {
        let row =
            in_time(Entity::find_by_id((cluster.0, kind.to_string())).one(&self.reader)).await?;
        row.map(|row| Ok((serde_json::from_str(&row.record)?, row.revision))).transpose()
    }

    /// Returns false, and writes nothing, unless they are still at `revision`; 0 is having none.
    pub async fn replace_machine_settings(
        &self,
        cluster: ClusterId,
        revision: i64,
        settings: &impl Serialize,
    ) -> Result<bool, StoreError> {
        let row = MachineRecord::Settings.row(cluster, revision + 1, settings)?;
        let if_same =
            or_replace::<Entity>().action_and_where(Column::Revision.eq(revision)).to_owned();
        let insert = Entity::insert(row.into_active_model()).on_conflict(if_same);
        let statement = insert.build(self.writer.get_database_backend());
        Ok(in_time(self.writer.execute_raw(statement)).await?.rows_affected() > 0)
    }

    /// Stores what a pause remembers, in place of any earlier record.
    pub fn remember_pause(
        &self,
        cluster: ClusterId,
        paused: &impl Serialize,
    ) -> Result<Write, StoreError> {
        Ok(self.put::<Entity>(MachineRecord::Pause.row(cluster, 1, paused)?))
    }

    /// Undoes [`Self::remember_pause`].
    pub fn forget_pause(&self, cluster: ClusterId) -> Write {
        self.write_of(Entity::delete_by_id((cluster.0, MachineRecord::Pause.to_string())))
    }
}
