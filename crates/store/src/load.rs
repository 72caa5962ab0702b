//! Reads what a new leader needs in memory. Each query has an index that leaves history out.

use berth_model::allocation::Allocation;
use berth_model::allocation::AllocationState::{
    Active, Expired, Failed, Paused, Released, Reserved,
};
use berth_model::records::{IDEMPOTENCY_WINDOW, IDLE_IN_MEMORY, Records};
use berth_model::{PoolName, Timestamp};
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, Select};
use serde_json::from_str as parse;
use tokio::task::{JoinHandle, spawn_blocking};
use uuid::Uuid;

use crate::clusters::read_cluster;
use crate::entity::allocation::Column::{Extension, Id, IdleSince, Record, State};
use crate::entity::allocation::Entity;
use crate::entity::{cluster, has_ended, pool, rotation};
use crate::read::extended;
use crate::{Store, StoreError, in_time};

/// Allocations and placements are loaded in pages, each with a deadline of its own.
pub(crate) const PAGE: usize = 10_000;

type Row = (Uuid, String, Option<String>);
/// A page is parsed on another thread while the next is read.
type Parsing = JoinHandle<Result<Vec<Allocation>, StoreError>>;

fn parse_page(page: Vec<Row>) -> Parsing {
    let read = |(_, record, more): &Row| extended(record, more.as_deref());
    spawn_blocking(move || page.iter().map(read).collect())
}

impl Store {
    /// Call it with the lease held, so that nothing changes meanwhile.
    pub async fn load(&self, now: Timestamp) -> Result<Records, StoreError> {
        let (tenants, budgets) = (self.load_tenants().await?, self.load_budgets().await?);
        let placements = self.load_placements().await?;
        let mut records = Records { tenants, budgets, placements, ..Records::default() };
        for row in in_time(cluster::Entity::find().all(&self.writer)).await? {
            records.clusters.push(read_cluster(&row)?);
        }
        for row in in_time(pool::Entity::find().all(&self.writer)).await? {
            records.pools.push(parse(&row.record)?);
        }
        for row in in_time(rotation::Entity::find().all(&self.writer)).await? {
            let pool = (!row.pool.is_empty()).then(|| PoolName::trusted(row.pool));
            records.rotations.push((pool, parse(&row.record)?));
        }
        for page in self.read_allocations(now).await? {
            records.allocations.append(&mut page.await??);
        }
        Ok(records)
    }

    async fn read_allocations(&self, now: Timestamp) -> Result<Vec<Parsing>, StoreError> {
        let mut pages = Vec::new();
        // Each is ordered as only its own index is, or PostgreSQL may follow the primary key.
        for state in [Reserved, Active, Paused].map(<&str>::from) {
            let after = |last: Uuid| {
                let place = Expr::tuple([Expr::col(State), Expr::col(Id)]);
                let is_later = place.gt(Expr::tuple([Expr::val(state), Expr::val(last)]));
                Entity::find().filter(is_later.and(State.lte(state))).order_by_asc(State)
            };
            self.read_pages(after, &mut pages).await?;
        }
        let left_behind = |last: Uuid| {
            let is_left_behind = has_ended().and(IdleSince.is_null());
            Entity::find().filter(is_left_behind.and(Id.gt(last))).order_by_asc(IdleSince)
        };
        self.read_pages(left_behind, &mut pages).await?;

        for state in [Released, Failed, Expired].map(<&str>::from) {
            let is_recent = IdleSince.gte((now - IDEMPOTENCY_WINDOW).0);
            let idle = Entity::find().filter(State.eq(state).and(is_recent));
            let newest = idle.order_by_desc(IdleSince).limit(IDLE_IN_MEMORY as u64);
            pages.push(parse_page(self.rows_of(newest).await?));
        }
        Ok(pages)
    }

    async fn read_pages(
        &self,
        after: impl Fn(Uuid) -> Select<Entity>,
        pages: &mut Vec<Parsing>,
    ) -> Result<(), StoreError> {
        let mut last = Some(Uuid::nil());
        while let Some(id) = last {
            let page = self.rows_of(after(id).order_by_asc(Id).limit(PAGE as u64)).await?;
            last = page.get(PAGE - 1).map(|(id, ..)| *id);
            pages.push(parse_page(page));
        }
        Ok(())
    }

    async fn rows_of(&self, query: Select<Entity>) -> Result<Vec<Row>, StoreError> {
        let query = query.select_only().columns([Id, Record, Extension]);
        in_time(query.into_tuple().all(&self.writer)).await
    }
}
