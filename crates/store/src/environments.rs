//! Environments with their sealed manifests, and the namespaces that Berth must come back to.

use berth_model::environment::{Environment, EnvironmentKey, EnvironmentState};
use berth_model::{AllocationId, ClusterName, Namespace, TenantName, Timestamp};
use sea_orm::sea_query::{Expr, ExprTrait, OnConflict};
use sea_orm::{
    ColumnTrait, Condition, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect,
};
use secrecy::SecretString;

use self::environment::{Column, Entity, Model};
use crate::entity::secret;
use crate::{Store, StoreError, Write, in_time};

tables! {
    environment in "environments" by (tenant: String, name: String) {
        pub id: Uuid,
        pub cluster: String,
        pub is_pending: bool,
        pub record: String,
    }

    grant in "grants" by (allocation: Uuid) {
        pub cluster: String,
        pub namespace: String,
        pub is_abandoned: bool,
        pub retry_time: i64,
    }
}

const HAS_ENDED: &str = "NOT EXISTS (SELECT 1 FROM allocations WHERE allocations.id = grants.allocation \
    AND allocations.state IN ('RESERVED', 'ACTIVE', 'PAUSED'))";

/// Narrows a list of environments. Every field that is set must match.
#[derive(Clone, Debug, Default)]
pub struct EnvironmentFilter {
    pub tenant: Option<TenantName>,
    pub cluster: Option<ClusterName>,
    /// Only those whose first deploy has not begun.
    pub only_pending: bool,
}

/// A namespace that was made for an allocation, and must be taken back when that has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    /// The allocation that it was made for.
    pub allocation: AllocationId,
    pub cluster: ClusterName,
    pub namespace: Namespace,
    /// Whether a failed first deploy left it, so that it is deleted. Otherwise only its
    /// credentials are revoked.
    pub is_abandoned: bool,
}

fn purpose(revision: u32) -> String {
    format!("manifests {revision}")
}

fn read(row: Model) -> Result<Environment, StoreError> {
    Ok(serde_json::from_str(&row.record)?)
}

impl Store {
    pub async fn environment(
        &self,
        key: &EnvironmentKey,
    ) -> Result<Option<Environment>, StoreError> {
        let query = Entity::find_by_id((key.tenant.to_string(), key.name.to_string()));
        in_time(query.one(&self.reader)).await?.map(read).transpose()
    }

    /// Up to `limit` environments that follow `after`, by tenant and name.
    pub async fn environments(
        &self,
        filter: &EnvironmentFilter,
        after: Option<&EnvironmentKey>,
        limit: Option<u64>,
    ) -> Result<Vec<Environment>, StoreError> {
        let follows = |EnvironmentKey { tenant, name }: &EnvironmentKey| {
            let is_later = Column::Tenant.eq(tenant.as_str()).and(Column::Name.gt(name.as_str()));
            Column::Tenant.gt(tenant.as_str()).or(is_later)
        };
        let condition = Condition::all()
            .add_option(filter.tenant.as_ref().map(|name| Column::Tenant.eq(name.as_str())))
            .add_option(filter.cluster.as_ref().map(|name| Column::Cluster.eq(name.as_str())))
            .add_option(filter.only_pending.then(|| Expr::cust("is_pending")))
            .add_option(after.map(follows));
        let query = Entity::find()
            .filter(condition)
            .order_by_asc(Column::Tenant)
            .order_by_asc(Column::Name);
        in_time(query.limit(limit).all(&self.reader)).await?.into_iter().map(read).collect()
    }

    /// Stores an environment, in place of any of that name.
    pub fn put_environment(&self, environment: &Environment) -> Result<Write, StoreError> {
        let row = Model {
            tenant: environment.key.tenant.to_string(),
            name: environment.key.name.to_string(),
            id: environment.id.0,
            cluster: environment.cluster.to_string(),
            is_pending: environment.state == EnvironmentState::Pending,
            record: serde_json::to_string(environment)?,
        };
        Ok(self.put::<Entity>(row))
    }

    /// Deletes an environment and its manifests, but not a later one of the same name.
    pub fn delete_environment(&self, environment: &Environment) -> Vec<Write> {
        let Environment { key, id, .. } = environment;
        let row = Entity::delete_by_id((key.tenant.to_string(), key.name.to_string()));
        let manifests = secret::Entity::delete_many().filter(secret::Column::Owner.eq(id.0));
        vec![self.write_of(row.filter(Column::Id.eq(id.0))), self.write_of(manifests)]
    }

    pub async fn manifests(
        &self,
        of: &Environment,
        revision: u32,
    ) -> Result<Option<SecretString>, StoreError> {
        self.secret(of.id.0, &purpose(revision)).await
    }

    /// Seals and stores a revision's manifests.
    pub fn put_manifests(
        &self,
        of: &Environment,
        revision: u32,
        text: &SecretString,
    ) -> Result<Write, StoreError> {
        self.put_secret_once(of.id.0, &purpose(revision), text)
    }

    pub fn delete_manifests(&self, of: &Environment, revision: u32) -> Write {
        self.delete_secret(of.id.0, &purpose(revision))
    }

    /// Remembers a grant. It is not due before `time`.
    pub fn put_grant(&self, grant: &Grant, time: Timestamp) -> Write {
        let row = grant::Model {
            allocation: grant.allocation.0,
            cluster: grant.cluster.to_string(),
            namespace: grant.namespace.to_string(),
            is_abandoned: grant.is_abandoned,
            retry_time: time.0,
        };
        let mut replace = OnConflict::column(grant::Column::Allocation);
        replace.update_column(grant::Column::RetryTime);
        self.write_of(grant::Entity::insert(row.into_active_model()).on_conflict(replace))
    }

    /// Has a grant wait until `time`, if it is still there.
    pub fn postpone_grant(&self, allocation: AllocationId, time: Timestamp) -> Write {
        let update =
            grant::Entity::update_many().col_expr(grant::Column::RetryTime, Expr::val(time.0));
        self.write_of(update.filter(grant::Column::Allocation.eq(allocation.0)))
    }

    pub fn delete_grant(&self, allocation: AllocationId) -> Write {
        self.write_of(grant::Entity::delete_by_id(allocation.0))
    }

    /// Up to `limit` grants whose allocations have ended, and whose time has come.
    pub async fn due_grants(&self, now: Timestamp, limit: u64) -> Result<Vec<Grant>, StoreError> {
        let query = grant::Entity::find()
            .filter(grant::Column::RetryTime.lte(now.0))
            .filter(Expr::cust(HAS_ENDED));
        let rows =
            in_time(query.order_by_asc(grant::Column::RetryTime).limit(limit).all(&self.reader))
                .await?;
        let read = |row: grant::Model| Grant {
            allocation: AllocationId(row.allocation),
            cluster: ClusterName::trusted(row.cluster),
            namespace: Namespace::trusted(row.namespace),
            is_abandoned: row.is_abandoned,
        };
        Ok(rows.into_iter().map(read).collect())
    }
}
