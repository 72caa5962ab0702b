//! Placements, as the controllers keep them.

use berth_model::allocation::Workload;
use berth_model::placement::{PlacementKey, PlacementSpec, PlacementState, Terms};
use berth_scheduler::PlacementRequest;

use super::rig::*;
use crate::Audience;
use crate::controllers::{Controller, RetentionController};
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
        let request = PlacementRequest { key, spec, owner: owner.into(), is_forced: false }.into();
        let command = ApplyPlacement { request, audience: Audience::Unlimited };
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
