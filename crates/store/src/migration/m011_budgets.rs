//! Namespaces' budgets, and columns for what must survive 0.1.0 leading.

use sea_orm_migration::prelude::*;

use super::tables::execute;

#[derive(DeriveMigrationName)]
pub(super) struct Migration;

const STATEMENTS: [&str; 4] = [
    "CREATE TABLE budgets (cluster TEXT NOT NULL, namespace TEXT NOT NULL, environment TEXT, \
     record TEXT NOT NULL, PRIMARY KEY (cluster, namespace))",
    "CREATE INDEX budgets_environment ON budgets (environment)",
    "ALTER TABLE grants ADD COLUMN kinds TEXT",
    "ALTER TABLE clusters ADD COLUMN namespace_prefix TEXT",
];

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        execute(manager, &STATEMENTS).await
    }
}
