//! Commits what calls on allocations write to PostgreSQL in one statement, and so in one round trip.
//!
//! The text does not depend on the number of rows, because each column travels as an array. So each
//! of its few forms is prepared once.

use sea_orm::sqlx::error::BoxDynError;
use sea_orm::sqlx::postgres::PgArguments;
use sea_orm::sqlx::{self, Arguments, PgPool};
use sea_orm::{EntityName, EntityTrait, IdenStatic, Iterable};

use crate::entity::{ColumnArrays, allocation, decision, key_and_rest, receipt, rotation};
use crate::pinned_connection::PinnedConnection;
use crate::placements::placement;
use crate::usage::journal;
use crate::{Lease, StoreError};

/// The lock on the lease's row lasts until the statement has committed, so a takeover waits for it.
/// If the takeover came first, the fence is empty and nothing is written.
const FENCE: &str =
    "WITH fence AS (SELECT FROM leases WHERE name = 'ledger' AND epoch = $1 FOR SHARE)";

/// The rows that calls on allocations write.
#[derive(Default)]
pub(crate) struct AllocationRows {
    pub(crate) rotations: Vec<rotation::Model>,
    pub(crate) allocations: Vec<allocation::Model>,
    /// Whether any of the allocations may be stored already. Allowing for a conflict costs each row
    /// another search and another log record.
    pub(crate) has_updates: bool,
    pub(crate) placements: Vec<placement::Model>,
    pub(crate) decisions: Vec<decision::Model>,
    pub(crate) receipts: Vec<receipt::Model>,
    pub(crate) journal: Vec<journal::Model>,
}

impl AllocationRows {
    pub(crate) async fn commit(
        &self,
        pinned: &PinnedConnection,
        pool: &PgPool,
        lease: Lease,
    ) -> Result<(), StoreError> {
        let query = || {
            let mut arguments = PgArguments::default();
            arguments.add(lease.epoch)?;
            let text = [
                FENCE,
                &insert(&self.allocations, self.has_updates, &mut arguments)?,
                &insert(&self.placements, true, &mut arguments)?,
                &insert(&self.decisions, false, &mut arguments)?,
                &insert(&self.receipts, true, &mut arguments)?,
                &insert(&self.journal, false, &mut arguments)?,
                &insert(&self.rotations, true, &mut arguments)?,
                " SELECT count(*) FROM fence",
            ];
            Ok(sqlx::query_scalar_with(sqlx::AssertSqlSafe(text.concat()), arguments))
        };
        let query = query().map_err(sqlx::Error::Encode)?;
        let mut connection = pinned.take(pool).await?;
        let fences: i64 = query.fetch_one(&mut connection).await?;
        pinned.keep(connection);
        if fences == 0 { Err(StoreError::Deposed) } else { Ok(()) }
    }
}

/// Binds `rows`, and returns the clause that writes them. With no rows there is none, because
/// PostgreSQL spends time on each table that a statement names.
fn insert<M: ColumnArrays>(
    rows: &[M],
    may_exist: bool,
    arguments: &mut PgArguments,
) -> Result<String, BoxDynError> {
    if rows.is_empty() {
        return Ok(String::new());
    }
    let first = arguments.len() + 1;
    M::bind(rows, arguments)?;
    let arrays = Vec::from_iter((first..=arguments.len()).map(|n| format!("${n}"))).join(", ");
    let list = |prefix: &str, columns: &[<M::Entity as EntityTrait>::Column]| {
        Vec::from_iter(columns.iter().map(|c| format!("{prefix}{}", c.as_str()))).join(", ")
    };
    let (table, all) = (
        M::Entity::default().table_name(),
        list("", &Vec::from_iter(<M::Entity as EntityTrait>::Column::iter())),
    );
    let mut or_update = String::new();
    if may_exist {
        let (key, rest) = key_and_rest::<M::Entity>();
        let (key, old, new) = (list("", &key), list("", &rest), list("excluded.", &rest));
        or_update = format!("ON CONFLICT ({key}) DO UPDATE SET ({old}) = ROW({new})");
    }
    Ok(format!(
        ", new_{table} AS (INSERT INTO {table} ({all}) SELECT * FROM unnest({arrays}) \
         WHERE EXISTS (SELECT FROM fence) {or_update})"
    ))
}
