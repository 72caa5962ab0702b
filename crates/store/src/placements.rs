//! Commits a batch of placements to PostgreSQL in one statement, and so in one round trip.
//!
//! It is prepared once, whatever the number of rows, because each column travels as an array.

use sea_orm::sqlx::{self, PgPool};

use crate::entity::{allocation, decision, receipt, rotation};
use crate::line::Line;
use crate::{Lease, StoreError};

/// The lock on the lease's row lasts until the statement has committed, so a takeover waits for it.
/// If the takeover came first, the fence is empty and nothing is written.
const STATEMENT: &str = "
WITH fence AS (
    SELECT FROM leases WHERE name = 'ledger' AND epoch = $1 FOR SHARE
), allocated AS (
    INSERT INTO allocations (id, cluster, pool, tenant, application, state, idle_since, record, version)
    SELECT * FROM unnest($2::uuid[], $3::text[], $4::text[], $5::text[], $6::text[], $7::text[], $8::int8[], $9::text[], $10::int8[])
    WHERE EXISTS (SELECT FROM fence)";

const OR_UPDATE: &str = "
    ON CONFLICT (id) DO UPDATE SET (application, state, idle_since, record, version) =
        (excluded.application, excluded.state, excluded.idle_since, excluded.record, excluded.version)";

const DECISIONS: &str = "
), decided AS (
    INSERT INTO decisions (id, cluster, pool, tenant, application, outcome, body)
    SELECT * FROM unnest($11::uuid[], $12::text[], $13::text[], $14::text[], $15::text[], $16::text[], $17::bytea[])
    WHERE EXISTS (SELECT FROM fence)
)";

const ALSO: &str = ", answered AS (
    INSERT INTO receipts (method, request_id, digest, reply, create_time)
    SELECT * FROM unnest($18::text[], $19::text[], $20::int8[], $21::bytea[], $22::int8[])
    WHERE EXISTS (SELECT FROM fence)
    ON CONFLICT (method, request_id) DO UPDATE SET (digest, reply, create_time) =
        (excluded.digest, excluded.reply, excluded.create_time)
), turned AS (
    INSERT INTO rotations (pool, record)
    SELECT * FROM unnest($23::text[], $24::text[])
    WHERE EXISTS (SELECT FROM fence)
    ON CONFLICT (pool) DO UPDATE SET record = excluded.record
)";

/// The rows that calls on allocations write.
#[derive(Default)]
pub(crate) struct Placements {
    pub(crate) rotations: Vec<rotation::Model>,
    pub(crate) allocations: Vec<allocation::Model>,
    /// Whether any of those may be stored already.
    pub(crate) has_updates: bool,
    pub(crate) decisions: Vec<decision::Model>,
    pub(crate) receipts: Vec<receipt::Model>,
}

/// Binds an array for each of the rows' fields.
macro_rules! bind_columns {
    ($query:ident, $rows:expr, $($field:ident),*) => {$(
        $query = $query.bind($rows.iter().map(|row| &row.$field).collect::<Vec<_>>());
    )*};
}

impl Placements {
    pub(crate) async fn commit(
        &self,
        line: &Line,
        pool: &PgPool,
        lease: Lease,
    ) -> Result<(), StoreError> {
        // PostgreSQL spends time on each table in a statement, even with no row for it.
        let has_more = !(self.receipts.is_empty() && self.rotations.is_empty());
        // Allowing for a conflict costs each row another search and another log record.
        let (update, also) =
            (if self.has_updates { OR_UPDATE } else { "" }, if has_more { ALSO } else { "" });
        let text = [STATEMENT, update, DECISIONS, also, " SELECT count(*) FROM fence"].concat();
        let mut query = sqlx::query_scalar::<_, i64>(sqlx::AssertSqlSafe(text)).bind(lease.epoch);
        bind_columns!(query, self.allocations, id, cluster, pool, tenant, application);
        bind_columns!(query, self.allocations, state, idle_since, record, version);
        bind_columns!(query, self.decisions, id, cluster, pool, tenant, application, outcome, body);
        if has_more {
            bind_columns!(query, self.receipts, method, request_id, digest, reply, create_time);
            bind_columns!(query, self.rotations, pool, record);
        }
        let failure = |error: sqlx::Error| StoreError::Database(error.to_string());
        let mut connection = line.take(pool).await.map_err(failure)?;
        let fences = query.fetch_one(&mut connection).await.map_err(failure)?;
        line.keep(connection);
        if fences == 0 { Err(StoreError::Deposed) } else { Ok(()) }
    }
}
