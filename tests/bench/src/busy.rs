//! Plain calls on the quiet fleet, and on the same fleet with a large, busy cluster among it.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use berth_proto::{Client, v1};
use berth_testkit::stub_fleet::StubPod;
use futures::future::try_join_all;
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::large::{Large, SMALL, pending_jobs};
use crate::load::Run;
use crate::service::cpu_time;
use crate::stalls::{self, Measure, Stalls};
use crate::system::{System, name_of};
use crate::{Options, chart};

pub(crate) const CALLS_A_SECOND: u32 = 1000;
const WATCHERS: usize = 200;
const DEPLOYERS: usize = 4;
/// Each deployer makes its four calls this often.
const DEPLOY_EVERY: Duration = Duration::from_millis(400);
/// A pod comes and another goes, which makes a hundred changes a second.
const CHURN_EVERY: Duration = Duration::from_millis(20);
const CHURNING: usize = 500;
/// Half of them come just after a report, and so wait the longest for the next.
const FRESHNESS_SAMPLES: usize = 10;

#[derive(Clone, Copy)]
pub(crate) struct Busy {
    pub(crate) quiet: Run,
    pub(crate) busy: Run,
    /// The longest from a pod's creation on a small cluster until the API shows it.
    pub(crate) freshness: Duration,
    /// The longest wait of a plain call during each stall.
    pub(crate) waits: Stalls<Duration>,
    /// What Redis holds at the end of the busy run.
    pub(crate) redis_bytes: u64,
}

pub(crate) async fn measure(system: &System, options: &Options) -> Result<Busy> {
    let length = Duration::from_secs(2 * options.seconds);
    let quiet = paced(system, "on the quiet fleet", length).await?;
    let large = Large::register(system, "large", options.scale).await?;
    large.add(&pending_jobs(options.scaled(30_000), "4")).await?;
    let measures = async {
        // Until Redis has dropped the whole observations of the start.
        sleep(Duration::from_secs(3 * options.seconds)).await;
        let busy = paced(system, "on the busy fleet", length).await?;
        let redis_bytes = system.backing.redis_bytes()?;
        let (freshness, _) = system.load.paced(CALLS_A_SECOND, freshness(system)).await?;
        let watchers = options.scaled(1000) - options.scaled(WATCHERS as u32);
        let waits = stalls::provoke(system, options.scale, watchers, Measure::LongestWait).await?;
        Ok(Busy { quiet, busy, freshness, waits, redis_bytes })
    };
    let client = &system.client()?;
    let watchers = (0..options.scaled(WATCHERS as u32)).map(|number| {
        let cluster = name_of(number % system.size.clusters);
        stalls::watch(client, v1::WatchAllocationsRequest { cluster, ..Default::default() })
    });
    let deployers = try_join_all((0..DEPLOYERS).map(|number| deploy(client, number, &large)));
    tokio::select! {
        measured = measures => measured,
        never = churn(&large) => match never {},
        Err(error) = try_join_all(watchers) => Err(error.context("a watch failed")),
        Err(error) = deployers => Err(error.context("a deploy failed")),
    }
}

async fn paced(system: &System, what: &str, length: Duration) -> Result<Run> {
    let used = || anyhow::Ok([cpu_time(system.leader.service.pid)?, cpu_time(system.prober.pid)?]);
    let wait = async {
        sleep(length).await;
        Ok(())
    };
    let (before, ((), run), after) =
        (used()?, system.load.paced(CALLS_A_SECOND, wait).await?, used()?);
    let [allocator, prober] = [0, 1].map(|it| (after[it] - before[it]).div_duration_f64(run.time));
    eprintln!(
        "  {what}: {:.0} a second, median {:.2?}, p99 {:.2?}, longest {:.0?}\n    \
         cores: allocator {allocator:.2}, prober {prober:.2}",
        run.rate(),
        run.median,
        run.p99,
        run.longest,
    );
    Ok(run)
}

async fn churn(large: &Large) -> Infallible {
    let pod = |number: usize| {
        let workload = format!("churn-{}", number / 3);
        [StubPod {
            name: format!("churn-{number}"),
            namespace: format!("team-{}", number / 3 % 100),
            labels: vec![("app".into(), workload.clone())],
            cpu: "100m".into(),
            node: Some(number * 7 % large.nodes),
            owner: Some(("ReplicaSet", workload)),
        }]
    };
    let (mut ticks, mut number) = (interval(CHURN_EVERY), CHURNING);
    large.fleet.add_pods(large.number, &Vec::from_iter((0..CHURNING).flat_map(pod)));
    loop {
        ticks.tick().await;
        large.fleet.add_pods(large.number, &pod(number));
        large.fleet.delete_pods(large.number, &pod(number - CHURNING));
        number += 1;
    }
}

/// Allocates a chart, and confirms, resizes and releases it, again and again. Every other deployer
/// goes to the large cluster.
async fn deploy(client: &Client, deployer: usize, large: &Large) -> Result<Infallible> {
    let selector = if deployer.is_multiple_of(2) { large.selector() } else { SMALL.into() };
    sleep(DEPLOY_EVERY.mul_f64(deployer as f64 / DEPLOYERS as f64)).await;
    let (mut ticks, mut allocator, mut number) = (interval(DEPLOY_EVERY), client.allocator(), 0);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        number += 1;
        let release = format!("shop-{deployer}-{number}");
        let key = |call| format!("{release}-{call}");
        let request = v1::AllocateRequest {
            request_id: key("allocate"),
            application: release.clone(),
            namespace: release.clone(),
            manifests: chart::render(&release, 3),
            cluster_selector: selector.clone(),
            ..Default::default()
        };
        let id =
            allocator.allocate(request).await?.into_inner().allocation.context("no allocation")?.id;
        let request = v1::ConfirmAllocationRequest {
            id: id.clone(),
            request_id: key("confirm"),
            ..Default::default()
        };
        allocator.confirm_allocation(request).await?;
        let (request_id, manifests) = (key("resize"), chart::render(&release, 4));
        allocator
            .resize_allocation(v1::ResizeAllocationRequest {
                id: id.clone(),
                request_id,
                manifests,
                ..Default::default()
            })
            .await?;
        allocator
            .release_allocation(v1::ReleaseAllocationRequest { id, request_id: key("release") })
            .await?;
    }
}

async fn freshness(system: &System) -> Result<Duration> {
    let (client, mut longest) = (system.client()?, Duration::ZERO);
    for sample in 0..FRESHNESS_SAMPLES {
        let (cluster, name) = (sample / 2 % system.size.clusters, format!("sample-{sample}"));
        let pods = async || {
            let request = v1::GetClusterResourcesRequest { name: name_of(cluster) };
            let total = client.clusters().get_cluster_resources(request).await?.into_inner().total;
            anyhow::Ok(total.and_then(|total| total.requested).map_or(0, |all| all.pods))
        };
        let pod = StubPod {
            name,
            namespace: "team-0".into(),
            cpu: "100m".into(),
            node: Some(0),
            ..Default::default()
        };
        let (before, start) = (pods().await?, Instant::now());
        system.fleet.add_pods(cluster, &[pod]);
        while pods().await? == before {
            anyhow::ensure!(start.elapsed() < Duration::from_mins(1), "a new pod was not seen");
            sleep(Duration::from_millis(10)).await;
        }
        longest = longest.max(start.elapsed());
    }
    Ok(longest)
}
