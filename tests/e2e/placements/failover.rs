//! Failover and other moves, between real control planes.

use std::time::{Duration, SystemTime};

use berth_testkit::kubelet::Fault;
use berth_testkit::{NodeSpec, Signal};

use super::regions::{Site, app, sorted};
use super::*;
use crate::accounts::rig::NO_THRESHOLD;
use crate::deployment::{Mode, get};
use crate::faults::rig::Rig;

fn failing_over(spec: PlacementSpec) -> PlacementSpec {
    PlacementSpec { failover_after: Some(prost_types::Duration { seconds: 1, nanos: 0 }), ..spec }
}

async fn three_sites(cores: [&str; 3]) -> Result<[Site; 3]> {
    let start = |name, cores| Site::start(name, NodeSpec::several(1, cores, "64Gi"));
    Ok(tokio::try_join!(start("a", cores[0]), start("b", cores[1]), start("c", cores[2]))?.into())
}

/// By priority, the highest first.
async fn all_come_to(
    berth: &Berth,
    is_so: impl Fn(usize, &Placement) -> bool,
) -> Result<Vec<Placement>> {
    eventually(async || {
        let mut all = berth.all_placements().await?;
        all.sort_by_key(|it| -it.spec.as_ref().unwrap().priority);
        let other = all.iter().enumerate().find(|(rank, it)| !is_so(*rank, it));
        ensure!(other.is_none(), "{other:?}");
        Ok(all)
    })
    .await
}

