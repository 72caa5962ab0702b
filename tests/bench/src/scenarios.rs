//! What is measured, in which order, and on which fleet.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use berth_testkit::stub_fleet::{FleetSize, StubFleet};

use crate::busy::{self, Busy};
use crate::load::{CALLERS, Limits, Run};
use crate::report::{Figures, Growth, Stampede};
use crate::service::cpu_time;
use crate::stalls::{self, Measure};
use crate::system::System;
use crate::{Options, capacity, floor, lists, outages, queue};

const WARM_UP_CALLS_PER_CLUSTER: usize = 10;
const PAIRS: usize = 5;
const QUEUES: usize = 3;
const TAKEOVER_PAUSE: Duration = Duration::from_millis(20);
const TAKEOVER_DEADLINE: Duration = Duration::from_mins(2);
/// A node's cores reach the admission threshold at about 80 allocations.
const ROOM_PER_NODE: usize = 60;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Scenario {
    /// The floor, and then 1 and 64 callers on 100 clusters
    Rate,
    /// The rate after 200,000 live allocations
    Growth,
    /// The leader is killed, with 200,000 live allocations
    Takeover,
    /// The rate and the prober's memory, on 1,000 clusters
    Wide,
    /// The allocator's memory, when 20,000 callers come at once
    Overload,
    /// Lists, among a million allocations and as many decisions
    Lists,
    /// An allocator's start, with no history and with 8 million receipts
    History,
    /// A start after 190,000 holds have run out, and a drain of 60,000 allocations
    Backlog,
    /// Plain calls beside a large, busy cluster, and during each input that could stall them
    Busy,
    /// The processor time of those inputs, at a tenth of their size and at their size
    Stalls,
    /// The rate with 100,000 placements waiting, and that at which they are admitted
    Queue,
    /// A simulated loss, an estimate and usage, on 1,000 clusters with 200,000 live allocations
    Capacity,
}

impl Options {
    fn wants(&self, scenario: Scenario) -> bool {
        self.scenarios.is_empty() || self.scenarios.contains(&scenario)
    }

    pub(crate) fn scaled(&self, count: u32) -> usize {
        (f64::from(count) * self.scale).round() as usize
    }

    pub(crate) fn usual_fleet(&self) -> FleetSize {
        FleetSize { clusters: self.scaled(100), nodes: 50, pods: 1000 }
    }

    pub(crate) fn wide_fleet(&self) -> FleetSize {
        FleetSize { clusters: self.scaled(1000), nodes: 100, pods: 1000 }
    }

    pub(crate) fn many_receipts(&self) -> usize {
        self.scaled(8_000_000)
    }

    pub(crate) fn many_live(&self) -> usize {
        self.scaled(200_000)
    }

    /// Few enough calls that a run and the one it is compared with are far apart in live
    /// allocations, and that neither fills the fleet.
    fn limits(&self) -> Limits {
        Limits { time: Duration::from_secs(self.seconds), calls: self.many_live() / 2 }
    }
}

/// Work that has servers to itself.
#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Floor,
    /// The rate that `Rate`, `Growth` and `Wide` are all judged by, and the rest of the first two.
    Usual,
    Takeover,
    Wide,
    Overload,
    Lists,
    History,
    Expiry,
    Drain,
    Busy,
    Stalls,
    Queue,
    Capacity,
    /// The rate again, in turns with another build.
    Beside,
}

pub(crate) fn stages(options: &Options) -> impl Iterator<Item = Stage> {
    use Scenario::{
        Backlog, Busy, Capacity, Growth, History, Lists, Overload, Queue, Rate, Stalls, Takeover,
        Wide,
    };
    let needs: [(Stage, &[Scenario]); 14] = [
        (Stage::Floor, &[Rate]),
        (Stage::Usual, &[Rate, Growth, Wide]),
        (Stage::Beside, if options.beside.is_some() { &[Rate] } else { &[] }),
        (Stage::Queue, &[Queue]),
        (Stage::Busy, &[Busy]),
        (Stage::Stalls, &[Stalls]),
        (Stage::Takeover, &[Takeover]),
        (Stage::Wide, &[Wide]),
        (Stage::Capacity, &[Capacity]),
        (Stage::Overload, &[Overload]),
        (Stage::Lists, &[Lists]),
        (Stage::Expiry, &[Backlog]),
        (Stage::Drain, &[Backlog]),
        (Stage::History, &[History]),
    ];
    let wanted = needs.into_iter().filter(|(_, all)| all.iter().any(|one| options.wants(*one)));
    wanted.map(|(stage, _)| stage)
}

