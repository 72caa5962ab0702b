//! The checks' results in the health history.

use sea_orm_migration::prelude::*;

#[derive(DeriveMigrationName)]
pub(super) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        let statement = "ALTER TABLE health_records ADD COLUMN checks TEXT";
        manager.get_connection().execute_unprepared(statement).await.map(drop)
    }
}
