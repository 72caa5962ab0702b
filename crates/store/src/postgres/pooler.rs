//! Tells whether each connection has a server process to itself. A pooler does not say so to an
//! ordinary user, and Berth would seem to work until a frozen leader blocked a takeover.

use sea_orm::sqlx::postgres::{PgConnectOptions, PgConnection};
use sea_orm::sqlx::{self, Connection, Row};

pub(crate) const SHARED_SESSIONS: &str = "the address is that of a pooler in transaction mode, \
    where Berth's session settings would be lost: set PgBouncer's pool_mode to session, or connect \
    to PostgreSQL itself";

/// Other clients' transactions can hide the sharing in one try.
const TRIES: usize = 3;

/// It prepares and sets nothing, which would stay behind for a pooler's other clients.
async fn process(connection: &mut PgConnection) -> sqlx::Result<i32> {
    sqlx::raw_sql("SELECT pg_backend_pid()").fetch_one(connection).await?.try_get(0)
}

/// While the second connection is in a transaction, a pooler that shares its server processes has
/// either given it the first one's, or has moved the first to another.
async fn are_shared(first: &mut PgConnection, second: &mut PgConnection) -> sqlx::Result<bool> {
    let own = process(first).await?;
    sqlx::raw_sql("BEGIN").execute(&mut *second).await?;
    let are_shared = process(second).await? == own || process(first).await? != own;
    sqlx::raw_sql("ROLLBACK").execute(second).await?;
    Ok(are_shared)
}

pub(crate) async fn has_own_sessions(options: &PgConnectOptions) -> sqlx::Result<bool> {
    let connect = || PgConnection::connect_with(options);
    let (mut first, mut second) = tokio::try_join!(connect(), connect())?;
    let mut is_shared = false;
    for _ in 0..TRIES {
        is_shared = is_shared || are_shared(&mut first, &mut second).await?;
    }
    tokio::try_join!(first.close(), second.close())?;
    Ok(!is_shared)
}