impl Stage {
    /// Returns the Berth that it ran on, still running.
    pub(crate) async fn run(
        self,
        options: &Options,
        figures: &mut Figures,
    ) -> Result<Option<System>> {
        let size = match self {
            Self::Floor => {
                eprintln!("measuring the floor with pgbench");
                figures.floor = Some(floor::measure(options.seconds).await?);
                return Ok(None);
            }
            Self::Beside => {
                return beside(options).await.map(|it| figures.beside = it).and(Ok(None));
            }
            Self::Busy => {
                return busy_fleet(options).await.map(|it| figures.busy = Some(it)).and(Ok(None));
            }
            Self::Stalls => {
                return growth(options).await.map(|it| figures.growth = Some(it)).and(Ok(None));
            }
            Self::Queue => {
                return queues(options).await.map(|it| figures.queues = it).and(Ok(None));
            }
            Self::Wide | Self::Capacity => options.wide_fleet(),
            Self::Drain => FleetSize { clusters: 2, nodes: options.scaled(2000), pods: 0 },
            _ => options.usual_fleet(),
        };
        let mut system = System::start(size).await?;
        let outcome = match self {
            Self::Wide => wide(&system, options, figures).await,
            Self::Capacity => questions(&system, options, figures).await,
            Self::Takeover => takeover(&mut system, options, figures).await,
            Self::Overload => overload(&system, options, figures).await,
            Self::Lists => many_rows(&system, options, figures).await,
            Self::History => history(&mut system, options, figures).await,
            Self::Expiry => expiry(&mut system, options, figures).await,
            Self::Drain => outages::drain(&system, options.scaled(60_000))
                .await
                .map(|it| figures.drain = Some(it)),
            _ => usual(&system, options, figures).await,
        };
        system.explain(outcome)?;
        // These have changed which allocations are live, and have checked that themselves.
        if matches!(self, Self::Expiry | Self::Drain) {
            return Ok(None);
        }
        system.explain(system.check_live().await)?;
        Ok(Some(system))
    }
}

async fn usual(system: &System, options: &Options, figures: &mut Figures) -> Result<()> {
    warm_up(system).await?;
    if options.wants(Scenario::Rate) {
        let limits = Limits { calls: options.many_live() / 20, ..options.limits() };
        figures.alone = Some(measure(system, "one caller", 1, limits).await?);
    }
    figures.usual = Some(measure(system, "at the start", CALLERS, options.limits()).await?);
    if options.wants(Scenario::Growth) {
        fill(system, options.many_live()).await?;
        figures.grown = Some(measure(system, "when grown", CALLERS, options.limits()).await?);
    }
    Ok(())
}

/// The rates of this build and of the other, in the pair of runs whose ratio is the median.
async fn beside(options: &Options) -> Result<Option<[f64; 2]>> {
    let rate = async |programs: Option<&Path>, what| {
        let size = options.usual_fleet();
        let system = System::start_on(StubFleet::start(size)?, size, programs).await?;
        system.explain(warm_up(&system).await)?;
        system
            .explain(measure(&system, what, CALLERS, options.limits()).await)
            .map(|run| run.rate())
    };
    let mut pairs = Vec::new();
    for _ in 0..PAIRS {
        let other = rate(options.beside.as_deref(), "the other build").await?;
        pairs.push([rate(None, "this build").await?, other]);
    }
    pairs.sort_by(|[a, b], [c, d]| (a / b).total_cmp(&(c / d)));
    Ok(pairs.get(PAIRS / 2).copied())
}

/// Each has servers of its own.
async fn queues(options: &Options) -> Result<Vec<queue::Queue>> {
    let mut queues = Vec::new();
    for _ in 0..QUEUES {
        let system = System::start(options.usual_fleet()).await?;
        system.explain(warm_up(&system).await)?;
        let measured = queue::measure(&system, options.scaled(100_000), options.limits()).await;
        queues.push(system.explain(measured)?);
    }
    Ok(queues)
}

async fn busy_fleet(options: &Options) -> Result<Busy> {
    let size = options.usual_fleet();
    let system = System::start_on(StubFleet::start_with_tls(size)?, size, None).await?;
    system.explain(warm_up(&system).await)?;
    system.explain(busy::measure(&system, options).await)
}

/// Nothing else goes on, so that the processor time is theirs.
async fn growth(options: &Options) -> Result<Growth> {
    let costs = Cell::default();
    let cpu_times = async |scale: f64| {
        let system = System::start(FleetSize { clusters: 1, ..options.usual_fleet() }).await?;
        let watchers = (1000.0 * scale).round() as usize;
        system.explain(stalls::provoke(&system, scale, watchers, Measure::CpuTime(&costs)).await)
    };
    let (tenth, whole) = (cpu_times(options.scale / 10.0).await?, cpu_times(options.scale).await?);
    Ok(Growth { tenth, whole, costs: costs.get() })
}

async fn wide(system: &System, options: &Options, figures: &mut Figures) -> Result<()> {
    warm_up(system).await?;
    figures.wide = Some(measure(system, "on the wide fleet", CALLERS, options.limits()).await?);
    figures.prober_bytes = Some(system.prober.peak_memory()?);
    Ok(())
}

