//! A rollout that has no room for its surge. tests/e2e/cases has the real controller judge those
//! that have no node for it.

use berth_model::decision::Outcome;

use super::*;

fn version(image: &str, mut workload: Value) -> Value {
    workload["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
    workload
}

fn yielding(mut workload: Value) -> Value {
    workload["spec"]["strategy"] = json!({"rollingUpdate": {"maxUnavailable": 1}});
    workload
}

fn apart(cores: i64) -> Value {
    let term = json!({"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "web"}}});
    deployment("web", 3, cores, json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}))
}

fn running(fleet: &mut Fleet, workloads: &[(&Value, &[usize])]) -> AllocationId {
    let id = fleet.allocate(app(&Vec::from_iter(workloads.iter().map(|it| it.0.clone()))));
    for (workload, nodes) in workloads {
        nodes.iter().for_each(|node| fleet.arrive(replica(workload, *node)));
    }
    assert_eq!(fleet.get(id).hold, None);
    id
}

#[test]
fn on_a_full_cluster_it_rolls_only_if_an_old_pod_may_stop_first() {
    let (mut fleet, web) = (cluster(&[2, 2]), plain("web", 2, 2));
    let id = running(&mut fleet, &[(&web, &[0, 1])]);
    fleet.restart();
    fleet.observe("a");
    let refusal = fleet.roll(id, &[version("v2", web.clone())]);
    assert!(objection(&refusal).starts_with("web would never roll, since no old pod may stop"));
    assert!(objection(&refusal).ends_with("2 nodes short of cpu (2 needed, at most 0 free)"));
    let restart = Resize { restarts_all: true, ..resize_to(vec![named_spec("web", 2, 2)]) };
    assert!(objection(&fleet.redeploy(id, restart)).starts_with("web would never roll"));

    assert_eq!(reasons(&fleet.roll(id, std::slice::from_ref(&web))), [""; 0]);
    assert_eq!(reasons(&fleet.roll(id, &[yielding(version("v2", web))])), ["SURGE_NOT_HELD"]);
}

fn named_spec(name: &str, replicas: i32, cores: i64) -> demand::ComponentSpec {
    demand::ComponentSpec { name: name.into(), storage: "0".into(), ..spec(replicas, cores) }
}

#[test]
fn two_workloads_may_take_turns_in_the_room_for_one_surge() {
    let (mut fleet, web, api) = (cluster(&[3]), plain("web", 1, 1), plain("api", 1, 1));
    let id = running(&mut fleet, &[(&web, &[0]), (&api, &[0])]);
    let decision = fleet.roll(id, &[version("v2", web), version("v2", api)]);
    assert_eq!((decision.outcome, reasons(&decision)), (Outcome::Placed, vec!["SURGE_NOT_HELD"]));
}

#[test]
fn pods_that_keep_apart_may_grow_with_no_surge_since_it_could_take_nobodys_room() {
    let mut fleet = cluster(&[4, 4, 4]);
    let id = running(&mut fleet, &[(&apart(1), &[0, 1, 2])]);
    assert!(objection(&fleet.roll(id, &[apart(3)])).contains("leaves no node for one more pod"));
    assert_eq!(fleet.roll(id, &[yielding(apart(5))]).outcome, Outcome::Refused);
    assert_eq!(fleet.roll(id, &[yielding(apart(3))]).outcome, Outcome::Placed);
    assert_eq!(fleet.cores("a"), [3, 6, 3]);
}

#[test]
fn a_node_that_an_autoscaler_can_add_is_one_for_the_surge() {
    let mut fleet = cluster(&[4, 4, 4]);
    assert_eq!(reasons(&fleet.dry_run(app(&[apart(1)]))), ["NEVER_ROLLS"]);
    fleet.declare("a", vec![template("extra", 4, 1)]);
    assert_eq!(reasons(&fleet.dry_run(app(&[apart(1)]))), [""; 0]);
}

#[test]
fn an_adopted_application_is_only_warned_since_its_manifests_may_be_what_runs() {
    let mut fleet = cluster(&[4, 4, 4]);
    (0..3).for_each(|node| fleet.arrive(replica(&apart(1), node)));
    let id =
        fleet.ledger.adopt(adoption("a", ""), false, fleet.now).unwrap().allocation.unwrap().id;
    let decision = fleet.roll(id, &[apart(1)]);
    assert_eq!(reasons(&decision), ["SURGE_NOT_HELD", "NEVER_ROLLS"], "{decision:?}");
}

#[test]
fn pods_between_an_autoscalers_bounds_are_no_drift_below_its_maximum() {
    let target = json!({"kind": "Deployment", "name": "web"});
    let spec = json!({"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 4});
    let scaler =
        json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "spec": spec});
    let text = json!({"kind": "List", "items": [plain("web", 1, 1), scaler]}).to_string();
    let reader = berth_manifest::Reader { counts_max_replicas: true, ..Default::default() };
    let mut fleet = cluster(&[8]);
    let served = |a: &mut observation::Observation| {
        a.objects = Arc::new(objects::ClusterObjects::unread(&"".into()))
    };
    fleet.change("a", served);
    let id = fleet.allocate(in_namespace("", Workload::new(reader.read(&text).unwrap().demand)));
    fleet.arrive(replica(&plain("web", 1, 1), 0));
    assert_eq!(fleet.cores("a"), [1, 3, 4]);
    for _ in 0..3 {
        fleet.wait(1000);
        fleet.observe("a");
    }
    assert_eq!((fleet.cores("a"), fleet.get(id).observed.is_drifted), ([1, 0, 7], false));
}

#[test]
fn a_new_host_port_needs_no_other_node() {
    let listening =
        |port| having("web", 1, json!({"containers": [{"ports": [{"hostPort": port}]}]}));
    let mut fleet = cluster(&[4]);
    let id = running(&mut fleet, &[(&listening(80), &[0])]);
    assert!(objection(&fleet.roll(id, &[version("v2", listening(80))])).contains("never roll"));
    assert_eq!(reasons(&fleet.roll(id, &[listening(81)])), ["NEVER_ROLLS"]);
}
