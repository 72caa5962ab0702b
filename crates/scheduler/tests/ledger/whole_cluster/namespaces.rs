//! ResourceQuotas and LimitRanges.

use berth_model::decision::Outcome;
use berth_model::objects::{Claim, LimitRange, NamespaceSettings, ResourceQuota, StorageClass};

use super::*;

fn with_quota(hard: Value, used: Value) -> Fleet {
    let mut fleet = cluster(&[16]);
    fleet.put::<ResourceQuota>("team", json!({"spec": {"hard": hard}, "status": {"used": used}}));
    fleet
}

#[test]
fn a_quota_counts_its_status_the_holds_and_the_pods_that_its_status_lacks() {
    let mut fleet = with_quota(json!({"cpu": "6"}), json!({"cpu": "1"}));
    let id = fleet.allocate(in_namespace("app=api", workload(1, 3)));
    assert_eq!(
        fleet.refuses(&[plain("web", 3, 1)]),
        "the ResourceQuota team is short of cpu (3 needed, 2 left after 3 held for others)"
    );
    fleet.arrive(pod_of("api", 3, 0));
    assert_eq!(fleet.get(id).hold, None);
    assert_eq!([3, 4].map(|it| fleet.fits(app(&[plain("web", it, 1)]))), [true, false]);
}

#[test]
fn a_quota_counts_other_objects_once() {
    let mut fleet = with_quota(json!({"services.loadbalancers": "1"}), json!({}));
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"type": "LoadBalancer"}});
    let id = fleet.allocate(app(&[service.clone(), plain("web", 1, 1)]));
    assert!(
        fleet
            .refuses(&[service.clone(), plain("api", 1, 1)])
            .contains("services.loadbalancers (1 needed, 0 left")
    );
    let full = json!({"services.loadbalancers": "1"});
    fleet.put::<ResourceQuota>("team", json!({"spec": {"hard": full}, "status": {"used": full}}));
    assert_eq!(fleet.roll(id, &[service, plain("web", 2, 1)]).outcome, Outcome::Placed);
}

#[test]
fn a_resize_needs_quota_for_its_growth_and_its_surge_and_may_always_shrink() {
    let mut fleet = with_quota(json!({"cpu": "5"}), json!({}));
    let id = fleet.allocate(app(&[plain("web", 2, 2)]));
    (0..2).for_each(|_| fleet.arrive(pod_of("web", 2, 0)));
    assert_eq!(
        objection(&fleet.roll(id, &[plain("web", 3, 2)])),
        "the ResourceQuota team is short of cpu (2 needed, 1 left)"
    );
    let mut restarted = deployment("web", 2, 2, json!({"containers": [{"image": "next"}]}));
    let stuck = fleet.roll(id, std::slice::from_ref(&restarted));
    assert!(objection(&stuck).starts_with("web would never roll"), "{stuck:?}");
    restarted["spec"]["strategy"] = json!({"rollingUpdate": {"maxUnavailable": 1}});
    assert_eq!(reasons(&fleet.roll(id, &[restarted])), ["SURGE_NOT_HELD"]);
    fleet.put::<ResourceQuota>("team", json!({"spec": {"hard": {"cpu": "0"}}}));
    assert_eq!(fleet.roll(id, &[plain("web", 1, 2)]).outcome, Outcome::Placed);
}

#[test]
fn a_default_request_is_held_and_reported() {
    let mut fleet = cluster(&[16]);
    fleet.put::<LimitRange>(
        "team",
        json!({"spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "2"}}]}}),
    );
    let decision = fleet.decide(app(&[having("web", 2, json!({"containers": [{}, {}]}))]));
    assert_eq!(
        texts(&decision.warnings),
        [
            "a LimitRange or a RuntimeClass raises the requests of each pod of web (cpu 3, memory 128Mi)"
        ]
    );
    fleet.restart();
    fleet.observe("a");
    assert_eq!(fleet.cores("a"), [0, 6, 10]);
}

#[test]
fn what_a_request_does_not_say_of_its_namespace_or_its_containers_is_named() {
    let fleet = with_quota(json!({"limits.cpu": "8"}), json!({}));
    assert_eq!(reasons(&fleet.dry_run(workload(1, 1))), ["NAMESPACE_NOT_CHECKED"]);
    assert_eq!(reasons(&fleet.dry_run(in_namespace("", workload(1, 1)))), ["QUOTA_NOT_CHECKED"]);
    assert_eq!(
        fleet.refuses(&[plain("web", 1, 1)]),
        "the ResourceQuota team refuses web, which has a container with no limits.cpu"
    );
    assert_eq!(reasons(&cluster(&[4]).dry_run(workload(1, 1))), [""; 0]);
}

#[test]
fn a_tenant_learns_nothing_of_anothers_namespace() {
    let mut fleet = with_quota(json!({"cpu": "1"}), json!({}));
    fleet.put::<NamespaceSettings>("default", json!({"labels": {"berth.dev/tenant": "acme"}}));
    let of = |tenant| {
        fleet.dry_run(Workload { tenant: Some(name(tenant)), ..app(&[plain("web", 2, 1)]) })
    };
    assert_eq!(of("acme").outcome, Outcome::Refused);
    assert_eq!(
        texts(&of("rival").warnings),
        ["not checked: the namespace's settings: default is another tenant's"]
    );
}

fn core(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}})
}

