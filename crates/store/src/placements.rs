//! Placements. The leader has them all in memory, so only a new leader and a watch read them here.

use berth_model::placement::Placement;
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, Condition, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use tokio::task::spawn_blocking;

use self::placement::{Column, Entity, Model};
use crate::load::PAGE;
use crate::{Filter, Page, Store, StoreError, in_time};

tables! {
    /// An empty `tenant` is none. A deleted placement's row stays for a while, for watches.
    placement in "placements" by (tenant: String, name: String) {
        /// Rises with every write to the table, in the order of the commits.
        pub version: i64,
        pub delete_time: Option<i64>,
        pub record: String,
    }
}

pub(crate) fn placement_row(placement: &Placement, version: i64) -> Result<Model, StoreError> {
    Ok(Model {
        tenant: placement.key.tenant.iter().map(ToString::to_string).collect(),
        name: placement.key.name.to_string(),
        version,
        delete_time: placement.is_deleted.then_some(placement.update_time.0),
        record: serde_json::to_string(placement)?,
    })
}

fn read(row: &Model) -> Result<Placement, StoreError> {
    Ok(serde_json::from_str(&row.record)?)
}

impl Store {
    /// A page is parsed on another thread while the next is read.
    pub(crate) async fn load_placements(&self) -> Result<Vec<Placement>, StoreError> {
        let (mut pages, mut last) = (Vec::new(), Some(i64::MIN));
        while let Some(version) = last {
            let rest = Entity::find()
                .filter(Column::Version.gt(version).and(Column::DeleteTime.is_null()));
            let rows =
                in_time(rest.order_by_asc(Column::Version).limit(PAGE as u64).all(&self.writer))
                    .await?;
            last = rows.get(PAGE - 1).map(|row| row.version);
            pages
                .push(spawn_blocking(move || rows.iter().map(read).collect::<Result<Vec<_>, _>>()));
        }
        let mut all = Vec::new();
        for page in pages {
            all.append(&mut page.await??);
        }
        Ok(all)
    }

    /// The version of the placement that was written last.
    pub async fn latest_placement_version(&self) -> Result<i64, StoreError> {
        let query =
            Entity::find().select_only().column(Column::Version).order_by_desc(Column::Version);
        Ok(in_time(query.into_tuple().one(&self.reader)).await?.unwrap_or(0))
    }

    /// Like [`Self::changed_allocations`]. Of the filter, the tenant and the application count.
    pub async fn changed_placements(
        &self,
        Filter { tenant, application, .. }: &Filter,
        after: i64,
        up_to: i64,
        limit: u64,
    ) -> Result<Page<(i64, Placement)>, StoreError> {
        // Hidden from the primary key, or SQLite would read a tenant's every row for each page.
        let condition =
            (Condition::all().add(Column::Version.gt(after)).add(Column::Version.lte(up_to)))
                .add_option(tenant.as_ref().map(|it| Expr::cust("tenant || ''").eq(it.as_str())))
                .add_option(application.as_ref().map(|it| Column::Name.eq(it.as_str())));
        let query = Entity::find().filter(condition).order_by_asc(Column::Version);
        self.page(query, &["record"], limit, |row| Ok((row.version, read(&row)?))).await
    }
}
