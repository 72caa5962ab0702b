//! Planning an allocation, and applying the plan later.

use berth_model::decision::Outcome;
use berth_model::*;
use berth_scheduler::Plan;

use crate::fleet::*;
use crate::tenants::{acme, of_acme};

fn plan(fleet: &Fleet, cores: i64) -> Plan {
    fleet.ledger.plan(of_acme(workload(1, cores)).into(), fleet.now).unwrap()
}

fn apply(fleet: &mut Fleet, plan: Plan) -> Option<String> {
    let allocation = fleet.ledger.apply(plan).unwrap().allocation;
    assert_eq!(fleet.ledger.audit(), [""; 0]);
    allocation.map(|allocation| allocation.cluster.to_string())
}

#[test]
fn a_plan_holds_nothing_until_it_is_applied() {
    let mut fleet = Fleet::new(&[&[4]]);
    fleet.commit();
    let plan = plan(&fleet, 3);
    assert_eq!((plan.decision().cluster(), plan.decision().id), (Some(&name("a")), None));
    assert_eq!((fleet.cores("a"), fleet.commit()), ([0, 0, 4], false));
    assert_eq!(apply(&mut fleet, plan).unwrap(), "a");
    assert_eq!(fleet.cores("a"), [0, 3, 1]);
}

#[test]
fn plans_for_the_same_capacity_do_not_all_get_it() {
    let mut fleet = Fleet::new(&[&[4], &[4]]);
    let plans = [3, 3, 3].map(|cores| plan(&fleet, cores));
    assert!(plans.iter().all(|plan| plan.decision().cluster() == Some(&name("a"))));
    let clusters = plans.map(|plan| apply(&mut fleet, plan));
    assert_eq!(clusters, [Some("a".into()), Some("b".into()), None]);
}

#[test]
fn a_plan_yields_to_pods_that_were_observed_since() {
    let mut fleet = Fleet::new(&[&[4]]);
    let plan = plan(&fleet, 3);
    fleet.add_pod("a", pod(None, 2, Some(0)));
    assert_eq!(apply(&mut fleet, plan), None);
}

#[test]
fn a_plan_does_not_get_capacity_that_a_rollback_has_taken_back() {
    let mut fleet = Fleet::new(&[&[4]]);
    let id = fleet.allocate(workload(1, 3));
    let savepoint = fleet.ledger.savepoint();
    fleet.ledger.release(id, fleet.now).unwrap();
    let plan = plan(&fleet, 3);
    assert_eq!(plan.decision().outcome, Outcome::Placed);
    fleet.ledger.roll_back_to(savepoint);
    assert_eq!(apply(&mut fleet, plan), None);
}

#[test]
fn a_plan_is_refused_once_its_tenant_is_suspended() {
    let mut fleet = Fleet::new(&[&[4]]);
    let plan = plan(&fleet, 1);
    fleet.ledger.suspend_tenant(&acme(), fleet.now);
    assert_eq!(fleet.ledger.apply(plan).unwrap_err().reason, Reason::TenantSuspended);
}
