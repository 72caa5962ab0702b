//! Tokens and the audit log.

use sea_orm_migration::prelude::*;
use sea_orm_migration::schema::*;

use super::tables::{execute, table};

#[derive(DeriveMigrationName)]
pub(super) struct Migration;

const INDEXES: [&str; 7] = [
    "CREATE UNIQUE INDEX tokens_name ON tokens (name) WHERE revoke_time IS NULL",
    "CREATE UNIQUE INDEX tokens_credential ON tokens (credential) WHERE revoke_time IS NULL",
    "CREATE UNIQUE INDEX tokens_request ON tokens (request_id) WHERE request_id IS NOT NULL",
    "CREATE INDEX audit_events_caller ON audit_events (caller, id)",
    "CREATE INDEX audit_events_method ON audit_events (method, id)",
    "CREATE INDEX audit_events_cluster ON audit_events (cluster, id) WHERE cluster IS NOT NULL",
    "CREATE INDEX audit_events_tenant ON audit_events (tenant, id) WHERE tenant IS NOT NULL",
];

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        let tokens = [
            uuid("id"),
            text("name"),
            text("credential"),
            text_null("request_id"),
            big_integer("digest"),
            big_integer_null("revoke_time"),
            text_null("revoke_request_id"),
            big_integer("writes"),
            blob("body"),
        ];
        manager.create_table(table("tokens", &["id"], tokens)).await?;
        let events = [
            uuid("id"),
            text("caller"),
            text("method"),
            text_null("cluster"),
            text_null("tenant"),
            blob("body"),
        ];
        manager.create_table(table("audit_events", &["id"], events)).await?;
        execute(manager, &INDEXES).await
    }
}
