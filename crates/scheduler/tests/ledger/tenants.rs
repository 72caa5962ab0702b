//! Tenants' quotas and suspensions.

use std::collections::BTreeSet;

use berth_model::allocation::AllocationState::{Active, Expired, Paused, Reserved};
use berth_model::allocation::*;
use berth_model::cluster::*;
use berth_model::decision::*;
use berth_model::demand::*;
use berth_model::tenant::*;
use berth_model::*;
use berth_scheduler::{Adoption, Fault, Reacquired, Resumed};

use crate::fleet::*;
use crate::shorthand::*;

pub fn acme() -> TenantName {
    name("acme")
}

pub fn of_acme(workload: Workload) -> Workload {
    Workload { tenant: Some(acme()), ..workload }
}

fn quota(limits: &[(&str, &str)]) -> Result<Quota, Invalid> {
    Quota::parse(
        &limits.iter().map(|(name, limit)| (name.to_string(), limit.to_string())).collect(),
    )
}

impl Fleet {
    pub fn limit(&mut self, limits: &[(&str, &str)]) {
        let patch = TenantPatch { quota: Some(quota(limits).unwrap()), ..Default::default() };
        self.ledger.update_tenant(&acme(), "", patch).unwrap();
    }

    pub fn used(&self, resource: &str) -> String {
        assert_eq!(self.ledger.audit(), [""; 0]);
        self.ledger.tenant(&acme()).used.quantities().remove(resource).unwrap_or("0".into())
    }

    pub fn retake(&mut self, cluster: &str) -> Result<Reacquired, Error> {
        self.ledger.reacquire_capacity(
            &name(cluster),
            &Resumed::Tenant(acme(), BTreeSet::new()),
            true,
            self.now,
        )
    }

    fn states<const N: usize>(&self, ids: [AllocationId; N]) -> [AllocationState; N] {
        assert_eq!(self.ledger.audit(), [""; 0]);
        ids.map(|id| self.get(id).state)
    }

    fn lagging(&self) -> String {
        listed(self.ledger.tenant(&acme()).tenant.lagging)
    }
}

fn reason(decision: &Decision) -> Option<Reason> {
    decision.refusal().map(|refusal| refusal.reason)
}

#[test]
fn a_limit_that_is_no_amount_of_a_known_resource_is_named() {
    for (limit, problem) in [
        (("pods", "5"), "\"pods\" cannot be limited"),
        (("applications", "1.5"), "is not a whole number"),
        (("memory", "512m"), "is Mi meant?"),
        (("storage", "1GB"), "storage: "),
        (("cpu", "-1"), "cpu: "),
    ] {
        let error = quota(&[limit]).unwrap_err().0;
        assert!(error.contains(problem), "{error}");
    }
}

#[test]
fn each_limit_holds_across_the_fleet_and_the_refusal_has_the_figures() {
    let gpu = ComponentSpec { requests: [("x.io/gpu".into(), "1".into())].into(), ..spec(1, 1) };
    for (limit, figures) in [
        (("cpu", "250m"), "cpu (100m more needed, 200m of 250m used)"),
        (("memory", "256Mi"), "memory (128Mi more needed, 256Mi of 256Mi used)"),
        (("storage", "5Gi"), "storage (2Gi more needed, 4Gi of 5Gi used)"),
        (("applications", "2"), "applications (1 more needed, 2 of 2 used)"),
        (("x.io/gpu", "2"), "x.io/gpu (1 more needed, 2 of 2 used)"),
    ] {
        let mut fleet = Fleet::new(&[&[4], &[4]]);
        for cluster in ["a", "b"] {
            fleet.change(cluster, |c| c.nodes[0].allocatable.set_extended(&name("x.io/gpu"), 4));
        }
        fleet.limit(&[limit]);
        let one = of_acme(workload_of(vec![gpu.clone()]));
        let first = fleet.allocate(on("a", one.clone()));
        fleet.allocate(on("b", one.clone()));
        fleet.restart();
        fleet.observe_all();
        let refused = fleet.decide(one.clone());
        assert_eq!(reason(&refused), Some(Reason::QuotaExceeded));
        assert_eq!(
            objection(&refused),
            format!("tenant acme would be over its quota of {figures}")
        );
        assert!(refused.id.is_some() && !fleet.fits(one.clone()) && fleet.fits(workload(1, 1)));
        fleet.ledger.release(first, fleet.now).unwrap();
        assert!(fleet.fits(one));
    }
}

