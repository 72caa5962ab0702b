//! The queue, when its leader is killed.

use berth_testkit::{Borrowed, NodeSpec, PodSpec, Signal};
use http::Method;
use serde_json::Value;

use super::*;
use crate::accounts::rig::NO_THRESHOLD;
use crate::calls::{cluster, request};
use crate::deployment::Mode;
use crate::faults::rig::Rig;

/// Two nodes of 4 cores, of which pods take 1 and 3, and four waiters that each need a node.
async fn line_up(berth: &Berth) -> Result<(Borrowed, Vec<Placement>)> {
    let plane = berth.add(cluster("a"), NodeSpec::several(2, "4", "16Gi")).await?;
    plane.add_pod(PodSpec::new("first", "1", "1Gi").on("node-1")).await?;
    plane.add_pod(PodSpec::new("second", "3", "1Gi").on("node-2")).await?;
    berth.millicores_become("a", [4000, 0, 4000]).await?;
    berth.apply("ml/urgent", PlacementSpec { priority: 5, ..cores("4") }).await?;
    berth.is_nominated("ml/urgent").await?;
    berth.apply("ml/idle", PlacementSpec { priority: -1, ..cores("4") }).await?;
    // Neither in the order of their names, nor against it.
    for name in ["ml/b", "ml/c", "ml/a"] {
        berth.apply(name, cores("4")).await?;
    }
    let queue = berth.queue().await?;
    let order = Vec::from_iter(queue.iter().map(|it| (it.queue_position, &*it.name)));
    assert_eq!(order, [(1, "urgent"), (2, "b"), (3, "c"), (4, "a"), (5, "idle")]);
    assert_eq!(saved_nodes(&queue[0]), ["node-1"]);
    Ok((plane, queue))
}

/// The first answer about room must already keep what is saved.
async fn is_as_it_was(berth: &Berth, queue: &[Placement]) -> Result<()> {
    let answer = eventually(async || match berth.allocate(request(1, "2")).await {
        Err(status) if status.code() == Code::Unavailable => Err(status.into()),
        answer => Ok(answer),
    });
    assert_is_saved_for_another(answer.await?);
    assert_eq!(berth.queue().await?, queue);
    Ok(())
}

async fn is_served_in_order(berth: &Berth, plane: &Borrowed) -> Result<()> {
    for (pod, next) in [("first", "ml/urgent"), ("second", "ml/b")] {
        let path = format!("/api/v1/namespaces/default/pods/{pod}?gracePeriodSeconds=0");
        plane.request(Method::DELETE, &path, Value::Null).await?;
        berth.placement_becomes(next, PlacementState::Placed).await?;
    }
    assert_eq!(
        Vec::from_iter(berth.queue().await?.iter().map(name_of)),
        ["ml/c", "ml/a", "ml/idle"]
    );
    Ok(())
}

#[tokio::test]
async fn order_and_saved_room_survive_kill_9() -> Result<()> {
    let mut berth = Berth::start_with(Mode::Embedded, &[NO_THRESHOLD, IMPATIENT]).await?;
    let (plane, queue) = line_up(&berth).await?;
    // So that the room cannot have been saved anew.
    berth.settings.insert(IMPATIENT.0, "1h".into());
    berth.restart().await?;
    is_as_it_was(&berth, &queue).await?;
    is_served_in_order(&berth, &plane).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn order_saved_room_and_a_watch_survive_a_change_of_leader() -> Result<()> {
    let mut rig = Rig::start_with(&[IMPATIENT]).await?;
    let watch = WatchPlacementsRequest { name: "b".into(), ..Default::default() };
    let mut watch = rig.berth.client.placements().watch_placements(watch).await?.into_inner();
    watch.message().await?;
    let (plane, queue) = line_up(&rig.berth).await?;
    rig.replicas[0].signal(Signal::KILL)?;
    rig.is_succeeded(0).await?;
    is_as_it_was(&rig.berth, &queue).await?;
    is_served_in_order(&rig.berth, &plane).await?;

    let mut states = Vec::new();
    while states.last() != Some(&PlacementState::Placed) {
        states.extend(watch.message().await?.unwrap().placement.map(|it| it.state()));
    }
    states.dedup();
    assert_eq!(states, [PlacementState::Waiting, PlacementState::Placed]);
    Ok(())
}
