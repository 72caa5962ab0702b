//! Waiters that devices or other pods' rules keep out, and not a lack of room.

use berth_model::decision::RejectionReason;
use berth_model::placement::{PlacementChange, PlacementState, Terms, WaitReason};

use super::claims::claiming;
use super::*;
use crate::placements::*;

fn with_port(name: &str) -> Value {
    having(name, 1, json!({"containers": [{"ports": [{"containerPort": 80, "hostPort": 80}]}]}))
}

#[test]
fn a_device_or_a_host_port_is_freed_by_preemption() {
    let kinds: [fn(&str) -> Value; 2] = [|name| claiming(name, 1), with_port];
    for needing in kinds {
        let mut fleet = cluster(&[8]);
        fleet.add_gpus("device.driver == 'gpu.io'");
        let scoped = |name: &str| in_namespace(&format!("app={name}"), app(&[needing(name)]));
        fleet.apply("dev/job", preemptible(0, scoped("job")));
        fleet.apply("dev/bystander", preemptible(0, workload(1, 1)));
        fleet.arrive(replica(&needing("job"), 0));
        fleet.apply("prod/web", at(1, scoped("web")));
        assert_eq!(
            (fleet.run_queue(), fleet.after(PATIENCE)),
            (vec!["Preempt web job".into()], vec![])
        );
        fleet.remove_pod("a", 0);
        assert_eq!(fleet.run_queue(), ["Place web"]);
    }
}

#[test]
fn devices_that_are_freed_on_a_nominated_node_are_saved() {
    let mut fleet = cluster(&[8, 8]);
    fleet.add_gpus("device.driver == 'gpu.io'");
    fleet.arrive(replica(&claiming("old", 1), 0));
    fleet.apply("acme/train", app(&[claiming("train", 2)]));
    assert_eq!(fleet.obstacle("acme/train").0, WaitReason::Room);
    assert_eq!(fleet.after(PATIENCE), ["Nominate train"]);
    assert_eq!(
        fleet.dry_run(app(&[claiming("small", 1)])).rejections[0].reason,
        RejectionReason::SavedRoom
    );
    assert!(fleet.fits(app(&[plain("web", 1, 1)])));
    fleet.remove_pod("a", 0);
    assert_eq!(fleet.run_queue(), ["Place train"]);
}

#[test]
fn a_stored_spec_keeps_its_rules_and_equals_the_same_manifests() {
    let (mut fleet, web) = (cluster(&[8]), || app(&[with_port("web")]));
    fleet.arrive(replica(&with_port("other"), 0));
    fleet.apply("acme/web", in_namespace("app=web", web()));
    fleet.restart();
    assert_eq!(
        (fleet.after(HOUR / 60), fleet.state("acme/web")),
        (vec![], PlacementState::Waiting)
    );
    let again =
        fleet.try_to_apply(&request("acme/web", in_namespace("app=web", web()), Terms::default()));
    assert_eq!(again.unwrap().change, PlacementChange::Unchanged);
}
