//! A tenant that may use only some pools.

use berth_model::allocation::Workload;
use berth_model::pool::*;
use berth_model::tenant::TenantPatch;
use berth_model::*;

use crate::fleet::*;
use crate::shorthand::*;
use crate::tenants::{acme, of_acme};

fn confine(fleet: &mut Fleet, pools: &[&str]) -> Result<(), Error> {
    let pools = Some(pools.iter().map(|pool| name(pool)).collect());
    fleet.ledger.update_tenant(&acme(), "", TenantPatch { pools, ..Default::default() })
}

/// The tenant may use `eu` and `gpu`, and the default is `us`.
fn confined() -> Fleet {
    let mut fleet = Fleet::new(&[&[8], &[8], &[8]]);
    fleet.add_pool("us", &["a"], PoolSettings { is_default: true, ..Default::default() });
    fleet.add_pool("gpu", &["b"], PoolSettings::default());
    fleet.add_pool("eu", &["c"], PoolSettings::default());
    confine(&mut fleet, &["eu", "gpu"]).unwrap();
    fleet.restart();
    fleet.observe_all();
    fleet
}

fn place(fleet: &Fleet, pool: Option<&str>) -> Result<String, Reason> {
    let workload = Workload { pool: pool.map(name), ..of_acme(workload(1, 1)) };
    let decision =
        fleet.ledger.dry_run(workload.into(), fleet.now).map_err(|error| error.reason)?;
    Ok(decision.cluster().unwrap().to_string())
}

#[test]
fn it_gets_one_of_its_pools_and_never_the_default_or_the_whole_fleet() {
    let mut fleet = confined();
    assert_eq!(
        [None, Some("eu")].map(|pool| place(&fleet, pool)),
        [Ok("b".into()), Ok("c".into())]
    );
    for pool in ["us", "none"] {
        assert_eq!(place(&fleet, Some(pool)), Err(Reason::PoolNotAllowed));
    }
    let first = PoolPatch { priority: Some(Some(1)), ..Default::default() };
    fleet.ledger.update_pool(&name("eu"), "", first, fleet.now).unwrap();
    assert_eq!(place(&fleet, None), Ok("c".into()));

    ["eu", "gpu"].into_iter().for_each(|pool| fleet.ledger.delete_pool(&name(pool), "").unwrap());
    assert_eq!(place(&fleet, None), Err(Reason::PoolDisabled));
    assert_eq!(confine(&mut fleet, &["eu", "typo"]).unwrap_err().reason, Reason::PoolNotFound);
    confine(&mut fleet, &[]).unwrap();
    assert_eq!(place(&fleet, None), Ok("a".into()));
}

#[test]
fn its_decisions_name_no_cluster_outside_the_pool() {
    let decision = confined().dry_run(of_acme(workload(1, 9)));
    assert_eq!(Vec::from_iter(decision.rejections.iter().map(|it| it.cluster.as_str())), ["b"]);
}

#[test]
fn a_drain_keeps_it_inside_the_pools_that_it_has_now() {
    let mut fleet = confined();
    let id = fleet.allocate(Workload { pool: Some(name("eu")), ..of_acme(workload(1, 1)) });
    confine(&mut fleet, &["gpu"]).unwrap();
    assert_eq!(fleet.resize(id, 2, 1).refusal(), None);
    let moved = fleet.ledger.drain_cluster(&name("c"), ttl(60), fleet.now).unwrap().remove(0);
    let decision = moved.decision.unwrap();
    assert!(objection(&decision).contains("may not use pool eu"));
    assert_eq!(Vec::from_iter(decision.rejections.iter().map(|it| it.cluster.as_str())), ["c"]);
}
