//! Replacing an allocation on another cluster, and draining a cluster.

use berth_model::allocation::AllocationState::{Active, Expired, Reserved};
use berth_model::allocation::*;
use berth_model::cluster::*;
use berth_model::*;
use berth_scheduler::{AllocationRequest, Fault, Reassignment};

use crate::fleet::*;
use crate::shorthand::*;

fn replace(fleet: &mut Fleet, old: AllocationId) -> Result<AllocationId, Reason> {
    let placed = fleet.ledger.allocate(replacing(&fleet.get(old)), fleet.now);
    assert_eq!(fleet.ledger.audit(), [""; 0]);
    Ok(placed.map_err(|error| error.reason)?.allocation.unwrap().id)
}

fn drain(fleet: &mut Fleet, cluster: &str) -> Vec<Reassignment> {
    let moved = fleet.ledger.drain_cluster(&name(cluster), ttl(60), fleet.now).unwrap();
    assert_eq!(fleet.ledger.audit(), [""; 0]);
    moved
}

#[test]
fn a_replacement_goes_elsewhere_and_shares_the_name_until_either_ends() {
    let mut fleet = Fleet::new(&[&[64], &[4]]);
    let old = fleet.allocate(named("shop", workload(1, 2)));
    fleet.start(old, 2, 0);
    let new = replace(&mut fleet, old).unwrap();
    assert_eq!((fleet.cores("a"), fleet.cores("b")), ([2, 0, 62], [0, 2, 2]));
    assert_eq!((fleet.get(old).state, fleet.get(old).replaced_by), (Active, Some(new)));
    assert_eq!((fleet.get(new).state, fleet.get(new).replaces), (Reserved, Some(old)));

    fleet.restart();
    fleet.observe_all();
    assert_eq!([old, new].map(|id| replace(&mut fleet, id)), [Err(Reason::ApplicationTaken); 2]);
    fleet.ledger.release(old, fleet.now).unwrap();
    assert_eq!(replace(&mut fleet, old), Err(Reason::ForbiddenTransition));
    let back = replace(&mut fleet, new).unwrap();
    assert_eq!(fleet.get(back).cluster.as_str(), "a");
}

#[test]
fn a_replacement_that_fits_nowhere_else_leaves_the_old_one_as_it_was() {
    let mut fleet = Fleet::new(&[&[64]]);
    let old = fleet.run(2, &[0]);
    fleet.commit();
    let refused = fleet.ledger.allocate(replacing(&fleet.get(old)), fleet.now).unwrap().decision;
    assert_eq!(objection(&refused), "it has the allocation that is to be replaced");
    assert!(!fleet.commit());
}

#[test]
fn another_tenant_or_application_cannot_be_replaced() {
    let mut fleet = Fleet::new(&[&[4], &[4]]);
    let shop = || named("shop", workload(1, 1));
    let replaces = Some(fleet.allocate(shop()));
    for other in [named("blog", shop()), Workload { tenant: Some(name("acme")), ..shop() }] {
        let error =
            fleet.ledger.allocate(AllocationRequest { replaces, ..other.into() }, fleet.now);
        assert_eq!(error.unwrap_err().field.as_deref(), Some("replaces"));
    }
}

#[test]
fn a_replacement_that_fails_is_followed_by_another_of_the_same_allocation() {
    let mut fleet = Fleet::new(&[&[64], &[8], &[4]]);
    let old = fleet.allocate(named("shop", workload(1, 2)));
    let first = replace(&mut fleet, old).unwrap();
    let (_, placed) =
        fleet.ledger.report_failure(first, String::new(), Fault::Cluster, true, fleet.now).unwrap();
    let second = placed.unwrap().allocation.unwrap();
    assert_eq!((second.cluster.as_str(), second.replaces), ("c", Some(old)));
    assert_eq!(fleet.get(old).replaced_by, Some(second.id));
}

#[test]
fn a_drain_holds_a_replacement_for_each_oldest_first_and_ends_none() {
    let mut fleet = Fleet::new(&[&[16]]);
    let ids = [fleet.run(3, &[0]), fleet.run(3, &[0]), fleet.run(1, &[0]), fleet.run(1, &[0])];
    fleet.ledger.release(ids[3], fleet.now).unwrap();
    fleet.register("b", &[4]);

    let moved = drain(&mut fleet, "a");
    let outcomes: Vec<_> =
        moved.iter().map(|m| (m.old.id, m.old.state, m.replacement.is_some())).collect();
    assert_eq!(outcomes, [(ids[0], Active, true), (ids[1], Active, false), (ids[2], Active, true)]);
    assert_eq!(fleet.ledger.cluster(&name("a")).unwrap().settings.state, ClusterState::Maintenance);
    assert_eq!((fleet.cores("a"), fleet.cores("b")), ([8, 0, 8], [0, 4, 0]));

    fleet.register("c", &[4]);
    let again = drain(&mut fleet, "a");
    assert_eq!((&again[0].replacement, &again[0].decision), (&moved[0].replacement, &None));
    assert_eq!(again[1].replacement.as_ref().unwrap().cluster.as_str(), "c");
}

#[test]
fn a_drains_replacement_expires_at_its_ttl_and_cannot_return_once_there_is_another() {
    let mut fleet = Fleet::new(&[&[16], &[4]]);
    let old = fleet.run(2, &[0]);
    let first = drain(&mut fleet, "a")[0].replacement.clone().unwrap().id;
    fleet.wait(61);
    fleet.observe_all();
    assert_eq!((fleet.get(first).state, fleet.get(old).state), (Expired, Active));

    let second = drain(&mut fleet, "a")[0].replacement.clone().unwrap().id;
    fleet.start(first, 2, 0);
    assert_eq!((fleet.get(first).state, fleet.get(old).replaced_by), (Expired, Some(second)));
}

#[test]
fn a_drain_keeps_to_the_workloads_own_constraints() {
    let mut fleet = Fleet::new(&[&[16], &[16]]);
    fleet.allocate(on("a", workload(1, 1)));
    let moved = drain(&mut fleet, "a").remove(0);
    let refusal = moved.decision.unwrap().refusal().unwrap().message;
    assert!(refusal.contains("b: it does not match the selector name=a"), "{refusal}");
}