async fn questions(system: &System, options: &Options, figures: &mut Figures) -> Result<()> {
    fill(system, options.many_live()).await?;
    figures.capacity = Some(capacity::measure(system).await?);
    Ok(())
}

async fn takeover(system: &mut System, options: &Options, figures: &mut Figures) -> Result<()> {
    let standby = system.backing.allocator("/healthz").await?;
    fill(system, options.many_live()).await?;
    system.load.turn_to(&standby.address).await?;
    let killed = Instant::now();
    drop(std::mem::replace(&mut system.leader, standby));
    let granted =
        tokio::time::timeout(TAKEOVER_DEADLINE, system.load.insist(0, TAKEOVER_PAUSE)).await;
    granted.context("the standby did not take over")??;
    figures.takeover = Some(killed.elapsed());
    system.until_healthy().await
}

async fn overload(system: &System, options: &Options, figures: &mut Figures) -> Result<()> {
    warm_up(system).await?;
    let (callers, allocator) = (options.scaled(20_000), &system.leader.service);
    let (bytes_before, start) = (allocator.peak_memory()?, Instant::now());
    let (shed, time) = (system.load.stampede(callers).await?, start.elapsed());
    let bytes = allocator.peak_memory()?;
    figures.stampede = Some(Stampede { callers, shed, time, bytes_before, bytes });
    Ok(())
}

async fn many_rows(system: &System, options: &Options, figures: &mut Figures) -> Result<()> {
    warm_up(system).await?;
    figures.lists = Some(lists::measure(system, options.scaled(1_000_000)).await?);
    Ok(())
}

async fn history(system: &mut System, options: &Options, figures: &mut Figures) -> Result<()> {
    let (receipts, ended) = (options.many_receipts(), options.scaled(1_000_000));
    figures.history = Some(outages::history(system, receipts, ended).await?);
    Ok(())
}

async fn expiry(system: &mut System, options: &Options, figures: &mut Figures) -> Result<()> {
    fill(system, options.scaled(190_000)).await?;
    figures.expiry = Some(outages::expiry(system).await?);
    Ok(())
}

/// Opens the connections, and has the database prepare its statements.
async fn warm_up(system: &System) -> Result<()> {
    let calls = WARM_UP_CALLS_PER_CLUSTER * system.size.clusters;
    system.load.run(CALLERS, Limits { time: Duration::from_secs(1), calls }).await.map(drop)
}

async fn fill(system: &System, live: usize) -> Result<()> {
    while let calls @ 1.. = live.saturating_sub(system.load.live()) {
        measure(system, "filling", CALLERS, Limits { time: Duration::from_secs(10), calls })
            .await?;
    }
    Ok(())
}

/// Runs the callers, and says where the processor time went. The rest of it is PostgreSQL's.
async fn measure(system: &System, what: &str, callers: usize, limits: Limits) -> Result<Run> {
    let pids = [system.leader.service.pid, system.prober.pid, std::process::id()];
    let used = || pids.into_iter().map(cpu_time).collect::<Result<Vec<_>>>();
    let before = used()?;
    let run = system.load.run(callers, limits).await?;
    let after = used()?;
    let [allocator, prober, harness] =
        [0, 1, 2].map(|index| (after[index] - before[index]).div_f64(run.calls as f64));
    eprintln!(
        "  {what}: {:.0} a second for {:.1?}, median {:.2?}, p99 {:.2?}; {} live\n    \
         cpu a call: allocator {allocator:.0?}, prober {prober:.0?}, callers and stub {harness:.0?}",
        run.rate(),
        run.time,
        run.median,
        run.p99,
        system.load.live(),
    );
    Ok(run)
}

/// Allocates without end, and makes room whenever the fleet is nearly full.
pub(crate) async fn keep_busy(system: &System, options: &Options) -> Result<()> {
    eprintln!("\nunder load until Ctrl-C");
    for (name, service) in [("allocator", &system.leader.service), ("prober", &system.prober)] {
        eprintln!("  {name}: process {}, http://{}/metrics", service.pid, service.http);
    }
    eprintln!("  gRPC: {}", system.leader.address);
    eprintln!("  database: {}", system.backing.postgres.url());
    eprintln!("  logs: {}", system.backing.folder.path().display());
    let room = ROOM_PER_NODE * system.size.clusters * system.size.nodes;
    loop {
        match room.saturating_sub(system.load.live()) {
            0 => {
                eprintln!(
                    "  the fleet is nearly full: releasing half, which is not Allocate's load"
                );
                system.explain(system.load.release_down_to(room / 2).await)?;
            }
            calls => {
                let limits = Limits { calls, ..options.limits() };
                system.explain(measure(system, "kept", CALLERS, limits).await)?;
            }
        }
    }
}
