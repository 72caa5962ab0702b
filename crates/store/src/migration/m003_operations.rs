//! Operations.

use sea_orm_migration::prelude::*;
use sea_orm_migration::schema::*;

use super::tables::{execute, table};

#[derive(DeriveMigrationName)]
pub(super) struct Migration;

const INDEXES: [&str; 5] = [
    "CREATE INDEX operations_live ON operations (lane, position) WHERE end_time IS NULL",
    "CREATE INDEX operations_ended ON operations (end_time) WHERE end_time IS NOT NULL",
    "CREATE INDEX operations_cluster ON operations (cluster, id) WHERE cluster IS NOT NULL",
    "CREATE INDEX operations_tenant ON operations (tenant, id) WHERE tenant IS NOT NULL",
    "CREATE INDEX operations_parent ON operations (parent, id) WHERE parent IS NOT NULL",
];

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        let columns = [
            uuid("id"),
            big_integer("position"),
            text("lane"),
            text("kind"),
            text_null("cluster"),
            text_null("tenant"),
            text("subject"),
            uuid_null("parent"),
            text("state"),
            boolean("is_cancel_requested"),
            big_integer("claims"),
            big_integer("lease_end"),
            big_integer_null("end_time"),
            text("commission"),
            text("progress"),
        ];
        manager.create_table(table("operations", &["id"], columns)).await?;
        execute(manager, &INDEXES).await
    }
}
