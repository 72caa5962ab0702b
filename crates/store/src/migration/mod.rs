//! Brings a database's schema up to date.
//!
//! A released migration never changes, and a new one only adds, so that an older binary can run
//! beside a newer one during an upgrade. The database knows a migration by its file's name.

mod m001_ledger;
mod m002_indexes;
mod m003_operations;
mod m004_checks;
mod m005_environments;
mod m006_tenants;
mod m007_machines;
mod m008_access;
mod m009_accounts;
mod m010_history;
mod m011_budgets;
mod m012_placements;
mod m013_usage;
mod tables;

use sea_orm::{ConnectionTrait, DatabaseConnection, DbBackend, DbErr, TransactionTrait};
use sea_orm_migration::{MigrationTrait, MigratorTrait};

/// "berth" in ASCII.
const ADVISORY_LOCK: i64 = 0x62_6572_7468;

struct Migrator;

impl MigratorTrait for Migrator {
    fn migrations() -> Vec<Box<dyn MigrationTrait>> {
        vec![
            Box::new(m001_ledger::Migration),
            Box::new(m002_indexes::Migration),
            Box::new(m003_operations::Migration),
            Box::new(m004_checks::Migration),
            Box::new(m005_environments::Migration),
            Box::new(m006_tenants::Migration),
            Box::new(m007_machines::Migration),
            Box::new(m008_access::Migration),
            Box::new(m009_accounts::Migration),
            Box::new(m010_history::Migration),
            Box::new(m011_budgets::Migration),
            Box::new(m012_placements::Migration),
            Box::new(m013_usage::Migration),
        ]
    }
}

/// sea-orm takes no lock, gives SQLite no transaction and fails on migrations that it does not
/// know, so this sees to all three.
pub(crate) async fn migrate(database: &DatabaseConnection) -> Result<(), DbErr> {
    let transaction = database.begin().await?;
    if transaction.get_database_backend() == DbBackend::Postgres {
        transaction
            .execute_unprepared(&format!("SELECT pg_advisory_xact_lock({ADVISORY_LOCK})"))
            .await?;
    }
    let applied = Migrator::get_migration_models(&transaction).await?;
    let is_applied = |name: &str| applied.iter().any(|migration| migration.version == name);
    if !Migrator::migrations().iter().all(|migration| is_applied(migration.name())) {
        Migrator::up(&transaction, None).await?;
    }
    transaction.commit().await
}
