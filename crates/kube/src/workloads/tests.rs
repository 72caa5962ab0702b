//! How each kind of workload is stopped and started again.

use std::sync::{Arc, Mutex};

use serde_json::json;

use super::*;
use crate::objects::request::tests::serving;

const PAUSED: &str = "berth.dev/paused";
const ATTEMPTS: usize = 5;

fn object(kind: Kind, spec: Value) -> Value {
    let metadata = json!({"name": "web", "resourceVersion": "7"});
    json!({"apiVersion": kind.api_version(), "kind": <&str>::from(kind), "metadata": metadata, "spec": spec})
}

fn read(object: &Value) -> Workload {
    Workload::of(DynamicObject::deserialize(object).unwrap()).unwrap()
}

#[test]
fn a_pause_stops_each_kind_and_an_unpause_leaves_it_as_it_was() {
    let on_linux = json!({"template": {"spec": {"nodeSelector": {"os": "linux"}}}});
    for (kind, spec, count) in [
        (Kind::Deployment, json!({"replicas": 3}), "3"),
        (Kind::ReplicaSet, json!({"replicas": 2}), "2"),
        (Kind::ReplicationController, json!({"replicas": 4}), "4"),
        (Kind::StatefulSet, json!({"replicas": 5}), "5"),
        (Kind::CronJob, json!({"suspend": false}), "1"),
        (Kind::Job, json!({"suspend": false}), "1"),
        (Kind::DaemonSet, on_linux, "1"),
    ] {
        let mut live = object(kind, spec.clone());
        let pause = read(&live).pause_patch().unwrap();
        let metadata = json!({"resourceVersion": "7", "annotations": {PAUSED: count}});
        assert_eq!(pause["metadata"], metadata, "{kind:?}");
        json_patch::merge(&mut live, &pause);
        let paused = read(&live);
        assert_eq!((paused.replicas(), paused.pause_patch()), (0, None), "{kind:?}");
        json_patch::merge(&mut live, &paused.unpause_patch().unwrap());
        assert_eq!((&live["spec"], read(&live).unpause_patch()), (&spec, None), "{kind:?}");
    }
}

#[test]
fn a_pause_leaves_alone_what_runs_no_pods_of_its_own() {
    let mut finished = object(Kind::Job, json!({}));
    finished["status"] = json!({"conditions": [{"type": "Complete", "status": "True"}]});
    let mut pod = object(Kind::Pod, json!({}));
    pod["metadata"]["annotations"] = json!({PAUSED: "1"});
    for live in [finished, pod, object(Kind::Deployment, json!({"replicas": 0}))] {
        assert_eq!(
            (read(&live).pause_patch(), read(&live).unpause_patch()),
            (None, None),
            "{live}"
        );
    }
}

#[test]
fn a_second_pause_keeps_the_count_of_the_first() {
    let mut live = object(Kind::Deployment, json!({"replicas": 1}));
    live["metadata"]["annotations"] = json!({PAUSED: "6"});
    assert_eq!(read(&live).pause_patch().unwrap()["metadata"]["annotations"][PAUSED], "6");
}

#[test]
fn a_stopped_stateful_set_keeps_its_claims_and_gets_its_policy_back() {
    let spec = |replicas, policy| json!({"replicas": replicas, "persistentVolumeClaimRetentionPolicy": {"whenScaled": policy}});
    let running = read(&object(Kind::StatefulSet, spec(2, "Delete")));
    let scale = running.scale().unwrap();
    assert_eq!(running.patch_to(scale.stopped())["spec"], spec(0, "Retain"));
    let stopped = read(&object(Kind::StatefulSet, spec(0, "Retain")));
    assert_eq!(stopped.patch_to(scale)["spec"], spec(2, "Delete"));
    assert_eq!(stopped.patch_to(scale.stopped())["spec"], json!({"replicas": 0}));
}

#[test]
fn a_scale_is_stored_as_release_0_1_0_stored_it() {
    let replicas = Scale::Replicas { replicas: 2, deletes_claims: true };
    for (scale, stored) in [
        (replicas, json!({"scale": {"replicas": 2, "deletes_claims": true}})),
        (Scale::Suspend(false), json!({"suspend": false})),
    ] {
        assert_eq!((Scale::deserialize(&stored).unwrap(), json!(scale)), (scale, stored));
    }
}

#[test]
fn a_workload_keeps_the_fields_that_its_type_does_not_know() {
    let pod = object(Kind::Pod, json!({"containers": [], "fromALaterRelease": true}));
    assert_eq!(json!(*read(&pod)), pod);
}

/// Stops a Deployment that was read at version 7, on a server that has `latest` and takes only a
/// patch for version 8. Returns the outcome, and the version that each patch was for.
async fn stop_when_changed(latest: Value) -> (Result<()>, Vec<Value>) {
    let mut web = object(Kind::Deployment, json!({"replicas": 3}));
    json_patch::merge(&mut web, &json!({"metadata": {"namespace": "shop", "uid": "first"}}));
    let (stale, patches) = (read(&web), Arc::new(Mutex::new(Vec::new())));
    json_patch::merge(&mut web, &json!({"metadata": latest}));
    let seen = Arc::clone(&patches);
    let objects = serving(move |method, body| {
        let version = &body["metadata"]["resourceVersion"];
        seen.lock().unwrap().extend((method == "PATCH").then(|| version.clone()));
        if method == "GET" || version == "8" {
            (200, web.to_string())
        } else {
            (409, String::new())
        }
    });
    let outcome = objects.set_scale(&stale, stale.scale().unwrap().stopped()).await;
    (outcome, patches.lock().unwrap().clone())
}

#[tokio::test]
async fn a_conflict_is_retried_on_the_latest_version_but_never_on_a_successor() {
    let changed = stop_when_changed(json!({"resourceVersion": "8"})).await;
    assert_eq!(changed, (Ok(()), vec![json!("7"), json!("8")]));
    let replaced = stop_when_changed(json!({"resourceVersion": "8", "uid": "second"})).await;
    assert_eq!(replaced, (Ok(()), vec![json!("7")]));
    let (outcome, patches) = stop_when_changed(json!({"resourceVersion": "9"})).await;
    assert_eq!(outcome.unwrap_err().to_string(), "Deployment shop/web was changed meanwhile");
    assert_eq!(patches.len(), ATTEMPTS);
}
