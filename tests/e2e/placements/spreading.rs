//! Placements on several real control planes.

use berth_testkit::NodeSpec;
use futures::future::try_join_all;

use super::regions::{Site, app, sorted};
use super::*;
use crate::accounts::rig::NO_THRESHOLD;
use crate::calls::{refusal, strings};
use crate::deployment::Mode;

const CALLERS: usize = 200;
/// Pods of 200m, on three nodes of 4 cores.
const ROOM_IN_US: usize = 60;

type Change = fn(&mut PlacementSpec);

fn in_two_regions(name: &str) -> PlacementSpec {
    PlacementSpec { min_clusters: 2, spread_by: "region".into(), ..app(name, 1, "200m") }
}

async fn placed_come_to(berth: &Berth, placed: usize, all: usize) -> Result<Vec<Placement>> {
    eventually(async || {
        let found = berth.all_placements().await?;
        let count = found.iter().filter(|it| it.state() == PlacementState::Placed).count();
        ensure!((count, found.len()) == (placed, all), "{count} of {} are placed", found.len());
        Ok(found)
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn concurrent_placements_in_two_regions_are_whole_and_fill_the_smaller_exactly() -> Result<()>
{
    let nodes = || NodeSpec::several(3, "4", "16Gi");
    let (berth, a, b, c) = tokio::try_join!(
        Berth::start_with(Mode::Separate, &[NO_THRESHOLD]),
        Site::start("a", nodes()),
        Site::start("b", nodes()),
        Site::start("c", nodes()),
    )?;
    tokio::try_join!(a.join(&berth, "eu"), b.join(&berth, "eu"), c.join(&berth, "us"))?;
    let watch = WatchPlacementsRequest::default();
    let mut watch = berth.client.placements().watch_placements(watch).await?.into_inner();
    watch.message().await?;

    let names = Vec::from_iter((0..CALLERS).map(|it| format!("p{it}")));
    let mut seen = try_join_all(names.iter().map(|it| berth.apply(it, in_two_regions(it)))).await?;
    let all = placed_come_to(&berth, ROOM_IN_US, CALLERS).await?;
    let [in_a, in_b] = [berth.millicores("a").await?[1], berth.millicores("b").await?[1]];
    assert_eq!((berth.millicores("c").await?, in_a + in_b), ([0, 12_000, 0], 12_000));
    assert_eq!(berth.allocations(ListAllocationsRequest::default()).await?.len(), 2 * ROOM_IN_US);

    let (placed, waiting): (Vec<_>, Vec<_>) = all.iter().partition(|it| it.queue_position == 0);
    let decision = GetDecisionRequest { id: placed[0].decision_id.clone() };
    let decision =
        berth.client.allocator().get_decision(decision).await?.into_inner().decision.unwrap();
    let mut set =
        Vec::from_iter(decision.clusters.iter().map(|it| (&*it.domain, &it.allocation_id)));
    set.sort();
    let id_in = |region| {
        &placed[0].allocations.iter().find(|it| (it.cluster == "c") == (region == "us")).unwrap().id
    };
    assert_eq!(set, [("eu", id_in("eu")), ("us", id_in("us"))]);
    assert!(waiting[0].message.contains("there is no room in region us"), "{}", waiting[0].message);
    let rehearsal =
        ApplyPlacementRequest { dry_run: true, ..asking("late", in_two_regions("late")) };
    assert_eq!(
        berth.try_apply(rehearsal).await?.decision.unwrap().shortfall.unwrap().domains,
        ["us"]
    );

    // The queue admits them whole too, and the real scheduler finds a node for every pod.
    try_join_all(placed[..20].iter().map(|it| berth.delete_placement(&it.name))).await?;
    placed_come_to(&berth, ROOM_IN_US, CALLERS - 20).await?;
    berth.deploy_to(&[&a, &b, &c]).await?;
    eventually(async || {
        let all = berth.all_placements().await?;
        let ready = all
            .iter()
            .flat_map(|it| &it.allocations)
            .map(|it| it.observed.clone().unwrap().ready_pods);
        ensure!(ready.sum::<i32>() == 2 * ROOM_IN_US as i32);
        Ok(())
    })
    .await?;
    assert_eq!(berth.millicores("c").await?, [12_000, 0, 0]);

    berth.apply("last", cores("64")).await?;
    while seen.last().unwrap().name != "last" {
        seen.extend(watch.message().await?.unwrap().placement);
    }
    assert!(seen.len() >= 2 * CALLERS);
    assert_eq!(seen.iter().find(|it| !["", "ac", "bc"].contains(&&*sorted(it))), None);
    Ok(())
}

#[tokio::test]
async fn a_spec_is_echoed_and_a_bad_one_is_refused_by_its_field() -> Result<()> {
    let berth = Berth::start(Mode::Embedded).await?;
    let good = PlacementSpec {
        min_clusters: 2,
        spread_by: "example.com/zone".into(),
        divide: strings(&["app"]),
        failover_after: Some(prost_types::Duration { seconds: 90, nanos: 0 }),
        ..app("web", 4, "1")
    };
    let echo = berth.apply("web", good.clone()).await?.spec.unwrap();
    assert_eq!(
        (echo.min_clusters, echo.max_clusters, &echo.spread_by, &echo.divide, echo.failover_after),
        (2, 2, &good.spread_by, &good.divide, good.failover_after)
    );
    assert_eq!(berth.try_apply(asking("web", echo)).await?.change(), PlacementChange::Unchanged);

    let changes: [(&str, Change); 7] = [
        ("spec.min_clusters", |it| it.min_clusters = -1),
        ("spec.max_clusters", |it| it.max_clusters = 101),
        ("spec.spread_by", |it| it.spread_by = "a b".into()),
        ("spec.divide", |it| it.divide = strings(&["a b"])),
        ("spec.divide", |it| it.min_clusters = 5),
        ("spec.failover_after", |it| it.failover_after.as_mut().unwrap().seconds = -1),
        ("spec.failover_after", |it| it.components[0].storage = "9Gi".into()),
    ];
    for (field, change) in changes {
        let mut spec = good.clone();
        change(&mut spec);
        let status = berth.apply("web", spec).await.unwrap_err();
        assert!(
            status.code() == Code::InvalidArgument && status.message().starts_with(field),
            "{status}"
        );
    }
    let request = MovePlacementRequest { name: "web".into(), ..Default::default() };
    let moved = berth.client.placements().move_placement(request).await;
    assert_eq!(refusal(moved), (Code::FailedPrecondition, "FORBIDDEN_TRANSITION".into()));
    Ok(())
}