fn is_stranded(placement: &Placement, reason: WaitReason) -> bool {
    (placement.state(), &*sorted(placement), placement.wait_reason())
        == (PlacementState::Degraded, "a", reason)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn of_fifteen_placements_the_ten_highest_get_the_room_and_none_moves_while_all_are_cut_off()
-> Result<()> {
    let (berth, [mut a, b, c]) = tokio::try_join!(
        Berth::start_with(Mode::Embedded, &[NO_THRESHOLD]),
        three_sites(["15", "6", "4"])
    )?;
    a.join(&berth, "eu").await?;
    // Neither in the order of their age, nor against it.
    for priority in (0..15).map(|it| it * 7 % 15) {
        let name = format!("p{priority}");
        berth.apply(&name, PlacementSpec { priority, ..failing_over(app(&name, 1, "1")) }).await?;
    }
    berth.deploy_to(&[&a]).await?;
    tokio::try_join!(b.join(&berth, "eu"), c.join(&berth, "us"))?;
    let is_running = |it: &Placement| it.allocations[0].observed.as_ref().unwrap().ready_pods == 1;
    let before = all_come_to(&berth, |_, it| is_running(it)).await?;

    [&a, &b, &c].iter().for_each(|it| it.relay.set_cut(true));
    let paused = all_come_to(&berth, |_, it| is_stranded(it, WaitReason::FailoverPaused)).await?;
    assert!(
        paused[0].message.contains("failover is paused, since 3 of 3 clusters"),
        "{}",
        paused[0].message
    );
    let is_shown = async || {
        let metrics = get(&berth.http[0], "/metrics").await?;
        ensure!(
            metrics.lines().any(|it| it.starts_with("berth_failover_paused") && it.ends_with(" 1"))
        );
        Ok(())
    };
    eventually(is_shown).await?;
    [&a, &b, &c].iter().for_each(|it| it.relay.set_cut(false));
    let after = all_come_to(&berth, |_, it| it.state() == PlacementState::Placed).await?;
    let ids = |all: &[Placement]| {
        Vec::from_iter(all.iter().flat_map(|it| &it.allocations).map(|it| it.id.clone()))
    };
    assert_eq!(ids(&after), ids(&before));

    a.plane.signal(Signal::KILL)?;
    let is_as_due = |rank, it: &Placement| match rank < 10 {
        true => it.clusters.len() == 2 && it.moves[0].reason() == MoveReason::Failover,
        false => is_stranded(it, WaitReason::Room),
    };
    let moving = all_come_to(&berth, is_as_due).await?;
    let starts = moving[..10]
        .iter()
        .map(|it| SystemTime::try_from(it.moves[0].start_time.unwrap()).unwrap());
    let starts = Vec::from_iter(starts);
    assert!(
        starts.is_sorted() && starts.windows(6).all(|it| it[5] >= it[0] + Duration::from_secs(1)),
        "{starts:?}"
    );
    assert_eq!(
        [berth.millicores("b").await?, berth.millicores("c").await?],
        [[0, 6000, 0], [0, 4000, 0]]
    );

    berth.deploy_to(&[&b, &c]).await?;
    let has_moved = |it: &Placement| ["b", "c"].contains(&&*sorted(it)) && is_running(it);
    all_come_to(
        &berth,
        |rank, it| if rank < 10 { has_moved(it) } else { is_stranded(it, WaitReason::Room) },
    )
    .await?;
    c.plane.add_nodes([NodeSpec::new("added", "5", "64Gi")]).await?;
    all_come_to(&berth, |_, it| it.state() == PlacementState::Placed).await?;
    berth.deploy_to(&[&b, &c]).await?;
    all_come_to(&berth, |_, it| has_moved(it)).await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_failover_ends_the_same_although_its_leader_is_killed_at_each_step() -> Result<()> {
    let (mut rig, [a, b, c]) = tokio::try_join!(Rig::start(), three_sites(["4", "4", "1"]))?;
    let mut leader = 0;
    let mut kill_leader = async |rig: &mut Rig| {
        rig.replicas[leader].signal(Signal::KILL)?;
        rig.is_succeeded(leader).await?;
        rig.replicas[leader].restart().await?;
        leader = 1 - leader;
        anyhow::Ok(())
    };
    for (site, region) in [(&a, "eu"), (&b, "us"), (&c, "eu")] {
        site.join(&rig.berth, region).await?;
    }
    let spec = PlacementSpec {
        min_clusters: 2,
        spread_by: "region".into(),
        ..failing_over(app("web", 2, "1"))
    };
    let placed = rig.berth.apply("shop/web", spec).await?;
    rig.berth.deploy_to(&[&a, &b]).await?;
    rig.berth.millicores_become("a", [2000, 0, 2000]).await?;

    a.relay.set_cut(true);
    rig.berth.placement_becomes("shop/web", PlacementState::Degraded).await?;
    kill_leader(&mut rig).await?;
    c.plane.add_nodes([NodeSpec::new("added", "1", "64Gi")]).await?;
    let moving = rig.berth.comes_to_list("shop/web", "abc").await?;
    kill_leader(&mut rig).await?;
    assert_eq!(rig.berth.comes_to_list("shop/web", "abc").await?.moves, moving.moves);
    rig.berth.deploy_to(&[&c]).await?;
    kill_leader(&mut rig).await?;
    let moved = rig.berth.comes_to_list("shop/web", "bc").await?;
    assert_eq!(
        (moved.state(), &moved.allocations[1].id),
        (PlacementState::Placed, &moving.allocations[2].id)
    );
    assert_eq!(rig.berth.allocations(ListAllocationsRequest::default()).await?.len(), 3);

    a.relay.set_cut(false);
    let left_behind = async || {
        let request = ListAllocationsRequest { left_behind: true, ..Default::default() };
        anyhow::Ok(Vec::from_iter(
            rig.berth.allocations(request).await?.into_iter().map(|it| it.id),
        ))
    };
    rig.berth.millicores_become("a", [2000, 0, 2000]).await?;
    assert_eq!(
        left_behind().await?,
        [&*placed.allocations.iter().find(|it| it.cluster == "a").unwrap().id]
    );
    rig.berth.deploy_to(&[&a]).await?;
    eventually(async || {
        ensure!(left_behind().await?.is_empty());
        Ok(())
    })
    .await?;
    assert_eq!(sorted(&rig.berth.placement("shop/web").await?), "bc");
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_move_whose_pods_never_become_ready_is_abandoned_and_a_drain_moves_a_share() -> Result<()>
{
    let settings = [NO_THRESHOLD, ("BERTH_MOVE_TIMEOUT", "3s")];
    let (mut berth, [a, mut b, c]) = tokio::try_join!(
        Berth::start_with(Mode::Embedded, &settings),
        three_sites(["4", "4", "2"])
    )?;
    tokio::try_join!(a.join(&berth, "eu"), b.join(&berth, "eu"), c.join(&berth, "eu"))?;
    let spec = PlacementSpec { max_clusters: 2, divide: vec!["app".into()], ..app("web", 6, "1") };
    let shares = |it: &Placement| {
        Vec::from_iter(it.allocations.iter().map(|it| it.components[0].replicas()))
    };
    assert_eq!(shares(&berth.apply("web", spec).await?), [3, 3]);
    // The share on b is to grow while its pods are still Pending.
    b.scheduler.signal(Signal::STOP)?;
    berth.deploy_to(&[&a, &b]).await?;
    berth.millicores_become("b", [3000, 0, 1000]).await?;

    c.kubelet.break_image("web-1", Fault::NeverReady);
    let request =
        MovePlacementRequest { name: "web".into(), from_cluster: "a".into(), ..Default::default() };
    let moving =
        berth.client.placements().move_placement(request).await?.into_inner().placement.unwrap();
    assert_eq!(
        (shares(&moving), &moving.moves[0].to_clusters),
        (vec![3, 4, 2], &vec!["b".into(), "c".into()])
    );
    b.scheduler.signal(Signal::CONT)?;
    berth.deploy_to(&[&b, &c]).await?;
    let kept = berth.comes_to_list("web", "ab").await?;
    assert_eq!((kept.state(), shares(&kept)), (PlacementState::Placed, vec![3, 3]));
    assert!(kept.message.starts_with("its move from a to b, c was abandoned"), "{}", kept.message);
    berth.deploy_to(&[&b, &c]).await?;
    berth.millicores_become("c", [0, 0, 2000]).await?;

    c.kubelet.mend_image("web-1");
    berth.settings.remove("BERTH_MOVE_TIMEOUT");
    berth.restart().await?;
    let drain = DrainClusterRequest { name: "a".into(), ..Default::default() };
    berth.client.clusters().drain_cluster(drain).await?;
    berth.comes_to_list("web", "abc").await?;
    berth.deploy_to(&[&b, &c]).await?;
    let moved = berth.comes_to_list("web", "bc").await?;
    assert_eq!((shares(&moved), &*moved.message), (vec![4, 2], ""));
    Ok(())
}
