//! Environments with their sealed manifests.

use berth_model::environment::{Environment, EnvironmentKey, EnvironmentState};
use berth_model::{ClusterName, TenantName};
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, Condition, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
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
}

const HAS_BUDGET: &str = "EXISTS (SELECT 1 FROM budgets WHERE budgets.cluster = environments.cluster \
    AND budgets.environment = environments.tenant || '/' || environments.name)";

/// Narrows a list of environments. Every field that is set must match.
#[derive(Clone, Debug, Default)]
pub struct EnvironmentFilter {
    pub tenant: Option<TenantName>,
    pub cluster: Option<ClusterName>,
    /// Only those whose first deploy has not begun.
    pub only_pending: bool,
    /// Only those that 0.1.0 deployed, so that their namespaces have no budget.
    pub only_unbudgeted: bool,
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
            .add_option(filter.only_unbudgeted.then(|| Expr::cust(HAS_BUDGET).not()))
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
}
