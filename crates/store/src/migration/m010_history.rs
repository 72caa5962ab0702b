//! Indexes by which a leader leaves idle allocations in the database. A placement pays for neither.

use sea_orm_migration::prelude::*;

use crate::requests::request_id_of_record;

#[derive(DeriveMigrationName)]
pub(super) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        let request_id = request_id_of_record(manager.get_database_backend());
        for (name, key) in [("idle", "state, idle_since"), ("request", request_id)] {
            let index = format!(
                "CREATE INDEX allocations_{name} ON allocations ({key}) WHERE idle_since IS NOT NULL"
            );
            manager.get_connection().execute_unprepared(&index).await?;
        }
        Ok(())
    }
}
