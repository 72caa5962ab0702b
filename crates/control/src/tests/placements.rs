//! Placements, as the controllers keep them.

use berth_model::Resources;
use berth_model::allocation::{HoldTtl, Workload};
use berth_model::demand::{Component, Demand, MAX_COMPONENTS};
use berth_model::placement::{PlacementKey, PlacementSpec, PlacementState, Terms};
use berth_scheduler::PlacementRequest;

use super::rig::*;
use crate::Audience;
use crate::controllers::{Controller, RetentionController};
use crate::drain::DrainCluster;
use crate::placements::ApplyPlacement;

fn named(placement: &str) -> PlacementKey {
    PlacementKey { tenant: None, name: name(placement) }
}

async fn state(rig: &Rig, placement: &str) -> Option<PlacementState> {
    let status = rig.control.placement(named(placement), Audience::Unlimited).await;
    status.ok().map(|it| it.placement.state())
}

#[tokio::test(start_paused = true)]
async fn one_that_has_ended_goes_after_the_retention_unless_it_has_an_owner() {
    let rig = Rig::start(&[4]).await;
    for (placement, owner, wait_timeout) in
        [("plain", "", Some(DAY)), ("owned", "git", Some(DAY)), ("patient", "", None)]
    {
        let (key, terms) = (named(placement), Terms { wait_timeout, ..Terms::default() });
        let spec = PlacementSpec::new(&key, Workload::new(demand(8)), terms, &[]).unwrap().into();
        let request =
            PlacementRequest { owner: owner.into(), ..PlacementRequest::new(key, spec) }.into();
        let command =
            ApplyPlacement { lacks_workload: false, request, audience: Audience::Unlimited };
        rig.control.apply_placement(command, no_key()).await.unwrap();
    }
    pass(DAY);
    let rig = rig.restart().await;
    while state(&rig, "plain").await != Some(PlacementState::Expired) {
        tokio::time::advance(std::time::Duration::from_millis(200)).await;
    }

    for (days, plain) in [(29, Some(PlacementState::Expired)), (2, None)] {
        pass(days * DAY);
        RetentionController.reconcile(&rig.control).await.unwrap();
        assert_eq!(state(&rig, "plain").await, plain);
    }
    let rig = rig.restart().await;
    assert_eq!(
        [state(&rig, "plain").await, state(&rig, "owned").await, state(&rig, "patient").await],
        [None, Some(PlacementState::Expired), Some(PlacementState::Waiting)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_drain_of_several_commits_gives_the_room_to_the_highest_priority_although_it_is_the_newest()
 {
    let rig = Rig::start(&[8]).await;
    // A commit takes three of these.
    let idle = (1..MAX_COMPONENTS)
        .map(|it| Component::new(name(&format!("idle-{it}")), 0, Resources::default()));
    let demand = Demand::new(demand(1).components().iter().cloned().chain(idle).collect()).unwrap();
    for priority in 0..7 {
        let workload = Workload { priority, ..Workload::new(demand.clone()) };
        let key = named(&format!("p{priority}"));
        let spec = PlacementSpec::new(&key, workload, Terms::default(), &[]).unwrap().into();
        let request = PlacementRequest::new(key, spec).into();
        let command =
            ApplyPlacement { lacks_workload: false, request, audience: Audience::Unlimited };
        rig.control.apply_placement(command, no_key()).await.unwrap();
    }
    rig.register("b", 2).await;
    let command = DrainCluster { name: name("a"), hold_ttl: HoldTtl::default(), is_dry_run: false };
    let reply = new(rig.control.drain_cluster(command, no_key()).await);
    let moved = reply.reassignments.iter().filter_map(|it| it.replacement.as_ref());
    assert_eq!(
        (reply.reassignments.len(), Vec::from_iter(moved.map(|it| it.priority))),
        (7, vec![5, 6])
    );
}
