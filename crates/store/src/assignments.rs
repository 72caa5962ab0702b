//! Shares the clusters among the running probers.

use berth_model::{ClusterId, ClusterName};
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{
    ColumnTrait, DbErr, EntityTrait, JoinType, QueryFilter, QueryOrder, QuerySelect, QueryTrait,
};
use uuid::Uuid;

use crate::entity::assignment::{Column, Entity};
use crate::entity::{cluster, lease};
use crate::{Holder, Store, StoreError, in_time};

const PREFIX: &str = "prober/";
/// Moved in one call, which keeps a statement within SQLite's limit on parameters.
const MAX_MOVED: usize = 5000;

/// A cluster that a prober is to watch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub cluster: ClusterId,
    pub name: ClusterName,
    /// Changes when its kubeconfig does.
    pub credentials_revision: i64,
    /// Higher than that of every earlier prober's assignment to it.
    pub epoch: i64,
}

impl Store {
    /// Renews a prober's lease, and returns the clusters that it is to watch for the next
    /// [`crate::LEASE_DURATION`]. It takes clusters that have no running prober until it has its
    /// share, and gives up any beyond that, so that a newcomer gets some.
    pub async fn claim_clusters(&self, prober: &Holder) -> Result<Vec<Assignment>, StoreError> {
        in_time(async {
            self.take(&format!("{PREFIX}{}", prober.id), prober).await?;
            let of_prober = || lease::Column::Name.starts_with(PREFIX);
            let has_ended = lease::Column::ExpireTime.into_expr().lt(self.now());
            let dead = lease::Entity::delete_many().filter(of_prober()).filter(has_ended);
            dead.exec(&self.writer).await?;
            let holders = || {
                lease::Entity::find()
                    .select_only()
                    .column(lease::Column::Holder)
                    .filter(of_prober())
            };
            let running: Vec<String> = holders().into_tuple().all(&self.writer).await?;

            let mut all = self.assignments().await?;
            let share = all.len().div_ceil(running.len().max(1));
            let with = |wanted: &dyn Fn(&String) -> bool| -> Vec<Uuid> {
                let found = all.iter().filter(|(holder, _)| wanted(holder));
                found.map(|(_, assignment)| assignment.cluster.0).collect()
            };
            let own = with(&|holder| *holder == prober.id);
            let (moved, from, to) = match own.get(share..) {
                Some(surplus) => (surplus.to_vec(), Column::Prober.eq(&prober.id), ""),
                None => {
                    let mut orphans = with(&|holder| !running.contains(holder));
                    orphans.truncate(share - own.len());
                    (orphans, Column::Prober.not_in_subquery(holders().into_query()), &*prober.id)
                }
            };
            if !moved.is_empty() {
                Entity::update_many()
                    .col_expr(Column::Prober, Expr::val(to))
                    .col_expr(Column::Epoch, Column::Epoch.into_expr().add(1))
                    .filter(Column::ClusterId.is_in(moved.into_iter().take(MAX_MOVED)))
                    .filter(from)
                    .exec(&self.writer)
                    .await?;
                all = self.assignments().await?;
            }
            let own = all.into_iter().filter(|(holder, _)| *holder == prober.id);
            Ok::<_, DbErr>(own.map(|(_, assignment)| assignment).collect())
        })
        .await
    }

    /// Every cluster that is to be probed, oldest first, with the prober that had it last.
    async fn assignments(&self) -> Result<Vec<(String, Assignment)>, DbErr> {
        use cluster::Column::{CredentialsRevision, Id, IsProbed, Name};
        let of_cluster = Entity::belongs_to(cluster::Entity).from(Column::ClusterId).to(Id);
        let rows: Vec<(Uuid, String, i64, i64, String)> = Entity::find()
            .join(JoinType::InnerJoin, of_cluster.into())
            .select_only()
            .columns([Id, Name, CredentialsRevision])
            .columns([Column::Epoch, Column::Prober])
            .filter(IsProbed.eq(true))
            .order_by_asc(Id)
            .into_tuple()
            .all(&self.writer)
            .await?;
        let read = |(id, name, credentials_revision, epoch, prober): (_, String, _, _, _)| {
            let (cluster, name) = (ClusterId(id), ClusterName::trusted(name));
            (prober, Assignment { cluster, name, credentials_revision, epoch })
        };
        Ok(rows.into_iter().map(read).collect())
    }
}
