//! How soon an allocator serves after a stop, with much history or much work waiting.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use berth_proto::v1;
use berth_testkit::eventually;

use crate::lists;
use crate::load::{CALLERS, Limits};
use crate::system::{System, name_of};

const STARTS: usize = 5;
const PAUSE: Duration = Duration::from_millis(5);
/// A prober sends a cluster's observations a second apart, which would otherwise time the start.
const REST: Duration = Duration::from_secs(2);
const DEADLINE: Duration = Duration::from_mins(2);

#[derive(Clone, Copy)]
pub(crate) struct Start {
    pub(crate) first_answer: Duration,
    pub(crate) bytes: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct History {
    pub(crate) without: Start,
    pub(crate) with_receipts: Start,
    /// How many were added to the receipts.
    pub(crate) with_ended_allocations: (usize, Start),
}

#[derive(Clone, Copy)]
pub(crate) struct Expiry {
    pub(crate) holds: usize,
    pub(crate) first_answer: Duration,
    pub(crate) all_expired: Duration,
}

#[derive(Clone, Copy)]
pub(crate) struct Drain {
    pub(crate) allocations: usize,
    pub(crate) time: Duration,
    pub(crate) pages: usize,
    /// Of another caller's Allocate meanwhile.
    pub(crate) longest_wait: Duration,
}

impl System {
    fn query(&self, sql: &str) -> Result<String> {
        self.backing.postgres.query(sql)
    }

    /// Stops the allocator, runs `meanwhile`, and starts another. Returns when that was started,
    /// once it has granted an Allocate.
    async fn restart(&mut self, meanwhile: &str) -> Result<Instant> {
        self.leader.service.stop().await?;
        self.query(meanwhile)?;
        let start = Instant::now();
        self.leader = self.backing.allocator("/healthz").await?;
        self.load.turn_to(&self.leader.address).await?;
        let granted = tokio::time::timeout(DEADLINE, self.load.insist(0, PAUSE)).await;
        granted.context("the new allocator granted nothing")??;
        Ok(start)
    }

    async fn start_after(&mut self, meanwhile: &str) -> Result<Start> {
        tokio::time::sleep(REST).await;
        let start = self.restart(&format!("{meanwhile}; CHECKPOINT")).await?;
        // A call that must look among the receipts.
        let name = format!("pool-{}", self.load.live());
        let pool =
            v1::Pool { name: name.clone(), clusters: vec![name_of(0)], ..Default::default() };
        let request = v1::CreatePoolRequest { pool: Some(pool), request_id: name };
        self.client()?.pools().create_pool(request).await?;
        let first_answer = start.elapsed();
        self.until_healthy().await?;
        Ok(Start { first_answer, bytes: self.leader.service.peak_memory()? })
    }
}

fn median(what: &str, starts: &[Start]) -> Start {
    let (mut times, mut sizes): (Vec<_>, Vec<_>) =
        starts.iter().map(|it| (it.first_answer, it.bytes)).unzip();
    eprintln!("  with {what}: {times:.0?}");
    times.sort_unstable();
    sizes.sort_unstable();
    Start { first_answer: times[STARTS / 2], bytes: sizes[STARTS / 2] }
}

/// Starts with and without the receipts take turns, so that both find the prober as busy.
pub(crate) async fn history(system: &mut System, receipts: usize, ended: usize) -> Result<History> {
    eprintln!("  adding {receipts} receipts");
    // Of the last 23 hours, and about as large as the reply to a confirmation.
    system.query(&format!(
        "CREATE TABLE aside (LIKE receipts INCLUDING ALL);
         INSERT INTO aside (method, request_id, digest, reply, create_time)
         SELECT 'ConfirmAllocation', md5(n::text), n, convert_to(repeat('x', 400), 'UTF8'),
             (extract(epoch FROM now()) - 82800.0 * ({receipts} - n) / {receipts}) * 1000
         FROM generate_series(1, {receipts}) n;
         ANALYZE"
    ))?;
    let swap = "ALTER TABLE receipts RENAME TO swapped; ALTER TABLE aside RENAME TO receipts;
        ALTER TABLE swapped RENAME TO aside";
    let (mut with, mut without, mut with_both) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..STARTS {
        with.push(system.start_after(swap).await?);
        without.push(system.start_after(swap).await?);
    }
    eprintln!("  adding {ended} ended allocations");
    lists::add_ended_allocations(system, ended)?;
    for number in 0..STARTS {
        with_both.push(system.start_after(if number == 0 { swap } else { "" }).await?);
    }
    Ok(History {
        without: median("no history", &without),
        with_receipts: median("the receipts", &with),
        with_ended_allocations: (ended, median("ended allocations too", &with_both)),
    })
}

pub(crate) async fn expiry(system: &mut System) -> Result<Expiry> {
    let holds = system.load.live();
    let run_out = r#"UPDATE allocations SET record = regexp_replace(record, '"expire_time":\d+', '"expire_time":1')"#;
    let start = system.restart(run_out).await?;
    let first_answer = start.elapsed();
    eventually(async || {
        let live = system.live().await?;
        ensure!(live == 1, "{live} allocations are live");
        Ok(())
    })
    .await?;
    let all_expired = start.elapsed();
    let stored = system.query("SELECT count(*) FROM allocations WHERE state = 'EXPIRED'")?;
    ensure!(stored.trim() == holds.to_string(), "{stored} of {holds} are stored as expired");
    Ok(Expiry { holds, first_answer, all_expired })
}

/// The fleet must have two clusters.
pub(crate) async fn drain(system: &System, allocations: usize) -> Result<Drain> {
    let mut clusters = system.client()?.clusters();
    let mut set_state = async |state: v1::ClusterState| {
        let cluster = v1::Cluster { name: name_of(1), state: state.into(), ..Default::default() };
        let request = v1::UpdateClusterRequest { cluster: Some(cluster), ..Default::default() };
        clusters.update_cluster(request).await
    };
    set_state(v1::ClusterState::Maintenance).await?;
    system.load.run(CALLERS, Limits { time: DEADLINE, calls: allocations }).await?;
    set_state(v1::ClusterState::Active).await?;

    let mut request = v1::DrainClusterRequest { name: name_of(0), ..Default::default() };
    let (start, mut longest_wait) = (Instant::now(), Duration::ZERO);
    let another_caller = async {
        loop {
            tokio::time::sleep(PAUSE).await;
            let call = system.load.run(1, Limits { time: DEADLINE, calls: 1 }).await?;
            longest_wait = longest_wait.max(call.time);
        }
    };
    let mut page = tokio::select! {
        first = clusters.drain_cluster(request.clone()) => first?.into_inner(),
        failed = another_caller => return failed,
    };
    let (time, mut pages, mut placed) = (start.elapsed(), 1, 0);
    loop {
        placed += page.reassignments.iter().filter(|it| it.replacement.is_some()).count();
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            ensure!(placed == allocations, "{placed} of {allocations} have a replacement");
            return Ok(Drain { allocations, time, pages, longest_wait });
        }
        (page, pages) = (clusters.drain_cluster(request.clone()).await?.into_inner(), pages + 1);
    }
}
