//! The order that a placement gives, and the cause that a refusal gives.

use berth_model::decision::{Concern, Subject, Warning};
use berth_model::objects::ClusterObjects;
use berth_model::pool::PoolSettings;
use strum::{VariantArray, VariantNames};

use super::*;

#[test]
fn an_order_is_given_only_where_another_could_strand_a_pod() {
    let db = || deployment("db", 1, 3, json!({"nodeSelector": {"zone": "z0"}}));
    let order =
        |cores: &[i64], objects: &[Value]| texts(&cluster(cores).dry_run(app(objects)).warnings);
    let db_first =
        ["create the pods in this order, since in another order one might not fit: db, web"];
    assert_eq!(order(&[4, 32], &[plain("web", 2, 1), db()]), db_first);
    assert_eq!(order(&[4, 32], &[db(), plain("web", 2, 1)]), db_first);
    assert_eq!(order(&[5, 32], &[plain("web", 2, 1), db()]), [""; 0]);
    assert_eq!(order(&[4, 4], &[plain("web", 2, 2), plain("api", 2, 2)]), [""; 0]);
    assert_eq!(order(&[4, 4, 4], &[plain("web", 2, 1), plain("db", 1, 4)]), [""; 0]);
    assert_eq!(order(&[4, 4, 4], &[plain("db", 1, 4), plain("web", 3, 1)]), db_first);
}

#[test]
fn a_fit_that_no_order_makes_safe_is_named() {
    // It fits only if web's pods share the large node, and db's first would take all of that.
    let decision = cluster(&[7, 3]).dry_run(app(&[plain("web", 2, 2), plain("db", 2, 3)]));
    assert_eq!(reasons(&decision), ["CREATION_ORDER", "PREFERENCES_NOT_CHECKED"]);
}

#[test]
fn a_refusal_gives_the_cause_that_would_last() {
    let mut fleet = cluster(&[4, 4]);
    let settings = PoolSettings {
        is_default: true,
        admission_threshold: Some(name("0.25")),
        ..Default::default()
    };
    fleet.add_pool("pool", &["a"], settings);
    fleet.arrive(pod(None, 3, Some(0)));
    let mut gpu = plain("web", 1, 1);
    gpu["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] =
        json!({"nvidia.com/gpu": 4});
    for (workload, cause) in [
        (plain("web", 1, 1), "cpu utilisation is 37.5%, and the threshold is 25%"),
        (gpu, "short of nvidia.com/gpu (4 needed, 0 free)"),
        (having("web", 1, json!({"runtimeClassName": "kata"})), "it has no RuntimeClass kata"),
        (
            plain("web", 1, 5),
            "no node fits web, even an empty one: 2 nodes short of cpu (5 needed, at most 4 in all)",
        ),
    ] {
        assert_eq!(fleet.refuses(&[workload]), cause);
    }
}

#[test]
fn an_application_that_runs_already_is_told_to_adopt() {
    let mut fleet = cluster(&[4]);
    fleet.arrive(pod_of("web", 3, 0));
    let is_told =
        |fleet: &Fleet, name| fleet.refuses(&[plain(name, 1, 3)]).contains("`berth adopt`");
    assert_eq!(["web", "api"].map(|name| is_told(&fleet, name)), [true, false]);
    fleet.ledger.adopt(adoption("a", ""), false, fleet.now).unwrap();
    assert!(!is_told(&fleet, "web"));
}

#[test]
fn under_a_prober_of_0_1_0_only_what_a_request_needs_is_named() {
    let mut fleet = cluster(&[4]);
    fleet.change("a", |a| {
        (a.objects, a.lacks_traits) = (Arc::new(ClusterObjects::unread(&"old".into())), true)
    });
    assert_eq!(reasons(&fleet.dry_run(workload(1, 1))), [""; 0]);
    let pod = json!({"runtimeClassName": "kata", "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]});
    let monitor = json!({"apiVersion": "example.com/v1", "kind": "Monitor"});
    assert_eq!(
        reasons(&fleet.dry_run(app(&[having("web", 1, pod), monitor])))
            .join(" ")
            .replace("_NOT_CHECKED", ""),
        "KINDS NAMESPACE QUOTA LIMIT_RANGE RUNTIME_CLASS POD_RULES VOLUMES ATTACH_LIMIT"
    );
}

#[test]
fn strictness_outlives_a_restart_and_holds_for_a_move() {
    let mut fleet = Fleet::new(&[&[8], &[4]]);
    fleet.change("b", |b| b.objects = Arc::new(ClusterObjects::unread(&"forbidden".into())));
    let id = fleet.allocate(Workload { is_strict: true, ..app(&[plain("web", 1, 1)]) });
    let before = fleet.get(id);
    fleet.restart();
    fleet.observe_all();
    assert_eq!(fleet.get(id).workload, before.workload);
    let decision = fleet.ledger.dry_run(replacing(&fleet.get(id)), fleet.now).unwrap();
    assert!(objection(&decision).starts_with("the request is strict"));
}

#[test]
fn the_manual_lists_every_warnings_reason() {
    let manual = include_str!("../../../../../docs/warnings.md");
    let general =
        Warning::VARIANTS.iter().copied().filter(|it| !["MANIFEST", "NOT_CHECKED"].contains(it));
    let particular = Concern::VARIANTS
        .iter()
        .map(<&str>::from)
        .chain(Subject::VARIANTS.iter().map(<&str>::from));
    let missing: Vec<_> =
        general.chain(particular).filter(|it| !manual.contains(&format!("`{it}`"))).collect();
    assert_eq!(missing, [""; 0]);
}
