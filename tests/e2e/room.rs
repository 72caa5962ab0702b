//! Room is never promised twice, and is counted once as pods come and go.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use berth_proto::v1::*;
use berth_testkit::{NodeSpec, PodSpec, eventually};
use futures::future::join_all;
use tonic::{Code, Status};

use crate::calls::*;
use crate::deployment::{Berth, Mode};

in_both_modes! {
    a_burst_fills_the_fleet_exactly_and_a_crash_frees_nothing
    free_room_stays_the_same_as_pods_appear_and_returns_when_they_go
    somebody_elses_pod_changes_the_answer
}

async fn burst(berth: &Berth, prefix: &str) -> Vec<Result<Allocation, Status>> {
    let one =
        |number| AllocateRequest { request_id: format!("{prefix}-{number}"), ..request(1, "1") };
    join_all((0..200).map(|number| berth.allocate(one(number)))).await
}

fn granted(results: Vec<Result<Allocation, Status>>) -> BTreeSet<String> {
    let granted = |result: Result<Allocation, Status>| match result {
        Ok(allocation) => Some(allocation.id),
        Err(status) => {
            assert_eq!(status.code(), Code::ResourceExhausted, "{status}");
            None
        }
    };
    results.into_iter().filter_map(granted).collect()
}

async fn a_burst_fills_the_fleet_exactly_and_a_crash_frees_nothing(mode: Mode) -> Result<()> {
    let mut berth = Berth::start(mode).await?;
    let _planes = berth.add_three().await?;
    berth
        .create_pool(Pool {
            is_default: true,
            admission_threshold: Some(1.0),
            ..pool("all", &["a", "b", "c"])
        })
        .await?;
    let ids = granted(burst(&berth, "first").await);
    assert_eq!(ids.len(), 48);

    berth.restart().await?;
    for name in ["a", "b", "c"] {
        berth.millicores_become(name, [0, 16_000, 0]).await?;
        let nodes = berth.resources(name).await?.nodes;
        assert!(
            nodes.iter().all(|node| node
                .usage
                .as_ref()
                .unwrap()
                .free
                .as_ref()
                .unwrap()
                .cpu_millicores
                == 0)
        );
    }
    assert_eq!(granted(burst(&berth, "second").await), BTreeSet::new());
    assert_eq!(granted(burst(&berth, "first").await), ids, "a retry gets the same answer");
    let stored = berth.allocations(ListAllocationsRequest::default()).await?;
    assert_eq!(stored.into_iter().map(|allocation| allocation.id).collect::<BTreeSet<_>>(), ids);
    Ok(())
}

async fn free_room_stays_the_same_as_pods_appear_and_returns_when_they_go(
    mode: Mode,
) -> Result<()> {
    let berth = Berth::start(mode).await?;
    let plane = berth.add(cluster("a"), NodeSpec::several(4, "4", "16Gi")).await?;
    let by_label = berth.allocate(request(3, "2")).await?;
    let in_namespace = AllocateRequest {
        namespace: "kube-public".into(),
        pod_selector: "app=web".into(),
        ..request(1, "1")
    };
    let by_namespace = berth.allocate(in_namespace).await?;
    assert_eq!(berth.millicores("a").await?, [0, 7000, 9000]);

    let replica = |name| PodSpec::new(name, "2", "1Gi").labels(&by_label.pod_labels);
    let web = PodSpec::new("web", "1", "1Gi").in_namespace("kube-public").labels([("app", "web")]);
    for (pod, requested) in [
        (replica("p1").on("node-4"), 2000),
        (replica("unbound"), 4000),
        (replica("p3").on("node-4"), 6000),
        (web.on("node-1"), 7000),
    ] {
        plane.add_pod(pod).await?;
        let is_counted = async || {
            let [seen, _, free] = berth.millicores("a").await?;
            assert_eq!(free, 9000, "free room must not move, even for a moment");
            ensure!(seen == requested);
            Ok(())
        };
        eventually(is_counted).await?;
    }
    berth.allocation_becomes(&by_label.id, AllocationState::Active, 3).await?;
    assert_eq!(
        berth
            .allocation_becomes(&by_namespace.id, AllocationState::Active, 1)
            .await?
            .hold_expire_time,
        None
    );

    assert_eq!(berth.release(&by_label.id).await?.observed_replicas, 3);
    assert_eq!(berth.millicores("a").await?, [7000, 0, 9000], "pods left behind still take room");
    plane.delete_pods("default").await?;
    plane.delete_pods("kube-public").await?;
    berth.release(&by_namespace.id).await?;
    berth.allocation_becomes(&by_label.id, AllocationState::Released, 0).await?;
    berth.millicores_become("a", [0, 0, 16_000]).await?;
    let total = berth.resources("a").await?.total.unwrap();
    assert_eq!((total.free, total.applications), (total.allocatable, 0));
    Ok(())
}

async fn somebody_elses_pod_changes_the_answer(mode: Mode) -> Result<()> {
    let berth = Berth::start(mode).await?;
    let plane = berth.add(cluster("a"), NodeSpec::several(2, "4", "16Gi")).await?;
    assert!(berth.fits(request(2, "3")).await?);
    plane.add_pod(PodSpec::new("bound", "2", "1Gi").on("node-1")).await?;
    berth.millicores_become("a", [2000, 0, 6000]).await?;
    assert!(!berth.fits(request(2, "3")).await? && berth.fits(request(1, "3")).await?);

    plane.add_pod(PodSpec::new("too-big-to-schedule", "5", "1Gi")).await?;
    plane.add_pod(PodSpec::new("waiting", "3", "1Gi")).await?;
    berth.millicores_become("a", [5000, 0, 3000]).await?;
    assert_eq!(refusal(berth.allocate(request(1, "3")).await).0, Code::ResourceExhausted);
    Ok(())
}

#[tokio::test]
async fn a_commit_that_fails_is_not_acknowledged_and_leaves_nothing() -> Result<()> {
    let berth = Berth::start(Mode::Separate).await?;
    let _plane = berth.add(cluster("a"), NodeSpec::several(1, "4", "16Gi")).await?;
    let (postgres, _) = berth.backing.as_ref().unwrap();
    postgres.query("ALTER TABLE decisions ADD CONSTRAINT broken CHECK (false)")?;
    let retried = AllocateRequest { request_id: "r".into(), ..request(1, "3") };
    assert_eq!(
        refusal(berth.allocate(retried.clone()).await),
        (Code::Unavailable, "NO_LEADER".into())
    );

    postgres.query("ALTER TABLE decisions DROP CONSTRAINT broken")?;
    berth.millicores_become("a", [0, 0, 4000]).await?;
    assert_eq!(postgres.query("SELECT epoch FROM leases WHERE name = 'ledger'")?.trim(), "2");
    let allocation = berth.allocate(retried).await?;
    assert_eq!(berth.allocations(ListAllocationsRequest::default()).await?, [allocation]);
    Ok(())
}
