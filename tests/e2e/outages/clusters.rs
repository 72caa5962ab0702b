//! A cluster that throttles Berth, or fails for a while.

use berth_testkit::members::Front;
use berth_testkit::{ControlPlane, NodeSpec, PodSpec, User};
use futures::future::try_join_all;

use super::*;
use crate::deployment::Mode;

const NODES: &str = "/api/v1/nodes";
const PODS: &str = "/api/v1/pods";
/// Enough for a list of over 128 KiB, from which size an API server compresses.
const MANY: i64 = 120;

async fn has_pods(berth: &Berth, pods: i64) -> Result<()> {
    let requested = berth.resources("a").await?.total.and_then(|total| total.requested);
    ensure!(requested.as_ref().is_some_and(|it| it.pods == pods), "{requested:?}");
    ensure!(berth.fits(small("")).await?, "it takes no placement");
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_429_is_waited_out_and_a_watch_goes_on_from_its_version() -> Result<()> {
    let (berth, plane) = tokio::try_join!(
        Berth::start(Mode::Embedded),
        ControlPlane::borrow(NodeSpec::several(2, "4", "16Gi"))
    )?;
    let add_pod = async |number: i64| {
        let node = format!("node-{}", number % 2 + 1);
        plane.add_pod(PodSpec::new(&format!("pod-{number}"), "1m", "1Mi").on(&node)).await
    };
    try_join_all((0..MANY).map(add_pod)).await?;
    let front = Front::start(&plane, User::Berth).await?;
    berth.register_with(cluster("a"), front.kubeconfig().to_string()).await?;
    eventually(async || has_pods(&berth, MANY).await).await?;
    assert_ne!(front.compressed(PODS), 0);
    // The checks list pods too, but have read them by now, and do so again only after a minute.
    berth.client.clusters().probe_cluster(ProbeClusterRequest { name: "a".into() }).await?;
    let lists = front.lists(PODS);

    for path in [NODES, PODS] {
        front.throttle(path, Duration::from_secs(3));
    }
    front.end_watches();
    add_pod(MANY).await?;
    resumes(async || {
        assert!(berth.fits(small("")).await?, "a 429 took the cluster out");
        has_pods(&berth, MANY + 1).await
    })
    .await?;
    assert!(front.throttled(PODS) <= 1, "it asked again before Retry-After");
    assert!(!berth.logs().contains("status 429"), "{}", berth.logs());

    front.answer(PODS, 503, "no backend");
    front.end_watches();
    add_pod(MANY + 1).await?;
    eventually(async || {
        let health = berth.cluster("a").await?.health.context("no health")?;
        ensure!(health.message.contains("status 503 on the request to watch pods"), "{health:?}");
        Ok(())
    })
    .await?;
    assert!(!berth.fits(small("")).await?, "its pods are unknown");
    front.pass(PODS);
    resumes(async || has_pods(&berth, MANY + 2).await).await?;
    assert_eq!(front.lists(PODS), lists, "the pods were listed again");
    Ok(())
}
