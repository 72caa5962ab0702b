//! Recording applications that already run.

use std::sync::Arc;

use berth_model::allocation::*;
use berth_model::cluster::*;
use berth_model::observation::*;
use berth_model::*;
use berth_scheduler::Adoption;

use crate::fleet::*;
use crate::shorthand::*;

fn of(controller: &str, cores: i64, node: usize) -> PodGroup {
    let labels = labels(&[("app", controller)]);
    PodGroup { controller: controller.into(), labels, ..pod(None, cores, Some(node)) }
}

fn adopt(fleet: &mut Fleet, adoption: Adoption) -> Result<Arc<Allocation>, Reason> {
    let scheduled = fleet.ledger.adopt(adoption, false, fleet.now).map_err(|error| error.reason)?;
    assert_eq!(fleet.ledger.audit(), [""; 0]);
    Ok(scheduled.allocation.unwrap())
}

fn shapes(allocation: &Allocation) -> Vec<String> {
    let components = allocation.demand().components().iter();
    components.map(|c| format!("{} {}x{}", c.name, c.replicas, c.requests.cpu)).collect()
}

#[test]
fn a_full_cluster_in_maintenance_is_adopted_and_no_free_room_changes() {
    let mut fleet = Fleet::new(&[&[4, 4]]);
    let mut leaving = of("db", 1, 1);
    leaving.pods[0].terminating = true;
    let pods = [of("web", 2, 0), of("web", 2, 0), of("db", 3, 1), leaving];
    fleet.change("a", |a| a.pod_groups.extend(pods));
    fleet.set_state("a", ClusterState::Maintenance);
    fleet.commit();

    let foreseen = fleet.ledger.adopt(adoption("a", ""), true, fleet.now).unwrap();
    assert_eq!((foreseen.decision.laid.unwrap().replicas(), fleet.commit()), (3, false));
    let adopted = adopt(&mut fleet, Adoption { storage: Bytes(9), ..adoption("a", "") }).unwrap();
    assert_eq!(shapes(&adopted), ["db 1x3", "web 2x2"]);
    assert_eq!((adopted.state, &adopted.hold), (AllocationState::Active, &None));
    let usage = fleet.ledger.cluster_usage(&name("a"), fleet.now).unwrap();
    assert_eq!((usage.total.applications, usage.claimed_storage), (1, Bytes(9)));
    assert_eq!(fleet.cores("a"), [8, 0, 0]);
}

#[test]
fn only_pods_of_no_live_allocation_are_adopted() {
    let mut fleet = Fleet::new(&[&[16]]);
    assert_eq!(adopt(&mut fleet, adoption("a", "")), Err(Reason::NoPods));
    fleet.run(1, &[0]);
    fleet.change("a", |a| a.pod_groups.extend([of("web", 2, 0), of("db", 3, 0)]));
    let web = Adoption { application: Some(name("shop")), ..adoption("a", "app=web") };
    assert_eq!(shapes(&adopt(&mut fleet, web.clone()).unwrap()), ["web 1x2"]);
    assert_eq!(adopt(&mut fleet, web), Err(Reason::ApplicationTaken));

    let usage = fleet.ledger.namespaces(&name("a"), fleet.now).unwrap().into_values().next();
    assert_eq!(usage.map(|u| (u.requested.cpu.0, u.unallocated.cpu.0)), Some((6000, 3000)));
    let rest = fleet.ledger.adopt(adoption("a", ""), false, fleet.now).unwrap();
    assert_eq!(shapes(&rest.allocation.unwrap()), ["db 1x3"]);
    assert_eq!(texts(&rest.decision.warnings), ["2 pod(s) of other allocations are left out"]);
    assert_eq!(adopt(&mut fleet, adoption("a", "")), Err(Reason::PodsTaken));
}

#[test]
fn pods_that_an_ended_allocation_left_behind_go_to_the_one_that_adopts_them() {
    let mut fleet = Fleet::new(&[&[16]]);
    let old = fleet.run(2, &[0, 0]);
    assert_eq!(fleet.ledger.release(old, fleet.now).unwrap().observed_replicas, 2);
    assert_eq!(adopt(&mut fleet, adoption("a", "")).unwrap().observed_replicas, 2);
    assert_eq!(fleet.get(old).observed_replicas, 0);
    assert_eq!(adopt(&mut fleet, adoption("a", "")), Err(Reason::PodsTaken));
}

#[test]
fn adopting_needs_a_fresh_observation() {
    let mut fleet = Fleet::new(&[&[16]]);
    fleet.add_pod("a", of("web", 1, 0));
    fleet.wait(200);
    assert_eq!(adopt(&mut fleet, adoption("a", "")), Err(Reason::NoFreshObservation));
}

#[test]
fn an_adopted_application_is_resized_by_size_where_its_names_differ() {
    let mut fleet = Fleet::new(&[&[16]]);
    fleet.change("a", |a| a.pod_groups.extend([of("web", 1, 0), of("db", 4, 0)]));
    let id = adopt(&mut fleet, adoption("a", "")).unwrap().id;
    fleet.redeploy(id, resize_to(vec![spec(3, 1), spec(1, 4)]));
    assert_eq!(fleet.cores("a"), [5, 2, 9]);
}

#[test]
fn a_moved_application_gets_a_daemon_on_each_node_and_no_second_sidecar() {
    let mut fleet = Fleet::new(&[&[4, 4], &[4, 4, 4]]);
    let daemon = |node| PodGroup { is_daemon: true, ..of("agent", 1, node) };
    fleet.change("a", |a| a.pod_groups.extend([daemon(0), daemon(1), of("web", 2, 0)]));
    let pod_overhead = Some(Some(Resources::new(Millicores(1000), Bytes(0), 0)));
    fleet.update("b", ClusterPatch { pod_overhead, ..Default::default() });
    let old = adopt(&mut fleet, adoption("a", "")).unwrap();
    assert_eq!(shapes(&old), ["agent 2x1", "web 1x2"]);
    let new = fleet.ledger.allocate(replacing(&old), fleet.now).unwrap().allocation.unwrap();
    assert_eq!(shapes(&new), ["agent 3x1", "web 1x2"]);
}
