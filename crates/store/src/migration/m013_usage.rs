//! Usage by the hour, and the journal of charges that it is made from.

use sea_orm_migration::prelude::*;

use super::tables::{bytewise, execute, on_postgres};

#[derive(DeriveMigrationName)]
pub(super) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        // A commit is not to wait while a row that lasts a minute is compressed.
        let uncompressed = on_postgres(manager, "WITH (toast_tuple_target = 8160)");
        let journal = format!(
            "CREATE TABLE charge_journal (version BIGINT NOT NULL PRIMARY KEY, \
             changes BIGINT NOT NULL, record TEXT NOT NULL) {uncompressed}"
        );
        let bytewise = bytewise(manager);
        let hours = format!(
            "CREATE TABLE usage_hours (allocation UUID NOT NULL, start_time BIGINT NOT NULL, \
             end_time BIGINT NOT NULL, tenant TEXT {bytewise} NOT NULL, \
             application TEXT {bytewise} NOT NULL, cluster TEXT NOT NULL, record TEXT NOT NULL, \
             PRIMARY KEY (allocation, start_time))"
        );
        let statements = [
            &journal,
            &hours,
            // With the end in it, a sum passes over other periods' rows without reading them.
            "CREATE INDEX usage_hours_owner ON usage_hours \
             (tenant, application, allocation, start_time, end_time)",
            "CREATE INDEX usage_hours_open ON usage_hours (allocation) WHERE end_time = 253402300799000",
            "CREATE INDEX usage_hours_closed ON usage_hours (end_time) WHERE end_time < 253402300799000",
        ];
        execute(manager, &statements).await
    }
}