#[test]
fn daemons_count_on_each_node_and_the_clusters_overhead_does_not() {
    let mut fleet = Fleet::new(&[&[4, 4, 4]]);
    let overhead = Some(Some(Resources::new(Millicores(500), Bytes(0), 0)));
    fleet.update("a", ClusterPatch { pod_overhead: overhead, ..Default::default() });
    let daemon = of_acme(workload_of(vec![ComponentSpec { is_daemon: true, ..spec(0, 1) }]));
    fleet.limit(&[("cpu", "2")]);
    assert_eq!(reason(&fleet.decide(daemon.clone())), Some(Reason::QuotaExceeded));
    fleet.limit(&[("cpu", "3")]);
    fleet.allocate(daemon);
    assert_eq!(fleet.used("cpu"), "3");
}

#[test]
fn a_tenant_over_a_lowered_quota_can_move_and_shrink_but_not_grow() {
    let mut fleet = Fleet::new(&[&[8], &[8], &[8]]);
    let first = fleet.allocate(of_acme(workload(4, 1)));
    fleet.limit(&[("cpu", "2"), ("applications", "1")]);
    let request = replacing(&fleet.get(first));
    let second = fleet.ledger.allocate(request, fleet.now).unwrap().allocation.unwrap();
    assert_eq!([fleet.used("cpu"), fleet.used("applications")], ["4", "1"]);
    assert_eq!(reason(&fleet.resize(second.id, 5, 1)), Some(Reason::QuotaExceeded));
    assert_eq!(reason(&fleet.resize(second.id, 3, 1)), None);
    assert_eq!(fleet.used("cpu"), "4");
    fleet.ledger.release(first, fleet.now).unwrap();
    assert_eq!(fleet.used("cpu"), "3");

    let moved = fleet.ledger.delete_cluster(&second.cluster, "", true, fleet.now).unwrap();
    let third = moved[0].replacement.as_ref().unwrap().id;
    let (_, again) =
        fleet.ledger.report_failure(third, String::new(), Fault::Cluster, true, fleet.now).unwrap();
    assert!(again.unwrap().allocation.is_some());
    assert_eq!(fleet.used("cpu"), "3");
}

#[test]
fn quota_that_a_pause_or_an_expiry_freed_may_be_gone_afterwards() {
    let mut fleet = Fleet::new(&[&[8]]);
    fleet.limit(&[("cpu", "2")]);
    let paused = fleet.allocate(of_acme(workload(1, 2)));
    fleet.ledger.pause(paused, fleet.now).unwrap();
    assert_eq!([fleet.used("cpu"), fleet.used("storage")], ["0", "2Gi"]);
    let late = fleet.allocate(Workload { hold_ttl: ttl(5), ..of_acme(workload(1, 2)) });
    fleet.wait(6);
    fleet.observe("a");
    fleet.allocate(of_acme(workload(1, 1)));

    let resumed = fleet.ledger.resume(paused, None, fleet.now).unwrap().unwrap();
    assert_eq!(reason(&resumed.decision), Some(Reason::QuotaExceeded));
    fleet.start(late, 2, 0);
    assert_eq!(fleet.states([paused, late]), [Paused, Expired]);
    let adoption = Adoption { tenant: Some(acme()), ..adoption("a", "") };
    let error = fleet.ledger.adopt(adoption, false, fleet.now).unwrap_err();
    assert_eq!(error.reason, Reason::QuotaExceeded);
}

