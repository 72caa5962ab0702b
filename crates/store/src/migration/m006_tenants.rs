//! Tenants, and what their suspensions hold stopped.

use sea_orm_migration::prelude::*;
use sea_orm_migration::schema::*;

use super::tables::table;

#[derive(DeriveMigrationName)]
pub(super) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        manager.create_table(table("tenants", &["name"], [text("name"), text("record")])).await?;
        let columns = [text("cluster"), text("subject"), text("cause"), boolean("is_complete")];
        manager
            .create_table(table("restraints", &["cluster", "subject", "cause"], columns))
            .await?;
        let index = "CREATE INDEX restraints_cause ON restraints (cluster, cause)";
        manager.get_connection().execute_unprepared(index).await.map(drop)
    }
}
