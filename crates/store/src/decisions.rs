//! What has become of a decision's allocation since. The decision's body is never rewritten.

use std::collections::BTreeMap;

use berth_model::allocation::{Allocation, AllocationState};
use berth_model::{AllocationId, ApplicationName, DecisionId};
use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect};
use uuid::Uuid;

use crate::entity::{allocation, decision};
use crate::{Store, StoreError, Write, in_time};

pub struct Aftermath {
    pub application: Option<String>,
    /// The allocation, if it has failed.
    pub failed: Option<Allocation>,
}

impl Store {
    /// Lets a list find a decision by the name that its application was given afterwards.
    pub fn name_decision(&self, id: DecisionId, application: &ApplicationName) -> Write {
        use decision::Column::{Application, Id};
        let update = decision::Entity::update_many().filter(Id.eq(id.0));
        self.write_of(update.col_expr(Application, Expr::value(application.as_str())))
    }

    /// For those of the allocations that are still kept. Only the failed ones are read whole.
    pub async fn aftermaths(
        &self,
        ids: &[AllocationId],
    ) -> Result<BTreeMap<AllocationId, Aftermath>, StoreError> {
        use allocation::Column::{Application, Id, State};
        if ids.is_empty() {
            return Ok(BTreeMap::new());
        }
        let query = allocation::Entity::find().select_only().columns([Id, Application, State]);
        let query = query.filter(Id.is_in(ids.iter().map(|id| id.0)));
        let rows = query.into_tuple::<(Uuid, Option<String>, String)>().all(&self.reader);
        let (mut found, mut failed) = (BTreeMap::new(), Vec::new());
        for (id, application, state) in in_time(rows).await? {
            found.insert(AllocationId(id), Aftermath { application, failed: None });
            if state == <&str>::from(AllocationState::Failed) {
                failed.push(AllocationId(id));
            }
        }
        if !failed.is_empty() {
            for allocation in self.allocations_of(&failed).await? {
                found.entry(allocation.id).and_modify(|it| it.failed = Some(allocation));
            }
        }
        Ok(found)
    }
}