#[test]
fn a_suspension_refuses_work_and_its_resume_restores_each_state() {
    let mut fleet = Fleet::new(&[&[8]]);
    let ids @ [_, active, before, during] =
        [(); 4].map(|()| fleet.allocate(of_acme(workload(1, 1))));
    fleet.ledger.confirm(active, Default::default(), fleet.now).unwrap();
    fleet.ledger.pause(before, fleet.now).unwrap();
    fleet.ledger.suspend_tenant(&acme(), fleet.now);
    fleet.ledger.pause(during, fleet.now).unwrap();
    fleet.restart();
    fleet.observe_all();
    assert_eq!((fleet.states(ids), fleet.cores("a")), ([Paused; 4], [0, 0, 8]));

    let (now, bigger) = (fleet.now, resize_to(vec![spec(2, 1)]));
    for error in [
        fleet.ledger.allocate(of_acme(workload(1, 1)).into(), now).unwrap_err(),
        fleet.ledger.resize(active, bigger.clone(), false, now).unwrap_err(),
        fleet.ledger.resume(active, None, now).unwrap_err(),
        fleet
            .ledger
            .adopt(Adoption { tenant: Some(acme()), ..adoption("a", "") }, false, now)
            .unwrap_err(),
        fleet.retake("a").unwrap_err(),
    ] {
        assert_eq!(error.reason, Reason::TenantSuspended);
    }
    fleet.ledger.resize_back(active, bigger, now).unwrap();

    fleet.ledger.resume_tenant(&acme(), false);
    assert_eq!(fleet.retake("a").unwrap().decisions.len(), 2);
    assert_eq!(
        (fleet.states(ids), fleet.cores("a")),
        ([Reserved, Active, Paused, Paused], [0, 3, 5])
    );
}

#[test]
fn a_resume_takes_all_of_a_clusters_room_or_none_unless_it_is_forced() {
    let mut fleet = Fleet::new(&[&[8]]);
    let ids = ["shop", "blog"].map(|app| fleet.allocate(named(app, of_acme(workload(1, 3)))));
    fleet.ledger.suspend_tenant(&acme(), fleet.now);
    fleet.allocate(workload(1, 4));

    fleet.ledger.resume_tenant(&acme(), false);
    let refusal = fleet.retake("a").unwrap().refusal.unwrap();
    assert!(
        refusal.reason == Reason::NothingFits && refusal.message.contains("\"blog\""),
        "{refusal}"
    );
    assert_eq!((fleet.states(ids), fleet.cores("a")), ([Paused; 2], [0, 4, 4]));

    fleet.ledger.resume_tenant(&acme(), true);
    let Reacquired { refusal, warnings, .. } = fleet.retake("a").unwrap();
    assert_eq!((refusal, warnings.len()), (None, 1));
    assert_eq!((fleet.states(ids), fleet.cores("a")), ([Reserved, Active], [0, 7, 1]));
}

#[test]
fn a_cluster_lags_until_it_has_carried_out_the_latest_request() {
    let mut fleet = Fleet::new(&[&[4], &[4]]);
    fleet.ledger.resume_tenant(&acme(), false);
    fleet.ledger.suspend_tenant(&acme(), fleet.now);
    fleet.ledger.cluster_caught_up(&acme(), &name("a"), 1);
    fleet.ledger.cluster_caught_up(&acme(), &name("b"), 2);
    assert_eq!(fleet.lagging(), "a");
    fleet.register("c", &[4]);
    fleet.ledger.delete_cluster(&name("a"), "", false, fleet.now).unwrap();
    fleet.restart();
    assert_eq!(fleet.lagging(), "c");
    let storage =
        ObjectStorage { endpoint: name("https://s3.invalid"), admin_secret: name("s3/root") };
    fleet.update("b", ClusterPatch { object_storage: Some(Some(storage)), ..Default::default() });
    assert_eq!(fleet.lagging(), "b, c");
}
