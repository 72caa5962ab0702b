//! Reads allocations and decisions for callers, one or a page at a time.

use berth_model::allocation::{Allocation, AllocationState};
use berth_model::decision::Outcome;
use berth_model::{AllocationId, ApplicationName, ClusterName, DecisionId, PoolName, TenantName};
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{
    ColumnTrait, Condition, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait,
};
use serde_json::from_str as parse;

use crate::entity::{allocation, decision, has_ended};
use crate::{Page, Store, StoreError, in_time};

/// Narrows a list of allocations or decisions. Every field that is set must match.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub cluster: Option<ClusterName>,
    pub pool: Option<PoolName>,
    pub tenant: Option<TenantName>,
    pub application: Option<ApplicationName>,
}

/// Narrows a list of allocations further.
#[derive(Clone, Copy, Debug, Default)]
pub struct AllocationFilter<'a> {
    /// None means any state.
    pub states: &'a [AllocationState],
    /// Only those that have ended and still have pods.
    pub is_left_behind: bool,
    pub is_drifted: bool,
}

impl Filter {
    pub fn matches(&self, Allocation { cluster, pool, workload, .. }: &Allocation) -> bool {
        self.cluster.as_ref().is_none_or(|wanted| wanted == cluster)
            && (self.pool.is_none() || self.pool == *pool)
            && (self.tenant.is_none() || self.tenant == workload.tenant)
            && (self.application.is_none() || self.application == workload.application)
    }

    fn on(&self, [cluster, pool, tenant, application]: [Expr; 4]) -> Condition {
        Condition::all()
            .add_option(self.cluster.as_ref().map(|name| cluster.eq(name.as_str())))
            .add_option(self.pool.as_ref().map(|name| pool.eq(name.as_str())))
            .add_option(self.tenant.as_ref().map(|name| tenant.eq(name.as_str())))
            .add_option(self.application.as_ref().map(|name| application.eq(name.as_str())))
    }
}

pub(crate) fn extended(record: &str, extension: Option<&str>) -> Result<Allocation, StoreError> {
    Ok(parse::<Allocation>(record)?.extended(extension.map(parse).transpose()?))
}

pub(crate) fn read_allocation(row: &allocation::Model) -> Result<Allocation, StoreError> {
    extended(&row.record, row.extension.as_deref())
}

impl Store {
    /// An allocation, as last committed.
    pub async fn allocation(&self, id: AllocationId) -> Result<Option<Allocation>, StoreError> {
        let row = in_time(allocation::Entity::find_by_id(id.0).one(&self.reader)).await?;
        row.as_ref().map(read_allocation).transpose()
    }

    /// Those of them that there are, in no order.
    pub async fn allocations_of(
        &self,
        ids: &[AllocationId],
    ) -> Result<Vec<Allocation>, StoreError> {
        let query = allocation::Entity::find()
            .filter(allocation::Column::Id.is_in(ids.iter().map(|id| id.0)));
        in_time(query.all(&self.reader)).await?.iter().map(read_allocation).collect()
    }

    /// Up to `limit` allocations older than `before`, newest first.
    pub async fn allocations(
        &self,
        filter: &Filter,
        AllocationFilter { states, is_left_behind, is_drifted }: AllocationFilter<'_>,
        before: Option<AllocationId>,
        limit: u64,
    ) -> Result<Page<Allocation>, StoreError> {
        use allocation::Column::{Application, Cluster, Id, IdleSince, Pool, State, Tenant};
        let in_state = (!states.is_empty()).then(|| State.is_in(states.iter().map(<&str>::from)));
        let condition = (filter.on([Cluster, Pool, Tenant, Application].map(Expr::col)))
            .add_option(in_state)
            .add_option(is_left_behind.then(|| has_ended().and(IdleSince.is_null())))
            // Spelled as in its index.
            .add_option(is_drifted.then(|| Expr::cust("is_drifted")))
            .add_option(before.map(|id| Id.lt(id.0)));
        // It changes no order, but only the index of ended allocations has it. Else PostgreSQL
        // expects to find many, and reads the whole table for a few.
        let by_index = is_left_behind.then_some(IdleSince);
        let query = allocation::Entity::find().apply_if(by_index, QueryOrder::order_by_desc);
        let query = query.filter(condition).order_by_desc(Id);
        self.page(query, &["record", "extension"], limit, |row| read_allocation(&row)).await
    }

    /// The version of the allocation that was written last.
    pub async fn latest_version(&self) -> Result<i64, StoreError> {
        let version = allocation::Column::Version;
        let query = allocation::Entity::find().select_only().column(version).order_by_desc(version);
        Ok(in_time(query.into_tuple().one(&self.reader)).await?.unwrap_or(0))
    }

    /// Up to `limit` allocations, with their versions, that were last written `after` one version
    /// and `up_to` another, in the order of writing.
    pub async fn changed_allocations(
        &self,
        filter: &Filter,
        after: i64,
        up_to: i64,
        limit: u64,
    ) -> Result<Page<(i64, Allocation)>, StoreError> {
        use allocation::Column::Version;
        // Hidden from their indexes, or SQLite would read a pool's every row at each poll.
        let columns = ["cluster || ''", "pool || ''", "tenant || ''", "application || ''"];
        let condition = filter.on(columns.map(Expr::cust));
        let condition = condition.add(Version.gt(after)).add(Version.lte(up_to));
        let query = allocation::Entity::find().filter(condition).order_by_asc(Version);
        self.page(query, &["record", "extension"], limit, |row| {
            Ok((row.version, read_allocation(&row)?))
        })
        .await
    }

    /// A decision's body.
    pub async fn decision(&self, id: DecisionId) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(in_time(decision::Entity::find_by_id(id.0).one(&self.reader)).await?.map(|row| row.body))
    }

    /// The bodies of up to `limit` decisions older than `before`, newest first.
    pub async fn decisions(
        &self,
        filter: &Filter,
        outcome: Option<Outcome>,
        before: Option<DecisionId>,
        limit: u64,
    ) -> Result<Page<Vec<u8>>, StoreError> {
        use decision::Column::{Application, Cluster, Id, Outcome, Pool, Tenant};
        // Spelled as in the index of refusals.
        let is_refusal =
            outcome.filter(|outcome| *outcome != berth_model::decision::Outcome::Placed);
        let condition = (filter.on([Cluster, Pool, Tenant, Application].map(Expr::col)))
            .add_option(is_refusal.map(|_| Expr::cust("outcome <> 'placed'")))
            .add_option(outcome.map(|outcome| Outcome.eq(<&str>::from(outcome))))
            .add_option(before.map(|id| Id.lt(id.0)));
        let query = decision::Entity::find().filter(condition).order_by_desc(Id);
        self.page(query, &["body"], limit, |row| Ok(row.body)).await
    }
}
