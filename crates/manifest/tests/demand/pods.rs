//! A pod's size, its template's digest, and what is said about the rest of its spec.

use serde_json::{Value, json};

use crate::{deployment, one, read, read_text, refusal};

const SHOP: &str = include_str!("shop.yaml");

fn asks(cpu: &str) -> Value {
    json!({"resources": {"requests": {"cpu": cpu}}})
}

fn size(pod: Value) -> Value {
    json!(one(deployment("a", pod)).requests.quantities())
}

#[test]
fn a_chart_gives_a_component_for_each_workload() {
    let (components, warnings) = read_text(SHOP);
    let summary: Vec<_> = (components.iter())
        .map(|c| {
            json!([
                c.name,
                c.replicas,
                c.requests.quantities(),
                c.storage.to_string(),
                c.pod_labels
            ])
        })
        .collect();
    assert_eq!(
        summary,
        [
            json!(["web", 5, {"cpu": "500m", "memory": "1Gi"}, "0", {"app": "web"}]),
            json!(["db", 2, {"cpu": "1", "memory": "2Gi"}, "20Gi", {"app": "db"}]),
        ]
    );
    assert_eq!(warnings, [""; 0]);
}

#[test]
fn every_saved_form_gives_the_same_demand() {
    let objects = berth_manifest::objects(SHOP).unwrap();
    for form in [
        format!("\u{feff}{}", SHOP.replace('\n', "\r\n")),
        SHOP.replace("---\n", "---\n\n--- # empty\n"),
        SHOP.replace("500m", "0.5").replace("\"1\"", "1").replace("2Gi", "2147483648"),
        SHOP.replace(
            "      labels:",
            "      creationTimestamp: null\n      annotations: {}\n      labels:",
        ),
        objects.iter().map(|object| format!("{:#}\n", object.value)).collect(),
    ] {
        assert_eq!(read_text(&form), read_text(SHOP), "{form}");
    }
}

#[test]
fn the_digest_changes_with_the_template_alone_and_never_with_a_release() {
    let digest = |text: &str| read_text(text).0[0].template.unwrap();
    assert_eq!(digest(SHOP), 10_479_868_421_393_110_418);
    assert_eq!(digest(&SHOP.replace("replicas: 5", "replicas: 6")), digest(SHOP));
    assert_ne!(digest(&SHOP.replace("web:2", "web:3")), digest(SHOP));
    assert_ne!(digest(&SHOP.replace("version: \"2\"", "version: \"3\"")), digest(SHOP));
}

#[test]
fn an_init_container_counts_with_the_sidecars_before_it() {
    let (init, mut sidecar) = (asks("500m"), asks("100m"));
    sidecar["restartPolicy"] = "Always".into();
    let pod = |inits| json!({"initContainers": inits, "containers": [asks("200m")], "overhead": {"cpu": "50m"}});
    assert_eq!(size(pod(json!([sidecar, init]))), json!({"cpu": "650m"}));
    assert_eq!(size(pod(json!([init, sidecar]))), json!({"cpu": "550m"}));
}

#[test]
fn a_limit_stands_in_for_a_missing_request_but_not_for_a_zero() {
    let resources = json!({"requests": {"cpu": 0}, "limits": {"cpu": 4, "nvidia.com/gpu": 1}});
    assert_eq!(
        size(json!({"containers": [{"resources": resources}]})),
        json!({"nvidia.com/gpu": "1"})
    );
}

#[test]
fn a_pod_level_limit_counts_only_where_no_container_has_a_request() {
    assert_eq!(size(asks("3")), json!({"cpu": "3"}));
    let limits = json!({"resources": {"limits": {"cpu": "3", "memory": "1Gi"}}});
    assert_eq!(size(limits), json!({"cpu": "1", "memory": "1Gi"}));
}

#[test]
fn whatever_is_not_modelled_is_named() {
    for (pod, said) in [
        (json!({"containers": [{}]}), "no cpu or memory request"),
        (json!({"schedulerName": "volcano"}), "schedulerName"),
        (json!({"schedulingGates": [{}]}), "schedulingGates"),
        (json!({"nodeName": "n1"}), "nodeName"),
    ] {
        let warnings = read(&[deployment("web", pod)]).1;
        assert!(matches!(&warnings[..], [line] if line.contains(said)), "{warnings:?}");
    }
}

#[test]
fn a_concern_of_many_objects_is_one_line() {
    let gated = |n| deployment(&format!("w{n}"), json!({"schedulingGates": [{}]}));
    assert_eq!(
        read(&(0..200).map(gated).collect::<Vec<_>>()).1,
        [
            "Deployment/w0, Deployment/w1, Deployment/w2 and 197 more: schedulingGates are ignored: the pods count at once"
        ]
    );
}

#[test]
fn a_bad_field_is_refused_with_its_document_line_and_path() {
    let container = "spec.template.spec.containers";
    for (from, to, start) in [
        (
            "2Gi",
            "2GB",
            format!(
                "document 3, line 57, {container}[0].resources.requests.memory: \"2GB\" is not"
            ),
        ),
        (
            "500m",
            "-1",
            format!(
                "document 2, line 31, {container}[0].resources.requests.cpu: \"-1\" is negative"
            ),
        ),
        ("containers", "container", format!("document 2, line 25, {container}: is required")),
        (
            "replicas: 5",
            "replicas: '5'",
            "document 2, line 16, spec.replicas: must be a whole".into(),
        ),
        (
            "version: \"2\"",
            "version: 2",
            "document 2, line 24, spec.template.metadata.labels.version: must be text".into(),
        ),
    ] {
        let refusal = refusal(SHOP.replace(from, to));
        assert!(refusal.starts_with(&start), "{refusal}");
    }
}

#[test]
fn a_bad_field_of_a_class_or_a_policy_is_refused_with_its_line_and_a_null_is_none() {
    let quota = |hard| {
        format!(
            "apiVersion: v1\nkind: ResourceQuota\nmetadata: {{name: a, labels: ~}}\nspec:\n  scopes:\n  hard: {hard}"
        )
    };
    assert_eq!(read_text(&quota("{cpu: 1.5, pods: 3, memory: ~}")).0, []);
    let refusal = refusal(quota("{cpu: 2GB}"));
    assert!(
        refusal.starts_with("document 1, line 6, spec.hard.cpu: \"2GB\" is not a quantity"),
        "{refusal}"
    );
}
