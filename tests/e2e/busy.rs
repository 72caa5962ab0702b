//! What keeps a busy fleet cheap. `./dev bench busy stalls` measures it.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use berth_proto::v1::*;
use berth_testkit::stub_fleet::{FleetSize, StubFleet, StubPod};
use tokio::time::{sleep, timeout};

use crate::calls::*;
use crate::deployment::{Berth, Mode};

const NODES: usize = 200;

async fn start() -> Result<(Berth, StubFleet)> {
    let fleet = StubFleet::start_with_tls(FleetSize { clusters: 1, nodes: NODES, pods: 0 })?;
    let berth = Berth::start(Mode::Separate).await?;
    berth.register_with(cluster("a"), fleet.kubeconfig(0).to_string()).await?;
    requested_becomes(&berth, 0).await?;
    Ok((berth, fleet))
}

async fn requested_becomes(berth: &Berth, cores: i64) -> Result<()> {
    berth.millicores_become("a", [cores, 0, 64 * NODES as i64 - cores].map(|it| it * 1000)).await
}

/// How many reports in Redis are large enough to have every node.
fn whole_observations(berth: &Berth) -> Result<usize> {
    let script = "local count = 0
        for _, entry in ipairs(redis.call('XRANGE', KEYS[1], '-', '+')) do
            if #entry[2][2] > 10000 then count = count + 1 end
        end
        return count";
    let redis = &berth.backing.as_ref().context("no Redis")?.1;
    Ok(redis.command(&["EVAL", script, "1", "berth:observations"])?.trim().parse()?)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_cluster_is_sent_whole_at_first_and_then_only_its_changes() -> Result<()> {
    let (berth, fleet) = start().await?;
    let pod = |cores: usize| {
        let (name, namespace) = (format!("pod-{cores}"), "default".into());
        [StubPod {
            name,
            namespace,
            cpu: cores.to_string(),
            node: Some(cores),
            ..Default::default()
        }]
    };
    fleet.add_pods(0, &pod(1));
    requested_becomes(&berth, 1).await?;
    let at_first = whole_observations(&berth)?;
    assert!(at_first > 0);

    fleet.add_pods(0, &pod(2));
    requested_becomes(&berth, 3).await?;
    fleet.delete_pods(0, &pod(1));
    requested_becomes(&berth, 2).await?;
    assert!(whole_observations(&berth)? <= at_first);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn large_allocations_all_reach_a_list_a_quick_watcher_and_one_that_falls_behind() -> Result<()>
{
    const COUNT: usize = 50;
    let (berth, _fleet) = start().await?;
    let watch = async || {
        let client = berth_proto::Client::new(&berth.address.to_string())?;
        anyhow::Ok(
            client
                .allocator()
                .watch_allocations(WatchAllocationsRequest::default())
                .await?
                .into_inner(),
        )
    };
    let read = async |mut stream: tonic::Streaming<WatchAllocationsResponse>| {
        let mut ids = BTreeSet::new();
        while ids.len() < COUNT {
            ids.extend(stream.message().await?.context("it ended")?.allocation.map(|it| it.id));
        }
        anyhow::Ok(ids)
    };
    let toleration = |number| Toleration {
        key: format!("{0}.{0}/{number}", "x".repeat(60)),
        ..Default::default()
    };
    let part = |number| Component {
        name: format!("part-{number}"),
        tolerations: (0..64).map(toleration).collect(),
        ..component(1, "10m", "1Mi")
    };
    let request = AllocateRequest { components: (0..25).map(part).collect(), ..Default::default() };
    let allocate = async {
        let mut ids = BTreeSet::new();
        for _ in 0..COUNT {
            ids.insert(berth.allocate(request.clone()).await?.id);
            // So that each is read by itself, and the slow watcher misses more reads than are kept.
            sleep(Duration::from_millis(100)).await;
        }
        anyhow::Ok(ids)
    };

    let (quick, slow, patience) = (watch().await?, watch().await?, Duration::from_secs(90));
    let (made, seen) =
        timeout(patience, async { tokio::try_join!(allocate, read(quick)) }).await??;
    assert_eq!((&seen, &timeout(patience, read(slow)).await??), (&made, &made));
    let listed =
        berth.allocations(ListAllocationsRequest { page_size: 1000, ..Default::default() }).await?;
    assert!(listed.into_iter().map(|it| it.id).eq(made.into_iter().rev()));
    Ok(())
}
