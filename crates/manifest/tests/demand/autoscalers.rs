//! Workloads under a HorizontalPodAutoscaler or a ScaledObject.

use berth_manifest::Reader;
use serde_json::{Value, json};

use crate::{read, read_with, refusal, with, workload};

fn autoscaler(version: &str, kind: &str, target: Value, spec: Value) -> Value {
    let spec = with(json!({"scaleTargetRef": target}), spec);
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": "scaler"}, "spec": spec})
}

fn horizontal(min: Option<u32>, max: u32) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let bounds = json!({"minReplicas": min, "maxReplicas": max});
    autoscaler("autoscaling/v2", "HorizontalPodAutoscaler", target, bounds)
}

fn keda(spec: Value) -> Value {
    autoscaler("keda.sh/v1alpha1", "ScaledObject", json!({"name": "web"}), spec)
}

fn web(replicas: Option<u32>) -> Value {
    workload("Deployment", "web", json!({"replicas": replicas}), json!({}))
}

fn least_and_most(objects: &[Value]) -> [u32; 2] {
    let text = json!({"kind": "List", "items": objects}).to_string();
    let reader = |counts_max_replicas| Reader { counts_max_replicas, ..Reader::default() };
    [false, true].map(|is_most| read_with(&reader(is_most), &text).0[0].replicas)
}

#[test]
fn it_counts_what_it_starts_with_or_on_request_its_maximum() {
    let pause = json!({"metadata": {"annotations": {"autoscaling.keda.sh/paused-replicas": "4"}}});
    for (replicas, scaler, expected) in [
        (None, horizontal(Some(3), 12), [3, 12]),
        (None, horizontal(None, 12), [1, 12]),
        (Some(1), horizontal(Some(3), 12), [3, 12]),
        (Some(5), horizontal(Some(3), 12), [5, 12]),
        (Some(20), horizontal(Some(3), 12), [12, 12]),
        (Some(0), horizontal(Some(3), 12), [0, 0]),
        (None, keda(json!({})), [1, 100]),
        (Some(0), keda(json!({"maxReplicaCount": 9})), [0, 9]),
        (Some(0), keda(json!({"minReplicaCount": 2, "maxReplicaCount": 9})), [2, 9]),
        (None, with(keda(json!({})), pause), [4, 4]),
    ] {
        assert_eq!(
            least_and_most(&[scaler.clone(), web(replicas)]),
            expected,
            "{replicas:?} {scaler}"
        );
    }
}

#[test]
fn its_surge_and_its_claims_follow_its_count() {
    let (components, warnings) = read(&[web(None), horizontal(Some(8), 12)]);
    assert_eq!(components[0].surge, Some(2));
    assert!(warnings[0].starts_with("Deployment/web: autoscaled, and counted at its minimum"));

    let claims = json!([{"metadata": {"name": "d"}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}}]);
    let db = workload("StatefulSet", "web", json!({"volumeClaimTemplates": claims}), json!({}));
    let scaler =
        with(horizontal(Some(3), 3), json!({"spec": {"scaleTargetRef": {"kind": "StatefulSet"}}}));
    let (components, warnings) = read(&[db, scaler]);
    assert_eq!((components[0].storage.to_string(), warnings.len()), ("3Gi".into(), 0));
}

#[test]
fn it_scales_only_its_target_and_one_with_none_is_named() {
    let placed = |namespace, object| with(object, json!({"metadata": {"namespace": namespace}}));
    let aimed = |target| with(horizontal(Some(3), 3), json!({"spec": {"scaleTargetRef": target}}));
    assert_eq!(least_and_most(&[web(None), placed("shop", horizontal(Some(3), 3))]), [3, 3]);
    for other in [
        aimed(json!({"name": "api"})),
        aimed(json!({"kind": "StatefulSet"})),
        aimed(json!({"apiVersion": "example.com/v1"})),
        placed("other", horizontal(Some(3), 3)),
    ] {
        let (components, warnings) = read(&[placed("shop", web(None)), other]);
        assert_eq!(components[0].replicas, 1);
        assert!(warnings[0].starts_with("HorizontalPodAutoscaler/scaler: autoscaling is not"));
    }
}

#[test]
fn a_maximum_below_the_minimum_is_refused() {
    assert!(
        refusal(horizontal(Some(3), 2)).ends_with("spec.maxReplicas: is below the minimum of 3")
    );
}
