//! Usage. Each commit journals the charges that it changes, and the journal is later taken into hours.
//!
//! Entries are deleted in the transaction that stores their hours, so each counts exactly once,
//! whoever takes them and whenever that one dies.

use std::collections::BTreeSet;

use berth_model::metering::{ChargeChange, Meter, Period, UsageHour, UsageKey};
use berth_model::{AllocationId, Timestamp};
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, Condition, EntityTrait, QueryFilter, QueryOrder, QuerySelect, Select};
use tokio::task::spawn_blocking;

use self::hour::Column::{Allocation, Application, Cluster, EndTime, Record, StartTime, Tenant};
use self::journal::Column::{Changes, Version};
use crate::commit::upsert;
use crate::{Filter, Store, StoreError, in_time};

/// About as many changes are taken in one transaction, and as many hours read in one query.
const CHUNK: usize = 2000;

tables! {
    /// A row for each commit.
    journal in "charge_journal" by (version: i64) {
        /// How many the record has.
        pub changes: i64,
        pub record: String,
    }

    /// An empty `tenant` or `application` is none.
    hour in "usage_hours" by (allocation: Uuid, start_time: i64) {
        pub end_time: i64,
        pub tenant: String,
        pub application: String,
        pub cluster: String,
        pub record: String,
    }
}

pub(crate) fn journal_row(
    version: i64,
    changes: &[ChargeChange],
) -> Result<journal::Model, StoreError> {
    let record = serde_json::to_string(changes)?;
    Ok(journal::Model { version, changes: changes.len().try_into().unwrap_or(i64::MAX), record })
}

/// Compares with [`Timestamp::NEVER`] as the partial indexes do, which serve only a query that says the same.
fn end_is(comparison: &str) -> Expr {
    Expr::cust(format!("end_time {comparison} {}", Timestamp::NEVER.0))
}

fn name(name: Option<&impl ToString>) -> String {
    name.map(ToString::to_string).unwrap_or_default()
}

fn hour_row(hour: &UsageHour) -> Result<hour::Model, StoreError> {
    Ok(hour::Model {
        allocation: hour.allocation.0,
        start_time: hour.start.0,
        end_time: hour.end.0,
        tenant: name(hour.charge.tenant.as_ref()),
        application: name(hour.charge.application.as_ref()),
        cluster: hour.charge.cluster.to_string(),
        record: serde_json::to_string(hour)?,
    })
}

async fn elsewhere<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, StoreError> + Send + 'static,
) -> Result<T, StoreError> {
    spawn_blocking(work).await?
}

impl Store {
    /// Brings the hours up to date with all that has been committed.
    pub async fn meter(&self) -> Result<(), StoreError> {
        let newest = journal::Entity::find().select_only().column(Version).order_by_desc(Version);
        let newest: Option<i64> = in_time(newest.into_tuple().one(&self.reader)).await?;
        let Some(newest) = newest else { return Ok(()) };
        loop {
            let sizes = journal::Entity::find().select_only().columns([Version, Changes]);
            let sizes = sizes.filter(Version.lte(newest)).order_by_asc(Version).limit(CHUNK as u64);
            let sizes: Vec<(i64, i64)> = in_time(sizes.into_tuple().all(&self.reader)).await?;
            let mut taken = 0;
            let chunk = sizes.iter().take_while(|(_, changes)| {
                taken += changes;
                taken - changes < CHUNK as i64
            });
            let Some((last, _)) = chunk.last() else { return Ok(()) };
            self.meter_up_to(*last).await?;
        }
    }

