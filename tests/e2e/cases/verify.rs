//! `verify`, against real webhooks, admission policies and roles.

use std::time::Duration;

use anyhow::{Result, ensure};
use berth_proto::v1::*;
use berth_testkit::{Admission, ControlPlane, NodeSpec, Signal, User, Webhook, eventually};
use http::Method;
use serde_json::{Value, json};
use tonic::Code;

use super::generator::{object, pod_spec, workload};
use super::request_of;
use super::roles::grant;
use crate::calls::{cluster, pinned};
use crate::deployment::{Berth, Mode};

pub(super) fn verifying(objects: &[Value], namespace: &str) -> AllocateRequest {
    AllocateRequest { verify: true, ..request_of(objects, namespace) }
}

pub(super) fn web(image: &str) -> Value {
    let mut pod = pod_spec("1");
    pod["containers"][0]["image"] = image.into();
    workload("Deployment", "web", 2, pod)
}

pub(super) fn config(namespace: &str, name: &str) -> Value {
    object("v1", "ConfigMap", name, json!({"metadata": {"namespace": namespace}}))
}

pub(super) async fn plane() -> Result<ControlPlane> {
    ControlPlane::start(NodeSpec::several(2, "4", "16Gi")).await
}

fn sidecar(cpu: &str) -> Admission {
    let container =
        json!({"name": "proxy", "image": "proxy", "resources": {"requests": {"cpu": cpu}}});
    Admission::Patch(json!([{"op": "add", "path": "/spec/containers/-", "value": container}]))
}

async fn forbid(plane: &ControlPlane, resource: &str, unless: &str) -> Result<()> {
    let root = "/apis/admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": [resource], "operations": ["CREATE"]});
    let policy = json!({"metadata": {"name": resource}, "spec": {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": unless, "message": "the policy forbids it"}],
    }});
    plane.request(Method::POST, &format!("{root}/validatingadmissionpolicies"), policy).await?;
    let binding = json!({"metadata": {"name": resource}, "spec": {"policyName": resource, "validationActions": ["Deny"]}});
    let path = format!("{root}/validatingadmissionpolicybindings");
    plane.request(Method::POST, &path, binding).await.map(drop)
}

async fn forbid_image(plane: &ControlPlane, image: &str) -> Result<()> {
    forbid(plane, "pods", &format!("object.spec.containers.all(c, c.image != '{image}')")).await?;
    let pod =
        json!({"metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": image}]}});
    eventually(async || {
        let path = "/api/v1/namespaces/default/pods?dryRun=All";
        ensure!(plane.request(Method::POST, path, pod.clone()).await.is_err(), "not yet in force");
        Ok(())
    })
    .await
}

