//! Placements, and how each tenant's fare in the queue.

use sea_orm_migration::prelude::*;

use super::tables::{bytewise, execute};

#[derive(DeriveMigrationName)]
pub(super) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        let bytewise = bytewise(manager);
        let table = format!(
            "CREATE TABLE placements (tenant TEXT {bytewise} NOT NULL, name TEXT {bytewise} NOT NULL, \
             version BIGINT NOT NULL, delete_time BIGINT, record TEXT NOT NULL, \
             PRIMARY KEY (tenant, name))"
        );
        let statements = [
            &table,
            "CREATE INDEX placements_version ON placements (version)",
            "CREATE INDEX placements_deleted ON placements (delete_time) WHERE delete_time IS NOT NULL",
            "ALTER TABLE tenants ADD COLUMN queueing TEXT",
        ];
        execute(manager, &statements).await
    }
}
