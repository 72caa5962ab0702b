//! Changes that are made first and committed later, together with others.

use sea_orm::{
    ConnectionTrait, DatabaseTransaction, DbErr, EntityTrait, IntoActiveModel, QueryTrait,
    SqliteTransactionMode, Statement, TransactionOptions, TransactionTrait,
};

use crate::entity::or_replace;
use crate::{Claim, Store, StoreError, in_time};

/// One change. It does nothing until it is in a [`crate::Batch`], or given to [`Store::apply`].
#[derive(Clone, derive_more::Debug)]
#[must_use]
#[debug("{}", _0.sql)]
pub struct Write(Statement);

pub(crate) async fn execute(
    transaction: &DatabaseTransaction,
    writes: Vec<Write>,
) -> Result<(), DbErr> {
    for Write(statement) in writes {
        transaction.execute_raw(statement).await?;
    }
    Ok(())
}

impl Store {
    /// On SQLite it waits for the write lock first. A transaction that had read by then would fail
    /// at once if another process, such as `berth token init`, were writing.
    pub(crate) async fn begin(&self) -> Result<DatabaseTransaction, DbErr> {
        let sqlite_transaction_mode = Some(SqliteTransactionMode::Immediate);
        let options = TransactionOptions { sqlite_transaction_mode, ..Default::default() };
        self.writer.begin_with_options(options).await
    }

    pub(crate) fn write_of(&self, query: impl QueryTrait) -> Write {
        Write(query.build(self.writer.get_database_backend()))
    }

    /// Inserts a row, in place of any that has its primary key.
    pub(crate) fn put<E: EntityTrait<Model: IntoActiveModel<E::ActiveModel>>>(
        &self,
        row: E::Model,
    ) -> Write {
        self.write_of(E::insert(row.into_active_model()).on_conflict(or_replace::<E>()))
    }

    /// Makes all of the changes or none. Not for what placement depends on, which is the leader's.
    pub async fn apply(&self, writes: Vec<Write>) -> Result<(), StoreError> {
        self.transact(None, writes).await
    }

    /// Like [`Self::apply`], provided that no later worker has taken the operation.
    pub async fn apply_under(&self, claim: Claim, writes: Vec<Write>) -> Result<(), StoreError> {
        self.transact(Some(claim), writes).await
    }

    async fn transact(&self, claim: Option<Claim>, writes: Vec<Write>) -> Result<(), StoreError> {
        in_time(async {
            let transaction = self.begin().await?;
            if let Some(claim) = claim {
                claim.fence(&transaction).await?;
            }
            execute(&transaction, writes).await?;
            Ok::<_, StoreError>(transaction.commit().await?)
        })
        .await
    }
}