fn rejections(decision: &Decision) -> Vec<(&str, RejectionReason)> {
    decision.rejections.iter().map(|it| (&*it.cluster, it.reason())).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_refusing_cluster_is_passed_over_and_an_injected_sidecar_is_held() -> Result<()> {
    let (mut berth, strict, meshed) =
        tokio::try_join!(Berth::start(Mode::Separate), plane(), plane())?;
    let (webhook, ()) = tokio::try_join!(Webhook::start(&meshed), forbid_image(&strict, "latest"))?;
    webhook.set(sidecar("500m"));
    berth.register(Cluster { weight: Some(100), ..cluster("strict") }, &strict).await?;
    let guess = [("cpu".to_owned(), "100m".to_owned())].into();
    berth.register(Cluster { pod_overhead: guess, ..cluster("meshed") }, &meshed).await?;

    let request =
        AllocateRequest { request_id: "once".into(), ..verifying(&[web("latest")], "default") };
    let unverified = AllocateRequest { verify: false, ..request.clone() };
    assert_eq!(berth.dry_run(unverified).await?.cluster, "strict");
    assert_eq!(berth.dry_run(verifying(&[web("signed")], "default")).await?.cluster, "strict");

    let reply = berth.try_allocate(request.clone()).await?;
    let (allocation, decision) = (reply.allocation.unwrap(), reply.decision.unwrap());
    assert_eq!(rejections(&decision), [("strict", RejectionReason::DryRunRefused)]);
    let why = &decision.rejections[0].message;
    assert!(why.starts_with("in a dry run, it refuses a pod of Deployment/web: "), "{why}");
    assert!(why.ends_with("the policy forbids it"), "{why}");
    assert_eq!(Vec::from_iter(reply.warning_details.iter().map(|it| &it.reason)), ["PODS_CHANGED"]);
    assert_eq!(
        (&*allocation.cluster, &*allocation.components[0].requests["cpu"]),
        ("meshed", "1500m")
    );
    assert_eq!(
        (berth.millicores("meshed").await?[1], berth.millicores("strict").await?[1]),
        (3000, 0)
    );
    for (plane, path) in [(&meshed, "/api/v1/pods"), (&strict, "/apis/apps/v1/deployments")] {
        assert_eq!(plane.request(Method::GET, path, Value::Null).await?["items"], json!([]));
    }

    let calls = webhook.calls();
    assert_eq!(
        (berth.allocate(request).await?.id, webhook.calls()),
        (allocation.id.clone(), calls)
    );

    // A new leader still counts the sidecar, also for the next version.
    berth.restart().await?;
    berth.millicores_become("meshed", [0, 3000, 5000]).await?;
    let manifests = request_of(&[workload("Deployment", "web", 2, pod_spec("2"))], "").manifests;
    let resize =
        ResizeAllocationRequest { id: allocation.id.clone(), manifests, ..Default::default() };
    let resized = berth.client.allocator().resize_allocation(resize).await?.into_inner();
    assert_eq!(resized.warning_details[0].reason, "NOT_VERIFIED_AGAIN");
    assert_eq!(berth.millicores("meshed").await?[1], 5000);
    berth.release(&allocation.id).await?;

    webhook.set(sidecar("3500m"));
    let refusal = berth.allocate(verifying(&[web("latest")], "default")).await.unwrap_err();
    assert_eq!(refusal.code(), Code::ResourceExhausted);
    assert!(refusal.message().contains("cpu (4500m needed"), "{refusal}");

    // Each has 2 of the 8 cores as it is written, and 4 with its sidecars.
    webhook.set(sidecar("1"));
    let one = || berth.allocate(pinned("meshed", verifying(&[web("latest")], "default")));
    let all = futures::future::join_all((0..8).map(|_| one())).await;
    assert_eq!(all.iter().flatten().count(), 2, "{all:?}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_cluster_that_hangs_costs_its_deadline_and_keeps_no_hold() -> Result<()> {
    let (berth, hung, mut other) =
        tokio::try_join!(Berth::start(Mode::Embedded), plane(), plane())?;
    let webhook = Webhook::start(&hung).await?;
    berth.register(Cluster { weight: Some(100), ..cluster("hung") }, &hung).await?;
    berth.register(cluster("other"), &other).await?;
    webhook.set(Admission::Hang);

    let (request, calls) = (verifying(&[web("app")], "default"), webhook.calls());
    let meanwhile = async {
        eventually(async || {
            ensure!(webhook.calls() >= calls + 3, "not asked yet");
            Ok(())
        })
        .await?;
        // The loop goes on deciding, and nothing is held for those that wait.
        assert_eq!(berth.dry_run(request_of(&[web("app")], "default")).await?.cluster, "hung");
        berth.millicores("hung").await
    };
    let (moved_on, stuck, given_up, held) = tokio::join!(
        berth.try_allocate(request.clone()),
        berth.allocate(pinned("hung", request.clone())),
        tokio::time::timeout(Duration::from_secs(5), berth.allocate(request.clone())),
        meanwhile,
    );
    let decision = moved_on?.decision.unwrap();
    assert_eq!(decision.cluster, "other");
    assert_eq!(rejections(&decision), [("hung", RejectionReason::DryRunFailed)]);
    assert!(decision.rejections[0].message.ends_with("no answer in 10 s"), "{decision:?}");
    assert_eq!(stuck.unwrap_err().code(), Code::Unavailable);
    assert!(given_up.is_err());
    assert_eq!([held?[1], berth.millicores("hung").await?[1]], [0, 0]);
    assert_eq!(berth.millicores("other").await?[1], 2000);

    webhook.set(Admission::Patch(json!([])));
    berth.update(Cluster { weight: Some(0), ..cluster("hung") }, &["weight"]).await?;
    other.signal(Signal::STOP)?;
    assert_eq!(berth.allocate(request).await?.cluster, "hung");
    assert_eq!(berth.millicores("other").await?[1], 2000);
    Ok(())
}

#[tokio::test]
async fn a_reply_names_what_could_not_be_asked() -> Result<()> {
    let nodes = NodeSpec::several(1, "4", "16Gi");
    let (berth, plane) = tokio::try_join!(
        Berth::start(Mode::Embedded),
        ControlPlane::start_checking_accounts(nodes)
    )?;
    let accounts = "/api/v1/namespaces/default/serviceaccounts";
    plane.request(Method::POST, accounts, json!({"metadata": {"name": "default"}})).await?;
    plane
        .request(Method::POST, "/api/v1/namespaces/default/configmaps", config("default", "old"))
        .await?;
    let secrets = "/api/v1/namespaces/default/secrets";
    plane.request(Method::POST, secrets, json!({"metadata": {"name": "pull"}})).await?;
    let on_node = |name| {
        let spec = json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": 30080}]});
        object("v1", "Service", name, json!({"spec": spec}))
    };
    plane.request(Method::POST, "/api/v1/namespaces/default/services", on_node("old")).await?;
    plane.ensure_default_storage_class().await?;
    grant(&plane, "placement").await?;
    grant(&plane, "fit").await?;
    let kubeconfig = plane.kubeconfig(User::Guest)?.to_string();
    eventually(async || Ok(berth.register_with(cluster("a"), kubeconfig.clone()).await?)).await?;
    let comes_to_say = async |request: AllocateRequest, expected: &[&str]| {
        eventually(async || {
            let decision = berth.dry_run(request.clone()).await?;
            let refusals = decision.rejections.iter().map(|it| &it.message);
            let said: Vec<_> = refusals.chain(&decision.warnings).collect();
            let is_as_expected = said.len() == expected.len()
                && said.iter().zip(expected).all(|(said, end)| said.ends_with(end));
            ensure!(is_as_expected, "{said:#?}");
            Ok(())
        })
        .await
    };

    let plain = verifying(&[web("app")], "default");
    let lack = "Deployment/web, a pod of Deployment/web: Berth may not create the kind; \
                deploy/rbac/verify.yaml grants the usual ones";
    comes_to_say(plain.clone(), &[lack]).await?;
    let strict = AllocateRequest { strict: true, ..plain };
    comes_to_say(strict.clone(), &["(ADMISSION_NOT_CHECKED)"]).await?;
    grant(&plane, "verify").await?;
    comes_to_say(strict, &[]).await?;
    comes_to_say(verifying(&[web("app")], "new"), &["namespace new does not exist yet"]).await?;
    comes_to_say(verifying(&[web("app")], ""), &["the request names no namespace"]).await?;
    let components = AllocateRequest { verify: true, ..Default::default() };
    comes_to_say(components, &["only manifests can be verified"]).await?;

    let mut pod = pod_spec("1");
    for field in ["serviceAccountName", "priorityClassName", "runtimeClassName"] {
        pod[field] = "own".into();
    }
    pod["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    let mut db = workload("StatefulSet", "db", 1, pod);
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    db["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let names = json!({"plural": "widgets", "kind": "Widget"});
    let kind = json!({"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]});
    let docker = json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": "{\"auths\": {}}"}});
    let mut chart = vec![
        db,
        object("scheduling.k8s.io/v1", "PriorityClass", "own", json!({"value": 1})),
        object("node.k8s.io/v1", "RuntimeClass", "own", json!({"handler": "own"})),
        object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "widgets.example.com",
            json!({"spec": kind}),
        ),
        object("example.com/v1", "Widget", "one", json!({})),
        object("v1", "Secret", "pull", docker),
        object("v1", "Namespace", "default", json!({"metadata": {"resourceVersion": "7"}})),
        config("default", "old"),
        on_node("old"),
    ];
    comes_to_say(verifying(&chart, "default"), &[r#"serviceaccount "own" not found"#]).await?;
    chart.push(object("v1", "ServiceAccount", "own", json!({})));
    let gaps = [
        "Secret/pull: it exists already, and was judged as a new one",
        "Widget/one: the CRD of the manifests is not installed yet",
        "a pod of StatefulSet/db: tried without its PriorityClass, which has to be created first",
        "a pod of StatefulSet/db: tried without its RuntimeClass, which has to be created first",
        "a pod of StatefulSet/db: tried without its ServiceAccount, which has to be created first",
    ];
    comes_to_say(verifying(&chart, "default"), &gaps).await?;

    let second = verifying(&[web("app"), on_node("new")], "default");
    comes_to_say(second, &["provided port is already allocated"]).await?;
    let service = object("v1", "Service", "web", json!({"spec": {"ports": [{"port": 70000}]}}));
    let invalid = verifying(&[web("app"), service], "default");
    comes_to_say(invalid, &["must be between 1 and 65535, inclusive]"]).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_workload_counts_as_admission_changes_it_and_its_claims_are_asked_about() -> Result<()> {
    let (berth, plane) = tokio::try_join!(Berth::start(Mode::Embedded), plane())?;
    let webhook = Webhook::start(&plane).await?;
    plane.ensure_default_storage_class().await?;
    berth.register(cluster("a"), &plane).await?;
    let said = async |objects: &[Value]| {
        let decision = berth.dry_run(verifying(objects, "default")).await?;
        anyhow::Ok(
            decision
                .rejections
                .into_iter()
                .map(|it| it.message)
                .chain(decision.warnings)
                .collect::<String>(),
        )
    };

    let requests = "/spec/template/spec/containers/0/resources/requests/cpu";
    webhook.patch_deployments(json!([
        {"op": "replace", "path": "/spec/replicas", "value": 3},
        {"op": "replace", "path": requests, "value": "2"},
    ]));
    let reply = berth.try_allocate(verifying(&[web("app")], "default")).await?;
    assert!(reply.warnings[0].ends_with("web (3 replicas, cpu 2)"), "{:?}", reply.warnings);
    assert_eq!(berth.millicores("a").await?[1], 6000);
    berth.release(&reply.allocation.unwrap().id).await?;
    webhook.patch_deployments(json!([]));

    let mut misspelt = web("app");
    misspelt["spec"]["paushed"] = true.into();
    let warning = r#"the API server warns of Deployment/web: unknown field "spec.paushed""#;
    assert_eq!(said(&[misspelt]).await?, warning);

    let stateful = |name: &str, modes: Value| {
        let mut set = workload("StatefulSet", name, 1, pod_spec("1"));
        let claim = json!({"accessModes": modes, "resources": {"requests": {"storage": "1Gi"}}});
        set["spec"]["volumeClaimTemplates"] =
            json!([{"metadata": {"name": "data"}, "spec": claim}]);
        set
    };
    assert_eq!(said(&[stateful("db", json!(["ReadWriteOnce"]))]).await?, "");
    let long = said(&[stateful(&"d".repeat(60), json!(["ReadWriteOnce"]))]).await?;
    assert!(long.contains("refuses a pod of") && long.contains("no more than 63"), "{long}");
    forbid(&plane, "persistentvolumeclaims", "'backup' in object.metadata.labels").await?;
    eventually(async || {
        let unlabelled = said(&[stateful("db", json!(["ReadWriteOnce"]))]).await?;
        ensure!(unlabelled.contains("it refuses a claim of StatefulSet/db"), "{unlabelled}");
        Ok(())
    })
    .await?;

    // Helm makes a hook anew, and kubectl drops the fields that the last strategy had.
    let mut hook = workload("Job", "migrate", 1, pod_spec("1"));
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": "pre-upgrade"});
    plane.request(Method::POST, "/apis/batch/v1/namespaces/default/jobs", hook.clone()).await?;
    hook["spec"]["template"]["spec"]["containers"][0]["image"] = "next".into();
    assert_eq!(said(&[hook]).await?, "");
    let mut web = web("app");
    plane
        .request(Method::POST, "/apis/apps/v1/namespaces/default/deployments", web.clone())
        .await?;
    web["spec"]["strategy"] = json!({"type": "Recreate"});
    let doubt = said(&[web]).await?;
    assert!(doubt.starts_with("not checked") && doubt.contains("it exists already"), "{doubt}");
    Ok(())
}
