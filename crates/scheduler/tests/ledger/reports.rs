//! Which reports the ledger believes, and when it knows too little to answer.

use berth_model::cluster::*;
use berth_model::decision::*;
use berth_model::health::*;
use berth_model::observation::*;
use berth_model::*;

use crate::fleet::*;

#[test]
fn a_late_or_repeated_report_is_dropped() {
    let mut fleet = Fleet::new(&[&[4]]);
    let empty = fleet.observation("a");
    fleet.add_pod("a", pod(None, 1, Some(0)));
    let from_earlier_prober =
        Report { version: ReportVersion { epoch: 0, sequence: 999 }, ..empty.clone() };
    fleet.deliver(empty.clone());
    fleet.deliver(from_earlier_prober);
    assert_eq!(fleet.cores("a"), [1, 0, 3]);
    fleet.deliver(Report { version: ReportVersion { epoch: 2, sequence: 0 }, ..empty });
    assert_eq!(fleet.cores("a"), [0, 0, 4]);
}

#[test]
fn a_new_leader_asks_until_it_has_an_observation_that_it_asked_for() {
    let mut fleet = Fleet::new(&[&[4]]);
    let for_old_leader = fleet.observation("a");
    fleet.restart();
    fleet.deliver(for_old_leader.clone());
    fleet.heartbeat("a");
    assert_eq!(fleet.ledger.clusters_to_observe(), [for_old_leader.cluster]);
    assert_eq!(fleet.decide(workload(1, 1)).refusal().unwrap().reason, Reason::NoFreshObservation);
    fleet.observe("a");
    assert!(fleet.ledger.clusters_to_observe().is_empty() && fleet.fits(workload(1, 1)));
}

#[test]
fn a_heartbeat_refreshes_only_the_observation_that_it_names() {
    let mut fleet = Fleet::new(&[&[4]]);
    fleet.wait(119);
    fleet.heartbeat("a");
    fleet.wait(119);
    let lost = fleet.observation("a");
    let heartbeat = fleet.report("a", ReportBody::Unchanged(lost.version));
    fleet.deliver(heartbeat);
    assert!(fleet.fits(workload(1, 1)));
    assert_eq!(fleet.ledger.clusters_to_observe(), [lost.cluster]);
    fleet.wait(2);
    assert_eq!(fleet.dry_run(workload(1, 1)).outcome, Outcome::Unavailable);
}

#[test]
fn a_refusal_is_final_unless_an_unheard_cluster_might_have_room_or_none_answered() {
    let mut fleet = Fleet::new(&[&[1], &[4]]);
    let fail = |fleet: &mut Fleet, cluster| {
        let report = fleet.report(cluster, ReportBody::Failed("down".into()));
        fleet.deliver(report);
        fleet.dry_run(workload(1, 2)).outcome
    };
    assert_eq!(fail(&mut fleet, "b"), Outcome::Refused);
    assert_eq!(fail(&mut fleet, "a"), Outcome::Unavailable);
    fleet.restart();
    fleet.observe("a");
    assert_eq!(fleet.dry_run(workload(1, 2)).outcome, Outcome::Unavailable);
    assert_eq!(
        Fleet::new(&[]).dry_run(workload(1, 1)).refusal().unwrap().message,
        "nothing fits: no cluster is registered"
    );
}

#[test]
fn health_is_unknown_once_the_probers_fall_silent() {
    let mut fleet = Fleet::new(&[&[4]]);
    fleet.wait(121);
    let health = fleet.ledger.cluster_status(&name("a"), fleet.now).unwrap().health;
    assert_eq!(
        (health.status, health.message.as_str()),
        (HealthStatus::Unknown, "no prober has reported for 121 s")
    );
}

#[test]
fn the_leader_asks_for_check_results_that_it_lacks_or_that_follow_old_settings() {
    let mut fleet = Fleet::new(&[&[4]]);
    let observe = |fleet: &mut Fleet, checked| {
        let report = Report { checked: Some(checked), ..fleet.observation("a") };
        fleet.deliver(report.clone());
        report
    };
    let found = |revision| Checked::Found { revision, checks: Default::default() };
    let Report { cluster, version, .. } = observe(&mut fleet, found(0));
    observe(&mut fleet, Checked::Unchanged(version));
    assert_eq!(
        (fleet.ledger.clusters_to_observe(), fleet.ledger.clusters_to_recheck()),
        (vec![], vec![])
    );
    observe(&mut fleet, Checked::Unchanged(ReportVersion::default()));
    assert_eq!(fleet.ledger.clusters_to_observe(), [cluster]);

    let members = Some([(name("cp"), name("cp.example.com"))].into());
    let patch = ClusterPatch { members, ..Default::default() };
    fleet.ledger.update_cluster(&name("a"), "", patch, None, fleet.now).unwrap();
    observe(&mut fleet, found(0));
    assert_eq!(fleet.ledger.clusters_to_recheck(), [cluster]);
    observe(&mut fleet, found(1));
    assert_eq!(fleet.ledger.clusters_to_recheck(), []);
}
