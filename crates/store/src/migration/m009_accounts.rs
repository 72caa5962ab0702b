//! Columns for what must survive 0.1.0 leading: it rewrites a `record` whole, and names every other
//! column that it writes.

use sea_orm_migration::prelude::*;

use super::tables::execute;

#[derive(DeriveMigrationName)]
pub(super) struct Migration;

const STATEMENTS: [&str; 5] = [
    "ALTER TABLE allocations ADD COLUMN extension TEXT",
    "ALTER TABLE allocations ADD COLUMN is_drifted BOOLEAN NOT NULL DEFAULT FALSE",
    "CREATE INDEX allocations_drifted ON allocations (id) WHERE is_drifted",
    "ALTER TABLE receipts ADD COLUMN owner TEXT",
    "ALTER TABLE tenants ADD COLUMN pools TEXT",
];

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        execute(manager, &STATEMENTS).await
    }
}
