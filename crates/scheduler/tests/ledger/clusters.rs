//! The default cluster, and what deleting a cluster does.

use berth_model::allocation::*;
use berth_model::cluster::*;
use berth_model::health::*;
use berth_model::observation::*;
use berth_model::pool::*;
use berth_model::*;
use berth_scheduler::Connection;

use crate::fleet::*;

#[test]
fn one_active_cluster_is_always_the_default() {
    let mut fleet = Fleet::new(&[&[1], &[1], &[1]]);
    let state = |state| ClusterPatch { state: Some(state), ..Default::default() };
    let flag = |flag| ClusterPatch { is_default: Some(flag), ..Default::default() };
    let steps = [
        ("b", ClusterPatch::default(), "a"),
        ("c", flag(true), "c"),
        ("c", flag(false), "a"),
        ("a", state(ClusterState::Maintenance), "b"),
        ("b", state(ClusterState::Inactive), "c"),
        ("c", flag(false), "c"),
        ("c", state(ClusterState::Inactive), ""),
        ("b", state(ClusterState::Active), "b"),
        ("a", state(ClusterState::Active), "b"),
    ];
    for (cluster, patch, expected) in steps {
        fleet.update(cluster, patch);
        assert_eq!(
            fleet.ledger.default_cluster().map_or("", |cluster| cluster.name.as_str()),
            expected
        );
        assert_eq!(fleet.ledger.audit(), [""; 0]);
    }
    let inactive = fleet.ledger.update_cluster(&name("c"), "", flag(true), None, fleet.now);
    assert_eq!(inactive.unwrap_err().reason, Reason::ForbiddenTransition);
    fleet.ledger.delete_cluster(&name("b"), "", false, fleet.now).unwrap();
    assert_eq!(fleet.ledger.default_cluster().unwrap().name.as_str(), "a");
}

#[test]
fn nothing_is_reassigned_while_another_clusters_room_is_unknown() {
    let mut fleet = Fleet::new(&[&[4], &[4]]);
    fleet.allocate(workload(1, 1));
    fleet.restart();
    let early = fleet.ledger.delete_cluster(&name("a"), "", true, fleet.now);
    assert_eq!(early.unwrap_err().reason, Reason::NoFreshObservation);
    fleet.observe("b");
    let moved = fleet.ledger.delete_cluster(&name("a"), "", true, fleet.now).unwrap();
    assert_eq!(
        moved[0].decision.as_ref().unwrap().fallback_reason.as_deref(),
        Some("cluster a was deleted")
    );
    assert_eq!(fleet.cores("b"), [0, 1, 3]);
}

#[test]
fn a_new_cluster_inherits_nothing_from_an_earlier_one_of_its_name() {
    let mut fleet = Fleet::new(&[&[4]]);
    let id = fleet.allocate(workload(1, 1));
    fleet.wait(3600);
    fleet.observe("a");
    let of_the_old = fleet.observation("a");
    fleet.ledger.delete_cluster(&name("a"), "", false, fleet.now).unwrap();
    fleet.register("a", &[8]);
    fleet.deliver(Report { version: ReportVersion { epoch: 9, sequence: 0 }, ..of_the_old });
    assert_eq!(fleet.cores("a"), [0, 0, 8]);
    fleet.restart();
    fleet.add_pod("a", pod(Some(id), 1, Some(0)));
    assert_eq!(fleet.get(id).state, AllocationState::Expired);
}

#[test]
fn new_credentials_must_lead_to_the_same_cluster() {
    let mut fleet = Fleet::new(&[&[4]]);
    let mut update = |fingerprint: &str| {
        let connection =
            Connection { fingerprint: fingerprint.into(), server: "https://new".into() };
        fleet.ledger.update_cluster(
            &name("a"),
            "",
            ClusterPatch::default(),
            Some(connection),
            fleet.now,
        )
    };
    assert_eq!(update("other").unwrap_err().reason, Reason::DifferentCluster);
    update("a").unwrap();
    let cluster = fleet.ledger.cluster(&name("a")).unwrap();
    assert_eq!(
        (cluster.credentials_revision, cluster.server.as_str()),
        (cluster.revision, "https://new")
    );
}

#[test]
fn a_failed_probe_holds_up_only_a_reassignment_that_needs_its_cluster_and_only_until_it_is_unhealthy()
 {
    let deletion = |cores, selector: &str, status| {
        let mut fleet = Fleet::new(&[&[8], &[8], &[1]]);
        fleet.allocate(Workload {
            cluster_selector: name(selector),
            strategy: Some(Strategy::RoundRobin),
            ..workload(1, cores)
        });
        let mut report = fleet.report("b", ReportBody::Failed("down".into()));
        report.health.status = status;
        fleet.deliver(report);
        let moved = fleet.ledger.delete_cluster(&name("a"), "", true, fleet.now);
        moved.map(|moved| moved[0].old.state).map_err(|error| error.reason)
    };
    assert_eq!(deletion(4, "", HealthStatus::Healthy), Err(Reason::NoFreshObservation));
    assert_eq!(deletion(1, "", HealthStatus::Healthy), Ok(AllocationState::Released));
    assert_eq!(deletion(4, "name!=b", HealthStatus::Healthy), Ok(AllocationState::Failed));
    assert_eq!(deletion(4, "", HealthStatus::Unhealthy), Ok(AllocationState::Failed));
}
