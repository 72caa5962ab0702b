//! What a paused allocation keeps, and what resuming it takes.

use berth_model::allocation::AllocationState::{Active, Paused};
use berth_model::cluster::*;
use berth_model::decision::*;
use berth_model::*;

use crate::fleet::*;
use crate::shorthand::*;

fn resume(fleet: &mut Fleet, id: AllocationId) -> Option<Decision> {
    fleet.ledger.resume(id, None, fleet.now).unwrap().map(|scheduled| scheduled.decision)
}

#[test]
fn pausing_gives_up_compute_and_keeps_the_name_and_the_storage() {
    let mut fleet = Fleet::new(&[&[8]]);
    let id = fleet.allocate(named("shop", workload(2, 2)));
    fleet.start(id, 2, 0);
    for _ in 0..2 {
        assert_eq!(fleet.ledger.pause(id, fleet.now).unwrap().state, Paused);
    }
    let usage = fleet.ledger.cluster_usage(&name("a"), fleet.now).unwrap();
    assert_eq!((usage.total.applications, usage.claimed_storage), (0, Bytes(2 << 30)));
    assert_eq!(fleet.cores("a"), [2, 0, 6], "a pod takes room until it is gone");
    let twin = fleet.ledger.allocate(named("shop", workload(1, 1)).into(), fleet.now);
    assert_eq!(twin.unwrap_err().reason, Reason::ApplicationTaken);

    fleet.wait(3600);
    fleet.observe("a");
    assert_eq!(fleet.get(id).state, Paused, "neither a pod nor a TTL ends a pause");
}

#[test]
fn resuming_checks_fit_only_and_holds_what_has_no_pod() {
    let mut fleet = Fleet::new(&[&[8]]);
    let id = fleet.run(2, &[0, 0, 0]);
    fleet.ledger.pause(id, fleet.now).unwrap();
    fleet.change("a", |a| a.pod_groups.truncate(1));
    let other = fleet.allocate(workload(1, 3));
    let refused = resume(&mut fleet, id).unwrap();
    assert!(objection(&refused).starts_with("no node fits replica 3 of 3"));
    assert_eq!((refused.action, fleet.get(id).state), (Action::Resume, Paused));

    fleet.ledger.release(other, fleet.now).unwrap();
    fleet.set_state("a", ClusterState::Maintenance);
    assert_eq!(resume(&mut fleet, id).unwrap().refusal(), None);
    assert_eq!((fleet.cores("a"), fleet.get(id).state), ([2, 4, 2], Active));
    assert_eq!(resume(&mut fleet, id), None, "a repeat decides nothing");
}

#[test]
fn resuming_takes_the_room_of_its_own_terminating_pods() {
    let mut fleet = Fleet::new(&[&[4]]);
    let id = fleet.run(4, &[0]);
    fleet.ledger.pause(id, fleet.now).unwrap();
    fleet.change("a", |a| a.pod_groups[0].pods[0].terminating = true);
    assert_eq!(resume(&mut fleet, id).unwrap().refusal(), None);
    assert_eq!(fleet.cores("a"), [4, 0, 0]);
    fleet.remove_pod("a", 0);
    assert_eq!(fleet.cores("a"), [0, 4, 0]);
}

#[test]
fn a_resize_while_paused_holds_nothing_until_it_is_resumed() {
    let mut fleet = Fleet::new(&[&[8]]);
    let id = fleet.allocate(workload(1, 1));
    fleet.ledger.pause(id, fleet.now).unwrap();
    assert_eq!(fleet.resize(id, 2, 3).refusal(), None);
    assert_eq!((fleet.cores("a"), fleet.get(id).state), ([0, 0, 8], Paused));
    resume(&mut fleet, id);
    assert_eq!(fleet.cores("a"), [0, 6, 2]);
}
