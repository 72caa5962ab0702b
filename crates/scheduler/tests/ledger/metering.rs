//! What is recorded of charges, and which tenants get gauges.

use berth_model::allocation::Workload;
use berth_model::tenant::{Quota, TenantPatch};

use crate::fleet::*;
use crate::tenants::of_acme;

#[test]
fn a_change_that_is_undone_or_leaves_the_charge_alone_records_nothing() {
    let mut fleet = Fleet::new(&[&[8]]);
    let (id, now) = (fleet.allocate(of_acme(workload(1, 2))), fleet.now);
    assert_eq!(fleet.ledger.take_charges(now).len(), 1);
    fleet.ledger.trial(|it| it.release(id, now)).unwrap();
    fleet.ledger.trial(|it| it.allocate(workload(1, 1).into(), now)).unwrap();
    fleet.ledger.extend_hold(id, None, now).unwrap();
    assert_eq!(fleet.ledger.take_charges(now), []);
}

#[test]
fn the_tenants_nearest_their_quotas_are_listed_and_then_the_largest() {
    let mut fleet = Fleet::new(&[&[100]]);
    for (tenant, cores, limit) in
        [("big", 20, None), ("full", 1, Some("1")), ("half", 5, Some("10")), ("small", 2, None)]
    {
        let quota = limit.map(|it| Quota::parse(&[("cpu".into(), it.into())].into()).unwrap());
        let patch = TenantPatch { quota, ..Default::default() };
        fleet.ledger.update_tenant(&name(tenant), "", patch).unwrap();
        fleet.allocate(Workload { tenant: Some(name(tenant)), ..workload(1, cores) });
    }
    let allowances = fleet.ledger.allowances(3);
    let cpu = allowances.listed.iter().map(|(tenant, all)| {
        let cpu = all.iter().find(|it| it.resource == "cpu").unwrap();
        (tenant.as_str(), cpu.used, cpu.limit)
    });
    let expected = [("full", 1.0, Some(1.0)), ("half", 5.0, Some(10.0)), ("big", 20.0, None)];
    assert_eq!((Vec::from_iter(cpu), allowances.left_out), (expected.into(), 1));
}
