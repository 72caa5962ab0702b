//! Berth's database, on PostgreSQL or SQLite. No sea-orm type leaves this crate.

#[macro_use]
mod entity;

mod assignments;
mod audit;
mod budgets;
mod claims;
mod clusters;
mod commit;
mod connect;
mod decisions;
pub mod environments;
mod error;
pub mod grants;
mod health;
mod keys;
mod lease;
mod load;
pub mod machines;
mod migration;
mod operations;
mod page;
mod pinned_connection;
mod placements;
mod postgres;
mod read;
mod refusal;
mod requests;
mod retention;
mod secrets;
mod single_statement;
pub mod tenants;
mod tokens;
mod usage;
mod write;

use std::sync::Arc;
use std::time::Duration;

use sea_orm::DatabaseConnection;

pub use self::assignments::Assignment;
pub use self::audit::AuditKeys;
pub use self::claims::Claim;
pub use self::commit::{Batch, DecisionRecord};
pub use self::decisions::Aftermath;
pub use self::error::StoreError;
pub use self::keys::{KeyError, Keyring};
pub use self::lease::{Holder, Incumbent, LEASE_DURATION, Lease};
pub use self::operations::{NewOperation, OperationFilter};
pub use self::page::Page;
pub use self::read::{AllocationFilter, Filter};
pub use self::refusal::WriteRefusal;
pub use self::requests::{Owner, Receipt};
pub use self::retention::Retention;
pub use self::tenants::{Cause, Restraint, Restraints, Subject};
pub use self::tokens::{TokenKey, TokenRecord};
pub use self::write::Write;

/// How long one call may take, waiting for a connection included.
const DEADLINE: Duration = Duration::from_secs(10);

/// A handle on the database. Clones share its connections.
#[derive(Clone)]
pub struct Store {
    /// Kept apart from `reader`, so that slow lists cannot hold up a commit or a lease.
    writer: DatabaseConnection,
    reader: DatabaseConnection,
    /// For finding a request id, which a change waits for. Nor must slow lists hold that up.
    lookups: DatabaseConnection,
    refusal: Arc<refusal::LastRefusal>,
    pinned: Arc<pinned_connection::PinnedConnection>,
    keys: Arc<Keyring>,
}

async fn in_time<T, E: Into<StoreError>>(
    call: impl Future<Output = Result<T, E>>,
) -> Result<T, StoreError> {
    let result = tokio::time::timeout(DEADLINE, call).await;
    result
        .map_err(|_| StoreError::Database(format!("no answer in {DEADLINE:?}")))?
        .map_err(Into::into)
}
