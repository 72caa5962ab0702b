//! Allocate beside a long queue, and how fast that queue is served when room appears.
//!
//! The waiters want ephemeral storage, all of which one allocation on each cluster holds. So they
//! wait for the very nodes that Allocate fills, and each release there is news to the queue.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use berth_proto::v1;
use futures::future::try_join_all;
use tokio::time::{interval, sleep};

use crate::load::{CALLERS, Limits, Run};
use crate::system::{System, name_of};

const SCARCE: &str = "ephemeral-storage";
const OF_A_NODE: &str = "500Gi";
const TENANTS: usize = 20;
const RELEASE_EVERY: Duration = Duration::from_millis(10);
const POLL: Duration = Duration::from_millis(50);
/// The queue is stuck if it admits nobody for this long.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub(crate) struct Queue {
    waiters: usize,
    /// Allocate, with none waiting and with all of them.
    pub(crate) without: Run,
    pub(crate) with: Run,
    /// From the first release of the room that they wait for.
    last_admission: Duration,
}

impl Queue {
    pub(crate) fn admission_rate(&self) -> f64 {
        self.waiters as f64 / self.last_admission.as_secs_f64()
    }
}

async fn block(system: &System) -> Result<Vec<String>> {
    let (client, replicas) = (&system.client()?, Some(i32::try_from(system.size.nodes)?));
    let block = |cluster| async move {
        let requests = [(SCARCE.into(), OF_A_NODE.into())].into();
        let request = v1::AllocateRequest {
            cluster_selector: format!("name={}", name_of(cluster)),
            components: vec![v1::Component { replicas, requests, ..Default::default() }],
            ..Default::default()
        };
        let reply = client.allocator().allocate(request).await?.into_inner();
        anyhow::Ok(reply.allocation.context("no allocation")?.id)
    };
    try_join_all((0..system.size.clusters).map(block)).await
}

/// Hardly any two are alike, so that nothing learnt of one serves for another.
async fn line_up(system: &System, waiters: usize) -> Result<()> {
    let (client, sent) = (&system.client()?, &Cell::new(0));
    let dice = &RefCell::new(fastrand::Rng::with_seed(2));
    let caller = |_| async move {
        while sent.get() < waiters {
            let number = sent.replace(sent.get() + 1);
            let v1::AllocateRequest { application, mut components, request_id, .. } =
                system.load.request();
            let (mebibytes, priority) = {
                let mut dice = dice.borrow_mut();
                (dice.u32(1024..=10_240), dice.i32(0..3))
            };
            components[0].requests.insert(SCARCE.into(), format!("{mebibytes}Mi"));
            let request = v1::ApplyPlacementRequest {
                tenant: format!("tenant-{}", number % TENANTS),
                name: application,
                spec: Some(v1::PlacementSpec { components, priority, ..Default::default() }),
                request_id,
                ..Default::default()
            };
            let reply = client.placements().apply_placement(request).await?.into_inner();
            let state = reply.placement.context("no placement")?.state();
            ensure!(state == v1::PlacementState::Waiting, "a waiter is {state:?}");
        }
        Ok(())
    };
    try_join_all((0..CALLERS).map(caller)).await.map(drop)
}

/// With releases meanwhile, since a queue has nothing to do while room only shrinks.
async fn allocate(system: &System, limits: Limits) -> Result<Run> {
    let is_over = Cell::new(false);
    let release = async {
        let mut ticks = interval(RELEASE_EVERY);
        while !is_over.get() {
            ticks.tick().await;
            system.load.release_oldest().await?;
        }
        Ok(())
    };
    let allocate = async { system.load.run(CALLERS, limits).await.inspect(|_| is_over.set(true)) };
    Ok(tokio::try_join!(allocate, release)?.0)
}

/// Returns when the first and the last had been admitted.
async fn make_room(
    system: &System,
    blockers: Vec<String>,
    waiters: usize,
) -> Result<[Duration; 2]> {
    let (client, start) = (&system.client()?, Instant::now());
    let release = |id| async move {
        let request = v1::ReleaseAllocationRequest { id, ..Default::default() };
        client.allocator().release_allocation(request).await
    };
    try_join_all(blockers.into_iter().map(release)).await?;
    let (mut first, mut admitted, mut progress) = (None, 0, Instant::now());
    while admitted < waiters {
        sleep(POLL).await;
        let now = system.live().await? - system.load.live();
        if std::mem::replace(&mut admitted, now) < now {
            (first, progress) = (first.or(Some(start.elapsed())), Instant::now());
        }
        ensure!(progress.elapsed() < PATIENCE, "only {admitted} of {waiters} were admitted");
    }
    let last = start.elapsed();
    let queued = v1::ListPlacementsRequest { queued: true, ..Default::default() };
    let left = client.placements().list_placements(queued).await?.into_inner().placements.len();
    ensure!((admitted, left) == (waiters, 0), "{admitted} were admitted, and {left} still wait");
    Ok([first.unwrap_or(last), last])
}

pub(crate) async fn measure(system: &System, waiters: usize, limits: Limits) -> Result<Queue> {
    let blockers = block(system).await?;
    let (without, start) = (allocate(system, limits).await?, Instant::now());
    line_up(system, waiters).await?;
    let (filling, with) = (start.elapsed(), allocate(system, limits).await?);
    let [first_admission, last_admission] = make_room(system, blockers, waiters).await?;
    let queue = Queue { waiters, without, with, last_admission };
    eprintln!(
        "  Allocate: {:.0} a second (p99 {:.1?}), and {:.0} (p99 {:.1?}) with {waiters} waiting\n    \
         applied in {filling:.1?}; admitted at {:.0} a second, the first after {first_admission:.0?}",
        without.rate(),
        without.p99,
        with.rate(),
        with.p99,
        queue.admission_rate(),
    );
    Ok(queue)
}
