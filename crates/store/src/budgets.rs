//! The budgets of the namespaces that Berth has made.

use berth_model::budget::{Budget, BudgetKey};
use sea_orm::EntityTrait;

use self::budget::{Entity, Model};
use crate::{Store, StoreError, Write, in_time};

tables! {
    budget in "budgets" by (cluster: String, namespace: String) {
        /// As `tenant/name`.
        pub environment: Option<String>,
        pub record: String,
    }
}

impl Store {
    pub(crate) async fn load_budgets(&self) -> Result<Vec<Budget>, StoreError> {
        let rows = in_time(Entity::find().all(&self.writer)).await?;
        rows.iter().map(|row| Ok(serde_json::from_str(&row.record)?)).collect()
    }

    /// Stores a budget or, given `None`, deletes it.
    pub(crate) fn put_budget(
        &self,
        key: &BudgetKey,
        budget: Option<&Budget>,
    ) -> Result<Write, StoreError> {
        let (cluster, namespace) = (key.cluster.to_string(), key.namespace.to_string());
        let Some(budget) = budget else {
            return Ok(self.write_of(Entity::delete_by_id((cluster, namespace))));
        };
        let environment = budget.tenant.as_ref().zip(budget.environment.as_ref());
        let environment = environment.map(|(tenant, name)| format!("{tenant}/{name}"));
        let record = serde_json::to_string(budget)?;
        Ok(self.put::<Entity>(Model { cluster, namespace, environment, record }))
    }
}
