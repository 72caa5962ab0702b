//! Tokens. Any replica writes them, so that one can be revoked while there is no leader.

use berth_model::allocation::RequestKey;
use berth_model::{RequestId, Timestamp};
use sea_orm::sea_query::{Expr, ExprTrait, OnConflict};
use sea_orm::{
    ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect, QueryTrait,
};
use uuid::Uuid;

use self::token::{Column, Entity, Model};
use crate::{Store, StoreError, in_time};

tables! {
    /// Rows are never deleted, so the sum of their `writes` rises with every change.
    token in "tokens" by (id: Uuid) {
        pub name: String,
        pub credential: String,
        pub request_id: Option<String>,
        pub digest: i64,
        pub revoke_time: Option<i64>,
        pub revoke_request_id: Option<String>,
        pub writes: i64,
        pub body: Vec<u8>,
    }
}

/// A token as it is stored. Of those that are not revoked, no two share a name or a credential.
#[derive(Clone, Debug)]
pub struct TokenRecord {
    /// Sorts by time.
    pub id: Uuid,
    pub name: String,
    /// Its secret's hash, or its certificate's name.
    pub credential: String,
    /// The request that made it.
    pub request: Option<RequestKey>,
    pub revoke_time: Option<Timestamp>,
    /// The API's `Token`, as it was made.
    pub body: Vec<u8>,
}

/// How to find a token.
#[derive(Clone, Copy, Debug)]
pub enum TokenKey<'a> {
    /// The one that has this name, else the last that had it.
    Named(&'a str),
    /// By the id of the request that made it.
    MadeBy(&'a RequestId),
    /// By the id of the request that revoked it.
    RevokedBy(&'a RequestId),
}

impl From<Model> for TokenRecord {
    fn from(row: Model) -> Self {
        let digest = row.digest.cast_unsigned();
        Self {
            id: row.id,
            name: row.name,
            credential: row.credential,
            request: row.request_id.map(|id| RequestKey { id: RequestId::trusted(id), digest }),
            revoke_time: row.revoke_time.map(Timestamp),
            body: row.body,
        }
    }
}

fn is_live() -> Expr {
    Column::RevokeTime.is_null()
}

impl Store {
    /// Returns `false` if its name, its credential or its request's id is taken.
    pub async fn insert_token(&self, token: TokenRecord) -> Result<bool, StoreError> {
        let row = Model {
            id: token.id,
            name: token.name,
            credential: token.credential,
            request_id: token.request.as_ref().map(|key| key.id.to_string()),
            digest: token.request.map_or(0, |key| key.digest.cast_signed()),
            revoke_time: None,
            revoke_request_id: None,
            writes: 1,
            body: token.body,
        };
        let insert = Entity::insert(row.into_active_model())
            .on_conflict(OnConflict::new().do_nothing().to_owned());
        Ok(in_time(insert.exec_without_returning(&self.writer)).await? > 0)
    }

    /// A token, revoked or not.
    pub async fn token(&self, key: TokenKey<'_>) -> Result<Option<TokenRecord>, StoreError> {
        let query = Entity::find().filter(match key {
            TokenKey::Named(name) => Column::Name.eq(name),
            TokenKey::MadeBy(id) => Column::RequestId.eq(id.as_str()),
            TokenKey::RevokedBy(id) => Column::RevokeRequestId.eq(id.as_str()),
        });
        let query = query.order_by_desc(is_live()).order_by_desc(Column::Id);
        Ok(in_time(query.one(&self.writer)).await?.map(Into::into))
    }

    /// Gives a token another credential. Returns `false` if it has been revoked.
    pub async fn rekey_token(&self, id: Uuid, credential: &str) -> Result<bool, StoreError> {
        self.change_token(id, [(Column::Credential, credential.into())]).await
    }

    /// Returns `false` if it was revoked already.
    pub async fn revoke_token(
        &self,
        id: Uuid,
        request: Option<&RequestId>,
        now: Timestamp,
    ) -> Result<bool, StoreError> {
        let request = request.map(ToString::to_string);
        let values =
            [(Column::RevokeTime, now.0.into()), (Column::RevokeRequestId, request.into())];
        self.change_token(id, values).await
    }

    async fn change_token<const N: usize>(
        &self,
        id: Uuid,
        values: [(Column, Expr); N],
    ) -> Result<bool, StoreError> {
        let mut update = Entity::update_many().filter(Column::Id.eq(id)).filter(is_live());
        for (column, value) in values {
            update = update.col_expr(column, value);
        }
        let update = update.col_expr(Column::Writes, Expr::col(Column::Writes).add(1));
        Ok(in_time(update.exec(&self.writer)).await?.rows_affected > 0)
    }

    /// Changes whenever any token does. Like [`Self::live_tokens`], it waits behind no slow list.
    pub async fn tokens_version(&self) -> Result<i64, StoreError> {
        let sum = Expr::cust("CAST(COALESCE(SUM(writes), 0) AS BIGINT)");
        let query = Entity::find().select_only().expr_as(sum, "version");
        Ok(in_time(query.into_tuple().one(&self.writer)).await?.unwrap_or(0))
    }

    /// Every token that has not been revoked.
    pub async fn live_tokens(&self) -> Result<Vec<TokenRecord>, StoreError> {
        let rows = in_time(Entity::find().filter(is_live()).all(&self.writer)).await?;
        Ok(rows.into_iter().map(Into::into).collect())
    }

    /// Up to `limit` tokens older than `before`, newest first.
    pub async fn tokens(
        &self,
        with_revoked: bool,
        before: Option<Uuid>,
        limit: u64,
    ) -> Result<Vec<TokenRecord>, StoreError> {
        let query = Entity::find()
            .apply_if((!with_revoked).then(is_live), QueryFilter::filter)
            .apply_if(before, |query, id| query.filter(Column::Id.lt(id)));
        let rows = in_time(query.order_by_desc(Column::Id).limit(limit).all(&self.reader)).await?;
        Ok(rows.into_iter().map(Into::into).collect())
    }
}