#[test]
fn objects_stay_promised_after_the_pods_have_come_and_through_a_resize() {
    let mut fleet = with_quota(json!({"services": "2"}), json!({}));
    let with = |count: usize| {
        let services = (0..count).map(|number| core("Service", &format!("s{number}")));
        Vec::from_iter(services.chain([plain("web", 1, 1)]))
    };
    let room = |fleet: &Fleet| (0..=2).rfind(|count| fleet.fits(app(&with(*count)))).unwrap();
    let id = fleet.allocate(app(&with(1)));
    fleet.arrive(pod_of("web", 1, 0));
    assert_eq!((fleet.get(id).hold.is_none(), room(&fleet)), (true, 1));
    assert_eq!(
        objection(&fleet.roll(id, &with(3))),
        "the ResourceQuota team is short of services (2 needed, 1 left after 1 held for others)"
    );
    assert_eq!(fleet.roll(id, &with(2)).outcome, Outcome::Placed);
    fleet.restart();
    fleet.observe("a");
    assert_eq!(room(&fleet), 0);
    fleet.ledger.release(id, fleet.now).unwrap();
    assert_eq!(room(&fleet), 2);
}

#[test]
fn the_first_manifests_of_an_allocation_are_not_charged_for_objects_that_it_may_have() {
    let mut fleet = with_quota(json!({"secrets": "1"}), json!({"secrets": "1"}));
    let id = fleet.allocate(in_namespace("", workload(1, 1)));
    let resized = fleet.roll(id, &[core("Secret", "key"), plain("web", 2, 1)]);
    assert_eq!(resized.outcome, Outcome::Placed);
}

#[test]
fn a_claim_that_grows_is_charged_the_difference() {
    let storage = |amount| json!({"requests.storage": amount});
    let mut fleet = with_quota(storage("5Gi"), storage("1Gi"));
    let claim = |size| {
        let mut claim = core("PersistentVolumeClaim", "data");
        let resources = json!({"requests": {"storage": size}});
        claim["spec"] =
            json!({"storageClassName": "disk", "volumeName": "data", "resources": resources});
        claim
    };
    fleet.put::<StorageClass>("disk", json!({"allowVolumeExpansion": true}));
    fleet.put::<Claim>("data", claim("1Gi"));
    let id = fleet.allocate(app(&[claim("1Gi"), plain("web", 1, 1)]));
    assert_eq!(
        objection(&fleet.roll(id, &[claim("8Gi"), plain("web", 1, 1)])),
        "the ResourceQuota team is short of requests.storage (7Gi needed, 4Gi left)"
    );
    assert_eq!(fleet.roll(id, &[claim("5Gi"), plain("web", 1, 1)]).outcome, Outcome::Placed);
}

#[test]
fn a_new_quota_counts_what_every_namespace_has_and_names_what_one_in_use_may() {
    let mut fleet = cluster(&[4]);
    let with = |hard: u32| {
        let mut quota = core("ResourceQuota", "own");
        quota["spec"] = json!({"hard": {"configmaps": hard}});
        app(&[quota, core("ConfigMap", "settings"), plain("web", 1, 1)])
    };
    assert!(!fleet.fits(with(1)));
    assert_eq!(reasons(&fleet.dry_run(with(2))), [""; 0]);
    fleet.arrive(pod_of("api", 1, 0));
    assert_eq!(reasons(&fleet.dry_run(with(2))), ["QUOTA_NOT_CHECKED"]);
}

#[test]
fn a_refusal_names_a_quota_that_could_never_do_and_a_default_that_is_to_blame() {
    let mut fleet = with_quota(json!({"cpu": "3"}), json!({}));
    fleet.arrive(PodGroup { namespace: name("other"), ..pod_of("api", 13, 0) });
    assert_eq!(
        fleet.refuses(&[plain("web", 1, 4)]),
        "the ResourceQuota team is short of cpu (4 needed, 3 in all)"
    );
    let mut fleet = cluster(&[4]);
    let limits = json!([{"type": "Container", "defaultRequest": {"cpu": "4"}}]);
    fleet.put::<LimitRange>("team", json!({"spec": {"limits": limits}}));
    let cause = fleet.refuses(&[having("web", 1, json!({"containers": [{}, {}]}))]);
    assert!(
        cause.ends_with("raises the requests of each pod of web (cpu 5, memory 128Mi)"),
        "{cause}"
    );
}
