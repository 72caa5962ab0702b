//! Placements, and how each tenant's fare in the queue.

use sea_orm::DbBackend;
use sea_orm_migration::prelude::*;

use super::tables::execute;

#[derive(DeriveMigrationName)]
pub(super) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        // By the locale's rules each step down an index takes longer. SQLite compares bytes anyway.
        let is_postgres = manager.get_database_backend() == DbBackend::Postgres;
        let bytewise = if is_postgres { r#"COLLATE "C""# } else { "" };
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
