//! The workers' leases on operations. Every write names its claim, so a late worker changes nothing.

use berth_model::OperationId;
use berth_model::operation::{Lane, Operation, OperationSpec, OperationState, Progress};
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{
    ColumnTrait, DatabaseTransaction, EntityTrait, PaginatorTrait, QueryFilter, QueryOrder,
    QuerySelect, QueryTrait, UpdateMany,
};
use uuid::Uuid;

use crate::entity::operation::{Column, Entity};
use crate::operations::{PAYLOAD, is_known, is_live, read};
use crate::{Store, StoreError, Write, in_time};

/// Operations are started by the leader alone, in the order of their positions, so no earlier one
/// can appear after this has been found true.
const IS_FIRST_IN_LANE: &str = "NOT EXISTS (SELECT 1 FROM operations AS earlier \
    WHERE earlier.lane = operations.lane AND earlier.end_time IS NULL \
    AND earlier.position < operations.position)";

/// One worker's lease on an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub operation: OperationId,
    /// How many times the operation has been claimed, this time included.
    pub number: i64,
}

impl Claim {
    fn is_current(self) -> Expr {
        Column::Id.eq(self.operation.0).and(Column::Claims.eq(self.number)).and(is_live())
    }

    /// Locks the operation's row for the rest of the transaction, if the claim is still current.
    pub(crate) async fn fence(self, transaction: &DatabaseTransaction) -> Result<(), StoreError> {
        let row = Entity::find().filter(self.is_current()).lock_exclusive().one(transaction);
        row.await?.map(drop).ok_or(StoreError::Deposed)
    }

    fn update(self, progress: Option<&Progress>) -> Result<UpdateMany<Entity>, StoreError> {
        let progress = progress.map(serde_json::to_string).transpose()?;
        let update = Entity::update_many().filter(self.is_current());
        Ok(update
            .apply_if(progress, |update, text| update.col_expr(Column::Progress, Expr::val(text))))
    }
}

impl Store {
    fn is_claimable(&self) -> Expr {
        let is_unheld = Column::LeaseEnd.into_expr().lt(self.now());
        is_live().and(is_known()).and(is_unheld).and(Expr::cust(IS_FIRST_IN_LANE))
    }

    /// Up to `limit` operations whose turn it is and that no worker holds, oldest first.
    pub async fn claimable_operations(
        &self,
        lane: Option<&Lane>,
        limit: u64,
    ) -> Result<Vec<OperationId>, StoreError> {
        let query = Entity::find()
            .select_only()
            .column(Column::Id)
            .filter(self.is_claimable())
            .apply_if(lane, |query, lane| query.filter(Column::Lane.eq(lane.to_string())))
            .order_by_asc(Column::Position)
            .limit(limit);
        let ids: Vec<Uuid> = in_time(query.into_tuple().all(&self.reader)).await?;
        Ok(ids.into_iter().map(OperationId).collect())
    }

    /// Takes an operation for [`crate::LEASE_DURATION`], if it is claimable.
    pub async fn claim_operation(
        &self,
        id: OperationId,
    ) -> Result<Option<(Claim, Operation)>, StoreError> {
        let update = Entity::update_many()
            .col_expr(Column::State, Expr::val(OperationState::Running.to_string()))
            .col_expr(Column::Claims, Column::Claims.into_expr().add(1))
            .col_expr(Column::LeaseEnd, self.lease_end())
            .filter(Column::Id.eq(id.0))
            .filter(self.is_claimable());
        let row = in_time(update.exec_with_returning(&self.writer)).await?.pop();
        row.map(|row| Ok((Claim { operation: id, number: row.claims }, read(row)?))).transpose()
    }

    /// Renews the claim, records any `progress`, and returns whether the operation is to stop.
    pub async fn renew_claim(
        &self,
        claim: Claim,
        progress: Option<&Progress>,
    ) -> Result<bool, StoreError> {
        let update = claim.update(progress)?.col_expr(Column::LeaseEnd, self.lease_end());
        let row = in_time(update.exec_with_returning(&self.writer)).await?.pop();
        row.map(|row| row.is_cancel_requested).ok_or(StoreError::Deposed)
    }

    /// Whether no later worker has taken the operation, and it has not ended.
    pub async fn is_claim_current(&self, claim: Claim) -> Result<bool, StoreError> {
        Ok(in_time(Entity::find().filter(claim.is_current()).count(&self.reader)).await? > 0)
    }

    /// Gives an operation the cluster and the lane of `spec`, if its turn is still `number`.
    pub fn move_operation(
        &self,
        number: i64,
        spec: &OperationSpec,
        position: i64,
    ) -> Result<Write, StoreError> {
        let (claim, task) = (Claim { operation: spec.id, number }, &spec.task);
        let update = (claim.update(None)?)
            .col_expr(Column::Lane, Expr::val(task.lane.to_string()))
            .col_expr(Column::Position, Expr::val(position))
            .col_expr(Column::Cluster, Expr::val(task.cluster.as_ref().map(ToString::to_string)))
            .col_expr(Column::Spec, Expr::val(serde_json::to_string(spec)?));
        Ok(self.write_of(update))
    }

    /// Lets another worker take the operation at once.
    pub async fn release_claim(&self, claim: Claim) -> Result<(), StoreError> {
        let update = claim.update(None)?.col_expr(Column::LeaseEnd, Expr::val(0_i64));
        in_time(update.exec(&self.writer)).await.map(drop)
    }

    pub async fn finish_operation(
        &self,
        claim: Claim,
        state: OperationState,
        progress: &Progress,
    ) -> Result<(), StoreError> {
        let update = (claim.update(Some(progress))?)
            .col_expr(Column::State, Expr::val(state.to_string()))
            .col_expr(Column::EndTime, self.now());
        if in_time(update.exec(&self.writer)).await?.rows_affected == 0 {
            return Err(StoreError::Deposed);
        }
        if state == OperationState::Succeeded {
            // One that is left behind goes with its operation.
            self.apply(vec![self.delete_secret(claim.operation.0, PAYLOAD)]).await.ok();
        }
        Ok(())
    }
}
