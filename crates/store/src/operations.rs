//! Operations: starting, listing and cancelling them. [`crate::claims`] has the workers' side.

use berth_model::operation::{Operation, OperationKind, OperationSpec, OperationState, Progress};
use berth_model::{ClusterName, OperationId, TenantName, Timestamp};
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{
    ColumnTrait, Condition, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect,
};
use secrecy::SecretString;
use strum::VariantNames;
use uuid::Uuid;

use crate::entity::operation::{Column, Entity, Model};
use crate::entity::secret;
use crate::{Store, StoreError, Write, in_time};

pub(crate) const PAYLOAD: &str = "operation payload";

/// An operation for the leader's next commit.
#[derive(Debug)]
pub struct NewOperation {
    pub spec: OperationSpec,
    /// Above that of every operation that was committed before.
    pub position: i64,
    /// Input that may hold secrets. It is sealed, and kept until the operation succeeds.
    pub payload: Option<SecretString>,
}

/// Narrows a set of operations. Every field that is set must match.
#[derive(Clone, Debug, Default)]
pub struct OperationFilter {
    pub id: Option<OperationId>,
    /// An operation that was started after it.
    pub before: Option<OperationId>,
    pub cluster: Option<ClusterName>,
    pub tenant: Option<TenantName>,
    pub subject: Option<String>,
    /// The operation that started it.
    pub parent: Option<OperationId>,
    /// Matches any of these.
    pub kinds: Vec<OperationKind>,
    /// Matches any of these.
    pub states: Vec<OperationState>,
}

impl OperationFilter {
    fn condition(&self) -> Condition {
        let kinds = self.kinds.iter().map(<&str>::from);
        let states = self.states.iter().map(<&str>::from);
        let are_all_live =
            !self.states.is_empty() && self.states.iter().all(|state| state.is_live());
        Condition::all()
            .add(is_known())
            .add_option(self.id.map(|id| Column::Id.eq(id.0)))
            .add_option(self.before.map(|id| Column::Id.lt(id.0)))
            .add_option(self.cluster.as_ref().map(|name| Column::Cluster.eq(name.as_str())))
            .add_option(self.tenant.as_ref().map(|name| Column::Tenant.eq(name.as_str())))
            .add_option(self.subject.as_ref().map(|name| Column::Subject.eq(name)))
            .add_option(self.parent.map(|id| Column::Parent.eq(id.0)))
            .add_option((kinds.len() > 0).then(|| Column::Kind.is_in(kinds)))
            .add_option((states.len() > 0).then(|| Column::State.is_in(states)))
            .add_option(are_all_live.then(is_live))
    }
}

pub(crate) fn is_live() -> Expr {
    Column::EndTime.is_null()
}

/// A newer release may be running beside this one, with kinds of its own.
pub(crate) fn is_known() -> Expr {
    Column::Kind.is_in(OperationKind::VARIANTS.iter().copied())
}

pub(crate) fn read(row: Model) -> Result<Operation, StoreError> {
    let unknown = |_| StoreError::Corrupt(format!("{} is no state of an operation", row.state));
    Ok(Operation {
        spec: serde_json::from_str(&row.spec)?,
        state: row.state.parse().map_err(unknown)?,
        is_cancel_requested: row.is_cancel_requested,
        progress: serde_json::from_str(&row.progress)?,
        end_time: row.end_time.map(Timestamp),
    })
}

impl Store {
    pub(crate) fn operation_writes(&self, new: NewOperation) -> Result<Vec<Write>, StoreError> {
        let NewOperation { spec, position, payload } = new;
        let task = &spec.task;
        let row = Model {
            id: spec.id.0,
            position,
            lane: task.lane.to_string(),
            kind: task.kind.to_string(),
            cluster: task.cluster.as_ref().map(ToString::to_string),
            tenant: task.tenant.as_ref().map(ToString::to_string),
            subject: task.subject.clone(),
            parent: spec.origin.parent.map(|id| id.0),
            state: OperationState::Pending.to_string(),
            is_cancel_requested: false,
            claims: 0,
            lease_end: 0,
            end_time: None,
            spec: serde_json::to_string(&spec)?,
            progress: serde_json::to_string(&Progress::default())?,
        };
        let sealed = payload.map(|text| self.put_secret(row.id, PAYLOAD, &text)).transpose()?;
        Ok([self.write_of(Entity::insert(row.into_active_model()))]
            .into_iter()
            .chain(sealed)
            .collect())
    }

    /// An operation, as last recorded.
    pub async fn operation(&self, id: OperationId) -> Result<Option<Operation>, StoreError> {
        let query = Entity::find_by_id(id.0).filter(is_known());
        in_time(query.one(&self.reader)).await?.map(read).transpose()
    }

    /// Those of them that there are, in no order.
    pub async fn operations_of(&self, ids: &[OperationId]) -> Result<Vec<Operation>, StoreError> {
        let query =
            Entity::find().filter(is_known().and(Column::Id.is_in(ids.iter().map(|id| id.0))));
        in_time(query.all(&self.reader)).await?.into_iter().map(read).collect()
    }

    /// An operation's sealed input, unless it had none or has succeeded.
    pub async fn operation_payload(
        &self,
        id: OperationId,
    ) -> Result<Option<SecretString>, StoreError> {
        self.secret(id.0, PAYLOAD).await
    }

    /// Up to `limit` operations older than `before`, newest first.
    pub async fn operations(
        &self,
        filter: &OperationFilter,
        before: Option<OperationId>,
        limit: u64,
    ) -> Result<Vec<Operation>, StoreError> {
        let condition = filter.condition().add_option(before.map(|id| Column::Id.lt(id.0)));
        let query = Entity::find().filter(condition).order_by_desc(Column::Id).limit(limit);
        in_time(query.all(&self.reader)).await?.into_iter().map(read).collect()
    }

    /// Ends those of the operations that have not begun, and tells the workers to stop the rest.
    pub fn cancel_operations(&self, filter: &OperationFilter) -> Write {
        let is_pending = || Column::State.eq(OperationState::Pending.to_string());
        let state = Expr::case(is_pending(), OperationState::Cancelled.to_string());
        let update = Entity::update_many()
            .col_expr(Column::IsCancelRequested, Expr::val(true))
            .col_expr(Column::State, state.finally(Expr::col(Column::State)).into())
            .col_expr(Column::EndTime, Expr::case(is_pending(), self.now()).into())
            .filter(filter.condition().add(is_live()));
        self.write_of(update)
    }

    /// Deletes the operations that ended before `time`, with their payloads.
    pub async fn sweep_operations(&self, time: Timestamp) -> Result<(), StoreError> {
        loop {
            let old = Entity::find().select_only().column(Column::Id);
            let old = old.filter(Column::EndTime.into_expr().lt(time.0)).limit(1000);
            let ids: Vec<Uuid> = in_time(old.into_tuple().all(&self.reader)).await?;
            if ids.is_empty() {
                return Ok(());
            }
            let secrets =
                secret::Entity::delete_many().filter(secret::Column::Owner.is_in(ids.clone()));
            let rows = Entity::delete_many().filter(Column::Id.is_in(ids));
            self.apply(vec![self.write_of(secrets), self.write_of(rows)]).await?;
        }
    }
}
