//! The namespaces that Berth must come back to once their allocations have ended.

use berth_model::environment::AppliedKinds;
use berth_model::{AllocationId, ClusterName, Namespace, Timestamp};
use sea_orm::sea_query::{Expr, ExprTrait, OnConflict};
use sea_orm::{
    ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect, Select,
};

use self::grant::{Column, Entity, Model};
use crate::{Store, StoreError, Write, in_time};

tables! {
    grant in "grants" by (allocation: Uuid) {
        pub cluster: String,
        pub namespace: String,
        pub is_abandoned: bool,
        pub retry_time: i64,
        /// The JSON of a [`super::Ending::Vacate`], which 0.1.0 takes for a revocation.
        pub kinds: Option<String>,
    }
}

const IS_LIVE: &str = "EXISTS (SELECT 1 FROM allocations WHERE allocations.id = grants.allocation \
    AND allocations.state IN ('RESERVED', 'ACTIVE', 'PAUSED'))";
const HAS_BUDGET: &str = "EXISTS (SELECT 1 FROM budgets WHERE budgets.cluster = grants.cluster \
    AND budgets.namespace = grants.namespace)";

/// A namespace that was made for an allocation, and must be taken back when that has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    /// The allocation that it was made for.
    pub allocation: AllocationId,
    pub cluster: ClusterName,
    pub namespace: Namespace,
    pub ending: Ending,
}

/// How a namespace is taken back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Only its credentials are revoked.
    Revoke,
    /// A deploy that failed has left it.
    Delete,
    /// An environment has moved away. Its objects, of these kinds, go, and its volume claims stay.
    Vacate(AppliedKinds),
}

fn read(row: Model) -> Result<Grant, StoreError> {
    let ending = match row.kinds {
        _ if row.is_abandoned => Ending::Delete,
        Some(kinds) => Ending::Vacate(serde_json::from_str(&kinds)?),
        None => Ending::Revoke,
    };
    Ok(Grant {
        allocation: AllocationId(row.allocation),
        cluster: ClusterName::trusted(row.cluster),
        namespace: Namespace::trusted(row.namespace),
        ending,
    })
}

impl Store {
    /// Remembers a grant. It is not due before `time`. A revocation does not replace another ending.
    pub fn put_grant(&self, grant: &Grant, time: Timestamp) -> Result<Write, StoreError> {
        let kinds = match &grant.ending {
            Ending::Vacate(kinds) => Some(serde_json::to_string(kinds)?),
            Ending::Revoke | Ending::Delete => None,
        };
        let row = Model {
            allocation: grant.allocation.0,
            cluster: grant.cluster.to_string(),
            namespace: grant.namespace.to_string(),
            is_abandoned: grant.ending == Ending::Delete,
            retry_time: time.0,
            kinds,
        };
        if grant.ending != Ending::Revoke {
            return Ok(self.put::<Entity>(row));
        }
        let keep =
            OnConflict::column(Column::Allocation).update_column(Column::RetryTime).to_owned();
        Ok(self.write_of(Entity::insert(row.into_active_model()).on_conflict(keep)))
    }

    /// Has a grant wait until `time`, if it is still there.
    pub fn postpone_grant(&self, allocation: AllocationId, time: Timestamp) -> Write {
        let update = Entity::update_many().col_expr(Column::RetryTime, Expr::val(time.0));
        self.write_of(update.filter(Column::Allocation.eq(allocation.0)))
    }

    /// Forgets a grant, unless it has been given another ending since it was read.
    pub fn delete_grant(&self, grant: &Grant) -> Write {
        let is_same = match grant.ending {
            Ending::Revoke => Column::IsAbandoned.eq(false).and(Column::Kinds.is_null()),
            Ending::Delete => Column::IsAbandoned.eq(true),
            Ending::Vacate(_) => Column::Kinds.is_not_null(),
        };
        self.write_of(
            Entity::delete_many().filter(Column::Allocation.eq(grant.allocation.0).and(is_same)),
        )
    }

    pub async fn grant(&self, allocation: AllocationId) -> Result<Option<Grant>, StoreError> {
        Ok(self.grants(Entity::find_by_id(allocation.0)).await?.pop())
    }

    /// Up to `limit` grants whose allocations have ended, and whose time has come.
    pub async fn due_grants(&self, now: Timestamp, limit: u64) -> Result<Vec<Grant>, StoreError> {
        let is_due = Column::RetryTime.lte(now.0).and(Expr::cust(IS_LIVE).not());
        self.grants(Entity::find().filter(is_due).order_by_asc(Column::RetryTime).limit(limit))
            .await
    }

    pub async fn grants_on(&self, cluster: &ClusterName) -> Result<Vec<Grant>, StoreError> {
        self.grants(Entity::find().filter(Column::Cluster.eq(cluster.as_str()))).await
    }

    /// Those of live allocations that 0.1.0 made, so that their namespaces have no budget.
    pub async fn unbudgeted_grants(&self) -> Result<Vec<Grant>, StoreError> {
        self.grants(Entity::find().filter(Expr::cust(IS_LIVE).and(Expr::cust(HAS_BUDGET).not())))
            .await
    }

    async fn grants(&self, query: Select<Entity>) -> Result<Vec<Grant>, StoreError> {
        in_time(query.all(&self.reader)).await?.into_iter().map(read).collect()
    }
}
