//! Leases, on the database's clock: the ledger's, and one for each running prober.

use std::time::Duration;

use sea_orm::ActiveValue::Set;
use sea_orm::sea_query::{Expr, ExprTrait, OnConflict, Query};
use sea_orm::{
    ColumnTrait, ConnectionTrait, DatabaseTransaction, DbBackend, DbErr, EntityTrait, QueryFilter,
    QuerySelect,
};

use crate::entity::lease;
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

/// Whoever has the ledger's lease now.
#[derive(Clone, Debug)]
pub struct Incumbent {
    pub holder: Holder,
    pub lease: Lease,
}

impl Lease {
    /// The first version that this term gives an allocation: above those of every earlier term.
    pub fn first_version(self) -> i64 {
        // Room for 2^36 changes in a term, and for 2^27 terms.
        self.epoch << 36
    }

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
    pub(crate) fn now(&self) -> Expr {
        Expr::cust(match self.writer.get_database_backend() {
            DbBackend::Postgres => "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)",
            _ => "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
        })
    }

    pub(crate) fn lease_end(&self) -> Expr {
        self.now().add(i64::try_from(LEASE_DURATION.as_millis()).unwrap_or(i64::MAX))
    }

    /// Takes the lease called `name` with a new epoch, if it has run out or is the holder's own.
    pub(crate) async fn take(&self, name: &str, holder: &Holder) -> Result<Option<i64>, DbErr> {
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

    /// Who has the ledger's lease, unless it has run out.
    pub async fn incumbent(&self) -> Result<Option<Incumbent>, StoreError> {
        let is_running = lease::Column::ExpireTime.into_expr().gte(self.now());
        let row = lease::Entity::find_by_id(LEDGER).filter(is_running).one(&self.writer);
        Ok(in_time(row).await?.map(|lease::Model { holder, address, epoch, .. }| Incumbent {
            holder: Holder { id: holder, address },
            lease: Lease { epoch },
        }))
    }

    /// Starts a term as the ledger's writer, unless another holder's is running.
    ///
    /// A holder may follow itself. Either way this waits for a commit in flight and fences out any
    /// later one, so that what is loaded afterwards is final.
    pub async fn take_lease(&self, holder: &Holder) -> Result<Option<Lease>, StoreError> {
        Ok(self
            .refusal
            .note(in_time(self.take(LEDGER, holder)).await)?
            .map(|epoch| Lease { epoch }))
    }

    /// Makes the term run for [`LEASE_DURATION`] from now.
    pub async fn renew_lease(&self, lease: Lease) -> Result<(), StoreError> {
        let update =
            lease::Entity::update_many().col_expr(lease::Column::ExpireTime, self.lease_end());
        // A renewal that was still on its way must not undo a hand-over.
        let update = update.filter(lease.is_current()).filter(lease::Column::ExpireTime.gt(0));
        match self.refusal.note(in_time(update.exec(&self.writer)).await)?.rows_affected {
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
}
