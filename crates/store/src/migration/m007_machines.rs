//! Clusters' machine settings.

use sea_orm_migration::prelude::*;
use sea_orm_migration::schema::*;

use super::tables::{of_cluster, table};

#[derive(DeriveMigrationName)]
pub(super) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        let columns = [uuid("cluster_id"), text("kind"), big_integer("revision"), text("record")];
        manager
            .create_table(of_cluster(table("machine_records", &["cluster_id", "kind"], columns)))
            .await
    }
}
