//! A resize or a confirmation that meets an earlier rollout, a Job, a lost pod or a new leader.

use berth_model::AllocationId;
use berth_model::allocation::Workload;
use berth_model::decision::Warning;
use berth_model::demand::ComponentSpec;
use berth_model::observation::*;
use berth_scheduler::{Confirmation, Resize};

use crate::fleet::*;
use crate::shorthand::*;

/// Its controller has the component's name, so it is a replica whatever its size.
fn named_pod(fleet: &Fleet, id: AllocationId, cores: i64, node: Option<usize>) -> PodGroup {
    born(fleet.now, PodGroup { controller: "app".into(), ..pod(Some(id), cores, node) })
}

/// A Job of `parallelism`, of which one pod has started.
fn start_job(fleet: &mut Fleet, id: AllocationId, parallelism: u32, cores: i64) {
    let first = PodGroup { is_job: true, ..named_pod(fleet, id, cores, Some(0)) };
    let job = Job {
        template: PodGroup { pods: Vec::new(), ..first.clone() },
        create_time: fleet.now,
        parallelism,
        wanted: parallelism,
        is_finished: false,
        is_periodic: false,
    };
    fleet.change("a", |a| (a.jobs, a.pod_groups) = (vec![job], vec![first]));
}

fn complete_one(fleet: &mut Fleet) {
    fleet.change("a", |a| {
        a.pod_groups.clear();
        a.jobs[0].wanted -= 1;
        a.jobs[0].is_finished = a.jobs[0].wanted == 0;
    });
}

fn held(fleet: &Fleet) -> i64 {
    fleet.cores("a")[1]
}

#[test]
fn the_end_of_a_job_that_a_resize_replaces_leaves_the_next_one_held() {
    for (cores, restarts_all) in [(3, false), (2, true)] {
        let mut fleet = Fleet::new(&[&[8]]);
        let id = fleet.allocate(workload(1, 2));
        start_job(&mut fleet, id, 1, 2);
        fleet.redeploy(id, Resize { restarts_all, ..resize_to(vec![spec(1, cores)]) });
        complete_one(&mut fleet);
        assert_eq!(held(&fleet), cores);

        fleet.wait(1);
        start_job(&mut fleet, id, 1, cores);
        complete_one(&mut fleet);
        assert_eq!((held(&fleet), fleet.get(id).has_finished()), (0, true));
    }
}

#[test]
fn a_pod_of_the_version_before_last_does_not_pass_for_a_new_one() {
    let mut fleet = Fleet::new(&[&[8]]);
    let id = fleet.allocate(workload(1, 1));
    fleet.resize(id, 1, 3);
    fleet.resize(id, 1, 4);
    fleet.add_pod("a", named_pod(&fleet, id, 1, Some(0)));
    assert_eq!(fleet.cores("a"), [1, 3, 4]);
}

#[test]
fn an_old_pod_that_was_pending_at_a_resume_does_not_pass_for_a_new_one() {
    let mut fleet = Fleet::new(&[&[8]]);
    let id = fleet.allocate(workload(1, 1));
    fleet.add_pod("a", named_pod(&fleet, id, 1, None));
    fleet.ledger.pause(id, fleet.now).unwrap();
    fleet.resize(id, 1, 4);
    fleet.ledger.resume(id, None, fleet.now).unwrap();
    fleet.change("a", |a| a.pod_groups[0].pods[0].node = Some(0));
    assert_eq!(fleet.cores("a"), [1, 3, 4]);
}

#[test]
fn a_shrink_that_reaches_a_new_leader_holds_each_replica_where_it_last_ran() {
    let mut fleet = Fleet::new(&[&[8]]);
    let id = fleet.run(3, &[0, 0]);
    fleet.restart();
    assert!(!fleet.resize(id, 2, 2).warnings.contains(&Warning::ReplicasNotHeld(2)));
    fleet.change("a", |a| a.pod_groups.clear());
    assert_eq!(held(&fleet), 4);
}

#[test]
fn a_shrink_that_reaches_a_new_leader_says_when_it_holds_nothing() {
    let mut fleet = Fleet::new(&[&[8]]);
    let id = fleet.allocate(workload(1, 2));
    start_job(&mut fleet, id, 1, 2);
    complete_one(&mut fleet);
    fleet.restart();
    assert!(fleet.resize(id, 1, 1).warnings.contains(&Warning::ReplicasNotHeld(1)));
}

#[test]
fn a_shrink_does_not_take_back_the_room_of_a_jobs_pods_that_have_succeeded() {
    let mut fleet = Fleet::new(&[&[8]]);
    let id = fleet.allocate(workload(2, 4));
    start_job(&mut fleet, id, 2, 4);
    complete_one(&mut fleet);
    fleet.allocate(workload(1, 4));
    let decision = fleet.resize(id, 2, 3);
    assert!(decision.warnings.iter().any(|it| matches!(it, Warning::ReplicasNotHeld(_))));
    assert!(fleet.cores("a")[2] >= 0);
}

#[test]
fn a_shrink_names_a_daemons_replica_that_it_cannot_hold() {
    let mut fleet = Fleet::new(&[&[4, 4]]);
    let daemon = |cores| vec![ComponentSpec { is_daemon: true, ..spec(1, cores) }];
    let id = fleet.allocate(Workload { hold_ttl: ttl(1), ..workload_of(daemon(3)) });
    fleet.start(id, 3, 0);
    fleet.wait(2);
    fleet.add_pod("a", pod(None, 3, Some(1)));
    let smaller = resize_to(daemon(2));
    assert!(fleet.redeploy(id, smaller).warnings.contains(&Warning::ReplicasNotHeld(1)));
}

#[test]
fn a_lost_replica_is_held_while_its_successor_fits_on_no_node() {
    let mut fleet = Fleet::new(&[&[4]]);
    let id = fleet.run(3, &[0]);
    let successor = born(fleet.now, pod(Some(id), 3, None));
    fleet.change("a", |a| a.pod_groups = vec![pod(None, 2, Some(0)), successor]);
    assert_eq!(held(&fleet), 3);
    assert!(!fleet.fits(workload(1, 2)));
}

#[test]
fn a_late_confirmation_does_not_cut_short_the_hold_for_a_lost_pod() {
    let mut fleet = Fleet::new(&[&[4]]);
    let id = fleet.run(3, &[0]);
    fleet.remove_pod("a", 0);
    let confirmation = Confirmation { application: None, pods_created: true };
    fleet.ledger.confirm(id, confirmation, fleet.now).unwrap();
    fleet.wait(60);
    fleet.heartbeat("a");
    assert_eq!(held(&fleet), 3);
}
