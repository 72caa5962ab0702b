//! Listing and deleting crash-looping pods.

use anyhow::Result;
use berth_health::crashloops::{self, Deletion, Filter};
use berth_kube::ClusterClient;
use berth_testkit::{ControlPlane, PodSpec, User};
use futures::{StreamExt, TryStreamExt};
use http::Method;
use serde_json::{Value, json};

use crate::rig::{add_crashing_pod, connect, set_status};

const PODS: &str = "/api/v1/namespaces/default/pods";

async fn names(client: &ClusterClient, filter: Filter) -> Result<Vec<String>> {
    Ok(crashloops::list(client, &filter).await?.into_iter().map(|pod| pod.name).collect())
}

#[tokio::test]
async fn crash_loops_are_listed_by_namespace_selector_and_least_restart_count() -> Result<()> {
    let plane = ControlPlane::borrow([]).await?;
    let client = connect(&plane.kubeconfig(User::Admin)?).await?;
    add_crashing_pod(&plane, "api", "api", 3).await?;
    add_crashing_pod(&plane, "web", "web", 9).await?;
    let failed = json!({"terminated": {"exitCode": 1, "reason": "Error"}});
    let after_a_crash =
        |state| json!([{"name": "main", "restartCount": 5, "state": state, "lastState": failed}]);
    for (name, status) in [
        ("init", json!({"initContainerStatuses": after_a_crash(failed.clone())})),
        ("recovered", json!({"containerStatuses": after_a_crash(json!({"running": {}}))})),
        (
            "pulling",
            json!({"containerStatuses": after_a_crash(json!({"waiting": {"reason": "ErrImagePull"}}))}),
        ),
        ("ended", json!({"phase": "Failed", "containerStatuses": after_a_crash(failed.clone())})),
    ] {
        plane.add_pod(PodSpec::new(name, "1m", "1Mi").in_namespace("kube-system")).await?;
        set_status(&plane, &format!("/api/v1/namespaces/kube-system/pods/{name}"), status).await?;
    }

    let all = Filter::default;
    assert_eq!(names(&client, all()).await?, ["web", "init", "api"]);
    assert_eq!(
        names(&client, Filter { namespace: Some("default".parse()?), ..all() }).await?,
        ["web", "api"]
    );
    assert_eq!(
        names(&client, Filter { selector: "app, app notin (web)".parse()?, ..all() }).await?,
        ["api"]
    );
    assert_eq!(names(&client, Filter { min_restarts: 5, ..all() }).await?, ["web", "init"]);
    let web = crashloops::list(&client, &all()).await?.remove(0);
    assert_eq!((web.container.as_str(), web.restarts, web.owner), ("main", 9, None));
    assert_eq!(
        web.last_exit.map(|exit| (exit.exit_code, exit.reason)),
        Some((137, "OOMKilled".into()))
    );
    Ok(())
}

#[tokio::test]
async fn a_crash_loop_beyond_the_first_page_is_found() -> Result<()> {
    let plane = ControlPlane::start([]).await?;
    let client = connect(&plane.kubeconfig(User::Admin)?).await?;
    let add = async |n| plane.add_pod(PodSpec::new(&format!("fine-{n}"), "1m", "1Mi")).await;
    futures::stream::iter(0..500).map(add).buffer_unordered(8).try_collect::<()>().await?;
    add_crashing_pod(&plane, "last", "web", 1).await?;
    assert_eq!(names(&client, Filter::default()).await?, ["last"]);
    Ok(())
}

#[tokio::test]
async fn only_the_pods_that_were_listed_are_deleted_and_none_in_a_dry_run() -> Result<()> {
    let plane = ControlPlane::borrow([]).await?;
    let client = connect(&plane.kubeconfig(User::Admin)?).await?;
    for name in ["a", "b", "c"] {
        add_crashing_pod(&plane, name, "web", 1).await?;
    }
    let listed = crashloops::list(&client, &Filter::default()).await?;
    assert_eq!(crashloops::delete(&client, &listed, true).await, vec![Deletion::WouldDelete; 3]);
    assert_eq!(names(&client, Filter::default()).await?, ["a", "b", "c"]);

    for name in ["b", "c"] {
        plane.request(Method::DELETE, &format!("{PODS}/{name}"), Value::Null).await?;
    }
    add_crashing_pod(&plane, "c", "web", 1).await?;
    let outcomes = crashloops::delete(&client, &listed, false).await;
    assert_eq!(outcomes, [Deletion::Deleted, Deletion::Gone, Deletion::Replaced]);
    assert_eq!(names(&client, Filter::default()).await?, ["c"]);
    Ok(())
}
