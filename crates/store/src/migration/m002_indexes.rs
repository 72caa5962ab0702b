//! Versions for watches, and the indexes that keep lists and retention quick.
//!
//! Every placement pays for these, so each leaves out the rows that no query looks for in it.

use sea_orm::DbBackend;
use sea_orm_migration::prelude::*;

use super::tables::execute;

#[derive(DeriveMigrationName)]
pub(super) struct Migration;

/// These are only ever compared for equality, and by the locale's rules each step down an index
/// takes longer. SQLite compares bytes anyway.
const BYTEWISE: [(&str, [&str; 5]); 2] = [
    ("allocations", ["cluster", "pool", "tenant", "application", "state"]),
    ("decisions", ["cluster", "pool", "tenant", "application", "outcome"]),
];

const STATEMENTS: [&str; 14] = [
    "ALTER TABLE allocations ADD COLUMN version BIGINT NOT NULL DEFAULT 0",
    "CREATE INDEX allocations_version ON allocations (version)",
    "CREATE INDEX allocations_cluster ON allocations (cluster, id)",
    "CREATE INDEX allocations_state ON allocations (state, id)",
    "CREATE INDEX allocations_pool ON allocations (pool, id) WHERE pool IS NOT NULL",
    "CREATE INDEX allocations_tenant ON allocations (tenant, id) WHERE tenant IS NOT NULL",
    "CREATE INDEX allocations_application ON allocations (application, id) WHERE application IS NOT NULL",
    "CREATE INDEX allocations_ended ON allocations (idle_since, id) WHERE state IN ('RELEASED', 'FAILED', 'EXPIRED')",
    "CREATE INDEX decisions_cluster ON decisions (cluster, id) WHERE cluster IS NOT NULL",
    "CREATE INDEX decisions_pool ON decisions (pool, id) WHERE pool IS NOT NULL",
    "CREATE INDEX decisions_tenant ON decisions (tenant, id) WHERE tenant IS NOT NULL",
    "CREATE INDEX decisions_application ON decisions (application, id) WHERE application IS NOT NULL",
    "CREATE INDEX decisions_refused ON decisions (outcome, id) WHERE outcome <> 'placed'",
    "CREATE INDEX receipts_time ON receipts (create_time)",
];

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        if manager.get_database_backend() == DbBackend::Postgres {
            for (table, columns) in BYTEWISE {
                let changes = columns.map(|name| format!(r#"ALTER {name} TYPE text COLLATE "C""#));
                let statement = format!("ALTER TABLE {table} {}", changes.join(", "));
                manager.get_connection().execute_unprepared(&statement).await?;
            }
        }
        execute(manager, &STATEMENTS).await
    }
}
