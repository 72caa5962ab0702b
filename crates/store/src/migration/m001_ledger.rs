//! The ledger's tables, leases, secrets and health history.

use sea_orm_migration::prelude::*;
use sea_orm_migration::schema::*;

use super::tables::{of_cluster, table};

#[derive(DeriveMigrationName)]
pub(super) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        let tables = [
            table(
                "leases",
                &["name"],
                [
                    text("name"),
                    text("holder"),
                    text("address"),
                    big_integer("epoch"),
                    big_integer("expire_time"),
                ],
            ),
            table(
                "clusters",
                &["id"],
                [
                    uuid("id"),
                    text_uniq("name"),
                    boolean("is_probed"),
                    big_integer("credentials_revision"),
                    text("record"),
                ],
            ),
            of_cluster(table(
                "assignments",
                &["cluster_id"],
                [uuid("cluster_id"), text("prober"), big_integer("epoch")],
            )),
            table(
                "secrets",
                &["owner", "purpose"],
                [uuid("owner"), text("purpose"), text("key_id"), blob("sealed")],
            ),
            table("pools", &["name"], [text("name"), text("record")]),
            table("rotations", &["pool"], [text("pool"), text("record")]),
            table(
                "allocations",
                &["id"],
                [
                    uuid("id"),
                    text("cluster"),
                    text_null("pool"),
                    text_null("tenant"),
                    text_null("application"),
                    text("state"),
                    big_integer_null("idle_since"),
                    text("record"),
                ],
            ),
            table(
                "decisions",
                &["id"],
                [
                    uuid("id"),
                    text_null("cluster"),
                    text_null("pool"),
                    text_null("tenant"),
                    text_null("application"),
                    text("outcome"),
                    blob("body"),
                ],
            ),
            table(
                "receipts",
                &["method", "request_id"],
                [
                    text("method"),
                    text("request_id"),
                    big_integer("digest"),
                    blob("reply"),
                    big_integer("create_time"),
                ],
            ),
            of_cluster(table(
                "health_records",
                &["cluster_id", "record_time"],
                [
                    uuid("cluster_id"),
                    big_integer("record_time"),
                    text("status"),
                    text("message"),
                    big_integer("ready_nodes"),
                    big_integer("total_nodes"),
                    text("version"),
                    big_integer_null("probe_time"),
                    big_integer("latency_micros"),
                ],
            )),
        ];
        for table in tables {
            manager.create_table(table).await?;
        }
        Ok(())
    }
}
