//! How long the first page of a list takes, among a million rows.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use berth_proto::v1;

use crate::system::System;

const PAGE: usize = 50;
const TRIES: usize = 5;

/// The median time of the slowest list.
#[derive(Clone, Copy)]
pub(crate) struct Lists {
    pub(crate) rows: usize,
    pub(crate) one_filter: Duration,
    /// Each matches a tenth of the rows, and none matches both.
    pub(crate) two_filters: Duration,
}

/// By pool, tenant, cluster and application.
type Filter = [&'static str; 4];

const FILTERED: &str =
    "uuidv7(), 'cluster-' || n % 100, 'pool-' || n % 10, 'tenant-' || n % 10, 'app-' || n";

fn copies(table: &str, rows: usize) -> String {
    format!("FROM generate_series(1, {rows}) n, (SELECT * FROM {table} LIMIT 1) real")
}

/// Copies of a real one, as if each had just been released.
pub(crate) fn add_ended_allocations(system: &System, rows: usize) -> Result<()> {
    system.backing.postgres.query(&format!(
        "INSERT INTO allocations (id, cluster, pool, tenant, application, state, idle_since, record)
         SELECT id, cluster, pool, tenant, application, 'RELEASED', now, record::jsonb
             - 'hold' - 'request' || jsonb_build_object('id', id, 'state', 'RELEASED', 'end_time', now)
         FROM (SELECT {FILTERED}, (extract(epoch FROM now()) * 1000)::bigint, record {})
             AS copy (id, cluster, pool, tenant, application, now, record);
         ANALYZE",
        copies("allocations", rows),
    ))?;
    Ok(())
}

fn add_decisions(system: &System, rows: usize) -> Result<()> {
    system.backing.postgres.query(&format!(
        "INSERT INTO decisions (id, cluster, pool, tenant, application, outcome, body)
         SELECT {FILTERED}, 'placed', body {};
         ANALYZE",
        copies("decisions", rows),
    ))?;
    Ok(())
}

async fn median(found: usize, list: impl AsyncFn() -> Result<usize>) -> Result<Duration> {
    let mut times = Vec::new();
    for _ in 0..TRIES {
        let (start, listed) = (Instant::now(), list().await?);
        times.push(start.elapsed());
        ensure!(listed == found, "a list has {listed} rows, not {found}");
    }
    times.sort_unstable();
    Ok(times[TRIES / 2])
}

/// The slower of ListAllocations and ListDecisions.
async fn slower(system: &System, filter: Filter, found: usize) -> Result<Duration> {
    let (client, page_size) = (system.client()?, i32::try_from(PAGE)?);
    let allocations = async || {
        let [pool, tenant, cluster, application] = filter.map(Into::into);
        let request = v1::ListAllocationsRequest {
            page_size,
            pool,
            tenant,
            cluster,
            application,
            ..Default::default()
        };
        Ok(client.allocator().list_allocations(request).await?.into_inner().allocations.len())
    };
    let decisions = async || {
        let [pool, tenant, cluster, application] = filter.map(Into::into);
        let request = v1::ListDecisionsRequest {
            page_size,
            pool,
            tenant,
            cluster,
            application,
            ..Default::default()
        };
        Ok(client.allocator().list_decisions(request).await?.into_inner().decisions.len())
    };
    Ok(median(found, allocations).await?.max(median(found, decisions).await?))
}

/// The system must have an allocation.
pub(crate) async fn measure(system: &System, rows: usize) -> Result<Lists> {
    eprintln!("  adding {rows} allocations and decisions");
    add_ended_allocations(system, rows)?;
    add_decisions(system, rows)?;
    let mut one_filter = Duration::ZERO;
    for (filter, found) in [
        (["", "", "", ""], PAGE),
        (["pool-1", "", "", ""], PAGE),
        (["", "tenant-1", "", ""], PAGE),
        (["", "", "cluster-1", ""], PAGE),
        (["", "", "", "app-1"], 1),
        (["", "nobody", "", ""], 0),
    ] {
        one_filter = one_filter.max(slower(system, filter, found).await?);
    }
    let two_filters = slower(system, ["pool-1", "tenant-2", "", ""], 0).await?;
    Ok(Lists { rows, one_filter, two_filters })
}