    /// Does nothing if another has taken any of the entries meanwhile.
    async fn meter_up_to(&self, last: i64) -> Result<(), StoreError> {
        let entries = journal::Entity::find().filter(Version.lte(last)).order_by_asc(Version);
        let entries = in_time(entries.all(&self.reader)).await?;
        let count = entries.len() as u64;
        let changes = elsewhere(move || {
            let parsed = entries.iter().map(|entry| serde_json::from_str(&entry.record));
            Ok(parsed.collect::<Result<Vec<Vec<ChargeChange>>, _>>()?.concat())
        });
        let changes = changes.await?;
        let Some(earliest) = changes.iter().map(|it| it.time.start_of_hour()).min() else {
            return Ok(());
        };
        let ids = Vec::from_iter(BTreeSet::from_iter(changes.iter().map(|it| it.allocation.0)));
        let mut stored = Vec::new();
        for ids in ids.chunks(CHUNK) {
            let own = hour::Entity::find().filter(Allocation.is_in(ids.to_vec()));
            let own = own.filter(EndTime.gte(earliest.0));
            stored.append(&mut self.hours(own).await?);
        }
        let rows = elsewhere(move || {
            let mut meter = Meter::new(stored);
            changes.into_iter().for_each(|change| meter.take(change));
            meter.into_changed().map(|hour| hour_row(&hour)).collect()
        });
        let rows = rows.await?;
        in_time(async {
            let transaction = self.begin().await?;
            let delete = journal::Entity::delete_many().filter(Version.lte(last));
            if delete.exec(&transaction).await?.rows_affected != count {
                return transaction.rollback().await;
            }
            upsert::<hour::Entity>(&transaction, rows).await?;
            transaction.commit().await
        })
        .await
    }

    async fn hours(&self, query: Select<hour::Entity>) -> Result<Vec<UsageHour>, StoreError> {
        let records = query.select_only().column(Record).into_tuple().all(&self.reader);
        let records: Vec<String> = in_time(records).await?;
        elsewhere(move || records.iter().map(|it| Ok(serde_json::from_str(it)?)).collect()).await
    }

    /// The next hours whose charges have not ended, by allocation. It is empty after the last.
    pub async fn open_hours(
        &self,
        after: Option<AllocationId>,
    ) -> Result<Vec<UsageHour>, StoreError> {
        let is_next =
            Condition::all().add(end_is("=")).add_option(after.map(|id| Allocation.gt(id.0)));
        let next = hour::Entity::find().filter(is_next).order_by_asc(Allocation);
        self.hours(next.limit(CHUNK as u64)).await
    }

    /// Gives `take` the hours that reach into a period, in order of tenant and application from
    /// `first`'s, until it returns false. The filter's pool is ignored.
    pub async fn scan_usage(
        &self,
        Filter { tenant, application, cluster, .. }: &Filter,
        Period { start, end }: Period,
        first: &UsageKey,
        mut take: impl FnMut(&UsageHour) -> bool,
    ) -> Result<(), StoreError> {
        let is_wanted = Condition::all()
            .add(StartTime.lt(end.0))
            .add(EndTime.gte(start.0))
            .add_option(tenant.as_ref().map(|it| Tenant.eq(it.as_str())))
            .add_option(application.as_ref().map(|it| Application.eq(it.as_str())))
            .add_option(cluster.as_ref().map(|it| Cluster.eq(it.as_str())));
        let order = [Tenant, Application, Allocation, StartTime];
        let mut after =
            (name(first.tenant.as_ref()), name(first.application.as_ref()), uuid::Uuid::nil(), 0);
        loop {
            let (tenant, application, allocation, start_time) = after;
            let place = [
                Expr::val(tenant),
                Expr::val(application),
                Expr::val(allocation),
                Expr::val(start_time),
            ];
            let is_next = Expr::tuple(order.map(Expr::col)).gt(Expr::tuple(place));
            let next = hour::Entity::find().filter(is_wanted.clone()).filter(is_next);
            let next = order.into_iter().fold(next, Select::order_by_asc).limit(CHUNK as u64);
            let hours = self.hours(next).await?;
            let wants_more = hours.iter().all(&mut take);
            let Some(last) = hours.get(CHUNK - 1).filter(|_| wants_more) else { return Ok(()) };
            let hour::Model { tenant, application, allocation, start_time, .. } = hour_row(last)?;
            after = (tenant, application, allocation, start_time);
        }
    }

    /// Deletes the hours that ended before `time`, and returns their number.
    pub async fn sweep_usage(&self, time: Timestamp) -> Result<u64, StoreError> {
        self.delete_all::<hour::Entity>(end_is("<").and(EndTime.lt(time.0))).await
    }
}
