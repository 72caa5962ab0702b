//! The tables. A `record` is the JSON form of a model type; the columns beside it are copies of
//! the fields that queries filter on. Times are milliseconds since the Unix epoch.

use sea_orm::sea_query::OnConflict;
use sea_orm::sqlx::error::BoxDynError;
use sea_orm::sqlx::postgres::PgArguments;
use sea_orm::{EntityTrait, IdenStatic, Iterable, ModelTrait, PrimaryKeyToColumn};

/// Rows that can travel to PostgreSQL as one array for each column.
pub(crate) trait ColumnArrays: ModelTrait {
    /// Adds the arrays in the order of the entity's columns.
    fn bind(rows: &[Self], arguments: &mut PgArguments) -> Result<(), BoxDynError>;
}

/// A table's primary key, and the other columns, all of which an upsert overwrites.
pub(crate) fn key_and_rest<E: EntityTrait>() -> (Vec<E::Column>, Vec<E::Column>) {
    let key = || E::PrimaryKey::iter().map(PrimaryKeyToColumn::into_column);
    E::Column::iter().partition(|column| key().any(|key| key.as_str() == column.as_str()))
}

pub(crate) fn or_replace<E: EntityTrait>() -> OnConflict {
    let (key, rest) = key_and_rest::<E>();
    OnConflict::columns(key).update_columns(rest).to_owned()
}

pub(crate) fn or_keep<E: EntityTrait>() -> OnConflict {
    OnConflict::columns(key_and_rest::<E>().0).do_nothing().to_owned()
}

/// Declares each table as `module in "table" by (primary key) { other columns }`.
macro_rules! tables {
    ($($(#[$doc:meta])* $module:ident in $table:literal by ($($key:ident: $key_type:ident),*) {
        $($(#[$($attribute:tt)*])* pub $field:ident: $type:ident $(<$inner:ident>)?,)*
    })*) => {$(
        $(#[$doc])*
        pub(crate) mod $module {
            use sea_orm::entity::prelude::*;
            use sea_orm::sqlx::{Arguments, error::BoxDynError, postgres::PgArguments};

            #[derive(Clone, Debug, PartialEq, Eq, DeriveEntityModel)]
            #[sea_orm(table_name = $table)]
            pub struct Model {
                $(#[sea_orm(primary_key, auto_increment = false)] pub $key: $key_type,)*
                $($(#[$($attribute)*])* pub $field: $type $(<$inner>)?,)*
            }

            impl crate::entity::ColumnArrays for Model {
                fn bind(rows: &[Self], arguments: &mut PgArguments) -> Result<(), BoxDynError> {
                    $(arguments.add(Vec::from_iter(rows.iter().map(|row| &row.$key)))?;)*
                    $(arguments.add(Vec::from_iter(rows.iter().map(|row| &row.$field)))?;)*
                    Ok(())
                }
            }

            #[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
            pub enum Relation {}

            impl ActiveModelBehavior for ActiveModel {}
        }
    )*};
}

tables! {
    /// The ledger's lease, and one for each running prober.
    lease in "leases" by (name: String) {
        pub holder: String,
        pub address: String,
        pub epoch: i64,
        pub expire_time: i64,
    }

    cluster in "clusters" by (id: Uuid) {
        pub name: String,
        pub is_probed: bool,
        pub credentials_revision: i64,
        pub record: String,
        pub namespace_prefix: Option<String>,
    }

    /// Which prober has a cluster, for as long as that prober's own lease runs.
    assignment in "assignments" by (cluster_id: Uuid) {
        pub prober: String,
        pub epoch: i64,
    }

    secret in "secrets" by (owner: Uuid, purpose: String) {
        pub key_id: String,
        pub sealed: Vec<u8>,
    }

    pool in "pools" by (name: String) {
        pub record: String,
    }

    /// An empty `pool` is the whole fleet.
    rotation in "rotations" by (pool: String) {
        pub record: String,
    }

    allocation in "allocations" by (id: Uuid) {
        pub cluster: String,
        pub pool: Option<String>,
        pub tenant: Option<String>,
        pub application: Option<String>,
        pub state: String,
        pub idle_since: Option<i64>,
        pub record: String,
        /// Rises with every write to the table, in the order of the commits.
        pub version: i64,
        /// The JSON of its `Extension`, if it has one.
        pub extension: Option<String>,
        pub is_drifted: bool,
    }

    /// The `body` is the API's `Decision` message: a decision is only ever read to be sent.
    decision in "decisions" by (id: Uuid) {
        pub cluster: Option<String>,
        pub pool: Option<String>,
        pub tenant: Option<String>,
        pub application: Option<String>,
        pub outcome: String,
        pub body: Vec<u8>,
    }

    /// Replies to requests that had an id. An allocation carries its own request's.
    receipt in "receipts" by (method: String, request_id: String) {
        pub digest: i64,
        pub reply: Vec<u8>,
        pub create_time: i64,
        pub owner: Option<String>,
    }

    /// `claims` counts the workers that have had it, and `lease_end` is the latest one's.
    operation in "operations" by (id: Uuid) {
        pub position: i64,
        pub lane: String,
        pub kind: String,
        pub cluster: Option<String>,
        pub tenant: Option<String>,
        pub subject: String,
        pub parent: Option<Uuid>,
        pub state: String,
        pub is_cancel_requested: bool,
        pub claims: i64,
        pub lease_end: i64,
        pub end_time: Option<i64>,
        #[sea_orm(column_name = "commission")]
        pub spec: String,
        pub progress: String,
    }

    health_record in "health_records" by (cluster_id: Uuid, record_time: i64) {
        pub status: String,
        pub message: String,
        pub ready_nodes: i64,
        pub total_nodes: i64,
        pub version: String,
        pub probe_time: Option<i64>,
        pub latency_micros: i64,
        /// The JSON of the checks' results, if they had changed.
        pub checks: Option<String>,
    }
}

/// Spelled as in the index of ended allocations, which serves only a query that says the same.
pub(crate) fn has_ended() -> sea_orm::sea_query::Expr {
    sea_orm::sea_query::Expr::cust("state IN ('RELEASED', 'FAILED', 'EXPIRED')")
}
