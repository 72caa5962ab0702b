//! Leases, on the database's clock: the ledger's, and the probers' with their clusters.

use std::time::Duration;

use berth_core::{ClusterId, ClusterName};
use sea_orm::sea_query::{Expr, ExprTrait, OnConflict, Query};
use sea_orm::{
    ActiveValue::Set, ColumnTrait, ConnectionTrait, DatabaseTransaction, DbBackend, DbErr,
    EntityTrait, JoinType, QueryFilter, QuerySelect, QueryTrait,
};
use uuid::Uuid;

use crate::entity::{assignment, cluster, lease};
use crate::{Store, StoreError, in_time};

/// How long a lease runs after it was taken or renewed.
pub const LEASE_DURATION: Duration = Duration::from_secs(5);

const LEDGER: &str = "ledger";

/// A process that takes leases.
#[derive(Clone, Debug)]
pub struct Holder {
    /// Different for every start of a process.
    pub id: String,
    /// Where others reach it.
    pub address: String,
}

/// One term as the ledger's writer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    /// Higher than that of every earlier term.
    pub epoch: i64,
}

/// A cluster that a prober is to watch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    /// Which.
    pub cluster: ClusterId,
    /// Its name, for logs.
    pub name: ClusterName,
    /// Changes when its kubeconfig does.
    pub credentials_revision: i64,
    /// Higher than that of every earlier prober's assignment to it.
    pub epoch: i64,
}

impl Lease {
    fn is_current(self) -> Expr {
        lease::Column::Name.eq(LEDGER).and(lease::Column::Epoch.eq(self.epoch))
    }

    /// Locks the lease's row for the rest of the transaction, if the epoch is still this one. With
    /// a plain read, a takeover could slip in between the check and the commit.
    pub(crate) async fn fence(self, transaction: &DatabaseTransaction) -> Result<(), StoreError> {
        let row = lease::Entity::find().filter(self.is_current()).lock_exclusive().one(transaction);
        row.await?.map(drop).ok_or(StoreError::Deposed)
    }
}

impl Store {
    fn now(&self) -> Expr {
        Expr::cust(match self.writer.get_database_backend() {
            DbBackend::Postgres => "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)",
            _ => "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
        })
    }

    fn lease_end(&self) -> Expr {
        self.now().add(i64::try_from(LEASE_DURATION.as_millis()).unwrap_or(i64::MAX))
    }

    /// Takes the lease called `name` with a new epoch, if it has run out or is the holder's own.
    async fn take(&self, name: &str, holder: &Holder) -> Result<Option<i64>, DbErr> {
        use lease::Column::{Address, Epoch, ExpireTime, Holder, Name};
        let is_free = ExpireTime.into_expr().lt(self.now()).or(Holder.eq(&holder.id));
        let mut on_conflict = OnConflict::column(Name);
        on_conflict
            .update_columns([Holder, Address, ExpireTime])
            .value(Epoch, Epoch.into_expr().add(1))
            .action_and_where(is_free);
        let values = [
            name.into(),
            (&holder.id).into(),
            (&holder.address).into(),
            1_i64.into(),
            self.lease_end(),
        ];
        let mut insert = Query::insert();
        insert
            .into_table(lease::Entity)
            .columns([Name, Holder, Address, Epoch, ExpireTime])
            .values(values)
            .map_err(|error| DbErr::Custom(error.to_string()))?
            .on_conflict(on_conflict)
            .returning_col(Epoch);
        // Reading every row runs SQLite's statement to its end, which is what commits it.
        self.writer.query_all(&insert).await?.first().map(|row| row.try_get_by_index(0)).transpose()
    }

    async fn end_leases(&self, which: Expr) -> Result<(), StoreError> {
        let update = lease::Entity::update_many()
            .set(lease::ActiveModel { expire_time: Set(0), ..Default::default() });
        in_time(update.filter(which).exec(&self.writer)).await.map(drop)
    }

    /// Starts a term as the ledger's writer, unless another holder's is running.
    ///
    /// A holder may follow itself. Either way this waits for a commit in flight and fences out any
    /// later one, so that what is loaded afterwards is final.
    pub async fn take_lease(&self, holder: &Holder) -> Result<Option<Lease>, StoreError> {
        Ok(in_time(self.take(LEDGER, holder)).await?.map(|epoch| Lease { epoch }))
    }

    /// Makes the term run for [`LEASE_DURATION`] from now.
    pub async fn renew_lease(&self, lease: Lease) -> Result<(), StoreError> {
        let update =
            lease::Entity::update_many().col_expr(lease::Column::ExpireTime, self.lease_end());
        match in_time(update.filter(lease.is_current()).exec(&self.writer)).await?.rows_affected {
            0 => Err(StoreError::Deposed),
            _ => Ok(()),
        }
    }

    /// Lets others take the holder's leases at once.
    pub async fn release_leases(&self, holder: &Holder) -> Result<(), StoreError> {
        self.end_leases(lease::Column::Holder.eq(&holder.id)).await
    }

    /// Ends every lease. Only for a caller that knows, by a lock, that no other process has one.
    pub async fn break_leases(&self) -> Result<(), StoreError> {
        self.end_leases(lease::Column::ExpireTime.gt(0)).await
    }

    /// Renews a prober's lease, gives it every cluster whose prober has none running, and returns
    /// the clusters that it is to watch for the next [`LEASE_DURATION`].
    pub async fn claim_clusters(&self, prober: &Holder) -> Result<Vec<Assignment>, StoreError> {
        let rows: Vec<(Uuid, String, i64, i64)> = in_time(async {
            self.take(&format!("prober/{}", prober.id), prober).await?;
            let has_ended = lease::Column::ExpireTime.into_expr().lt(self.now());
            let dead = lease::Entity::delete_many()
                .filter(lease::Column::Name.ne(LEDGER))
                .filter(has_ended);
            dead.exec(&self.writer).await?;

            let running =
                lease::Entity::find().select_only().column(lease::Column::Holder).into_query();
            assignment::Entity::update_many()
                .col_expr(assignment::Column::Prober, Expr::val(&prober.id))
                .col_expr(assignment::Column::Epoch, assignment::Column::Epoch.into_expr().add(1))
                .filter(assignment::Column::Prober.not_in_subquery(running))
                .exec(&self.writer)
                .await?;

            let of_cluster = assignment::Entity::belongs_to(cluster::Entity)
                .from(assignment::Column::ClusterId)
                .to(cluster::Column::Id);
            assignment::Entity::find()
                .join(JoinType::InnerJoin, of_cluster.into())
                .select_only()
                .columns([
                    cluster::Column::Id,
                    cluster::Column::Name,
                    cluster::Column::CredentialsRevision,
                ])
                .column(assignment::Column::Epoch)
                .filter(assignment::Column::Prober.eq(&prober.id))
                .filter(cluster::Column::IsProbed.eq(true))
                .into_tuple()
                .all(&self.writer)
                .await
        })
        .await?;
        let assignment =
            |(id, name, credentials_revision, epoch): (Uuid, String, i64, i64)| Assignment {
                cluster: ClusterId(id),
                name: ClusterName::trusted(name),
                credentials_revision,
                epoch,
            };
        Ok(rows.into_iter().map(assignment).collect())
    }
}
