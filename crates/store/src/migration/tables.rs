//! Shorthand for the migrations' tables.

use sea_orm::DbBackend;
use sea_orm_migration::prelude::*;

pub(super) fn table<const N: usize>(
    name: &'static str,
    key: &[&'static str],
    columns: [ColumnDef; N],
) -> TableCreateStatement {
    let (mut table, mut primary_key) = (Table::create(), Index::create());
    for column in columns {
        table.col(column);
    }
    for column in key {
        primary_key.col(*column);
    }
    table.table(name).primary_key(&mut primary_key).take()
}

/// Its rows go when their cluster does.
pub(super) fn of_cluster(mut table: TableCreateStatement) -> TableCreateStatement {
    let mut key = ForeignKey::create();
    key.from_col("cluster_id").to("clusters", "id").on_delete(ForeignKeyAction::Cascade);
    table.foreign_key(&mut key).take()
}

/// `clause`, for PostgreSQL alone.
pub(super) fn on_postgres<'a>(manager: &SchemaManager<'_>, clause: &'a str) -> &'a str {
    if manager.get_database_backend() == DbBackend::Postgres { clause } else { "" }
}

/// By the locale's rules each step down an index takes longer. SQLite compares bytes anyway.
pub(super) fn bytewise(manager: &SchemaManager<'_>) -> &'static str {
    on_postgres(manager, r#"COLLATE "C""#)
}

pub(super) async fn execute(manager: &SchemaManager<'_>, statements: &[&str]) -> Result<(), DbErr> {
    for statement in statements {
        manager.get_connection().execute_unprepared(statement).await?;
    }
    Ok(())
}
