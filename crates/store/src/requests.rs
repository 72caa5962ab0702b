//! Finds what became of a request id: the reply that it got, or the allocation that it made.

use berth_model::allocation::{Allocation, RequestKey};
use berth_model::records::IDEMPOTENCY_WINDOW;
use berth_model::{AllocationId, RequestId, TenantName, Timestamp};
use sea_orm::sea_query::{BinOper, Expr, ExprTrait, Func};
use sea_orm::{ColumnTrait, DbBackend, EntityTrait, QueryFilter, QuerySelect, QueryTrait};

use crate::entity::{allocation, receipt};
use crate::read::read_allocation;
use crate::{Store, StoreError, in_time};

/// The reply to a request that had an id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    /// The RPC, or a part of it that has request ids of its own.
    pub method: String,
    /// The tenant whose id it is, or empty for a call about none. 0.1.0 does not say.
    pub owner: Option<String>,
    pub key: RequestKey,
    /// The reply, encoded.
    pub reply: Vec<u8>,
    /// When it was first given.
    pub time: Timestamp,
}

impl From<Receipt> for receipt::Model {
    fn from(Receipt { method, owner, key, reply, time }: Receipt) -> Self {
        let (request_id, digest) = (key.id.to_string(), key.digest.cast_signed());
        Self { method, request_id, digest, reply, create_time: time.0, owner }
    }
}

impl From<receipt::Model> for Receipt {
    fn from(row: receipt::Model) -> Self {
        let (id, digest) = (RequestId::trusted(row.request_id), row.digest.cast_unsigned());
        let (key, time) = (RequestKey { id, digest }, Timestamp(row.create_time));
        Self { method: row.method, owner: row.owner, key, reply: row.reply, time }
    }
}

/// Whose request id is meant.
#[derive(Clone, Copy, Debug)]
pub enum Owner<'a> {
    Tenant(Option<&'a TenantName>),
    TenantOf(AllocationId),
}

impl Owner<'_> {
    /// Empty for no tenant.
    fn name(self) -> Expr {
        match self {
            Self::Tenant(tenant) => Expr::val(tenant.map_or("", TenantName::as_str)),
            Self::TenantOf(id) => {
                let tenant = allocation::Entity::find_by_id(id.0).select_only();
                or_empty(tenant.column(allocation::Column::Tenant).into_query().into())
            }
        }
    }
}

fn or_empty(text: Expr) -> Expr {
    Func::coalesce([text, Expr::cust("''")]).into()
}

/// As a JSON string. It is read from the record, so that rows which 0.1.0 writes have it too. A
/// released index is on this very text, which therefore cannot change.
pub(crate) fn request_id_of_record(backend: DbBackend) -> &'static str {
    match backend {
        // PostgreSQL's JSON operators fail on a record with \u0000 anywhere in it.
        DbBackend::Postgres => {
            r#"(split_part(split_part(record, '"request":{"id":', 2), ',"digest":', 1))"#
        }
        _ => "(record -> '$.request.id')",
    }
}

impl Store {
    /// The last day's receipts for `id`: that under `method`, and that under `method/tenant`.
    pub async fn receipts(
        &self,
        method: &str,
        owner: Owner<'_>,
        id: &RequestId,
        now: Timestamp,
    ) -> Result<Vec<Receipt>, StoreError> {
        let own = Expr::val(format!("{method}/")).binary(BinOper::Custom("||"), owner.name());
        let methods = Expr::col(receipt::Column::Method).is_in([Expr::val(method), own]);
        self.receipts_where(methods.and(receipt::Column::RequestId.eq(id.as_str())), now).await
    }

    /// All the last day's receipts under `method`, in no order. It must be one that has few.
    pub async fn receipts_under(
        &self,
        method: &str,
        now: Timestamp,
    ) -> Result<Vec<Receipt>, StoreError> {
        self.receipts_where(receipt::Column::Method.eq(method), now).await
    }

    async fn receipts_where(
        &self,
        which: Expr,
        now: Timestamp,
    ) -> Result<Vec<Receipt>, StoreError> {
        let rows = in_time(receipt::Entity::find().filter(which).all(&self.lookups)).await?;
        // Not in the query, which might then use the index of times.
        let is_recent = |receipt: &Receipt| receipt.time >= now - IDEMPOTENCY_WINDOW;
        Ok(rows.into_iter().map(Receipt::from).filter(is_recent).collect())
    }

    /// The latest allocation that the request `id` made, if that has been idle for up to a day.
    pub async fn idle_allocation_of(
        &self,
        owner: Owner<'_>,
        id: &RequestId,
        now: Timestamp,
    ) -> Result<Option<Allocation>, StoreError> {
        use allocation::Column::{IdleSince, Tenant};
        let stored_id = Expr::cust(request_id_of_record(self.lookups.get_database_backend()));
        let query = allocation::Entity::find()
            .filter(stored_id.eq(serde_json::to_string(id)?).and(IdleSince.is_not_null()))
            .filter(or_empty(Expr::col(Tenant)).eq(owner.name()));
        let mut rows = in_time(query.all(&self.lookups)).await?;
        rows.retain(|row| row.idle_since >= Some((now - IDEMPOTENCY_WINDOW).0));
        rows.iter().max_by_key(|row| row.id).map(read_allocation).transpose()
    }
}
