//! Environments, and the namespaces that were granted to allocations.

use sea_orm_migration::prelude::*;
use sea_orm_migration::schema::*;

use super::tables::{execute, table};

#[derive(DeriveMigrationName)]
pub(super) struct Migration;

const INDEXES: [&str; 2] = [
    "CREATE INDEX environments_cluster ON environments (cluster, tenant, name)",
    "CREATE INDEX environments_pending ON environments (tenant, name) WHERE is_pending",
];

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        let columns = [
            text("tenant"),
            text("name"),
            uuid("id"),
            text("cluster"),
            boolean("is_pending"),
            text("record"),
        ];
        manager.create_table(table("environments", &["tenant", "name"], columns)).await?;
        let columns = [
            uuid("allocation"),
            text("cluster"),
            text("namespace"),
            boolean("is_abandoned"),
            big_integer("retry_time"),
        ];
        manager.create_table(table("grants", &["allocation"], columns)).await?;
        execute(manager, &INDEXES).await
    }
}
