//! What a namespace's identity can do, through issued credentials or through manifests.

use anyhow::Result;
use berth_proto::v1::*;
use berth_testkit::User;
use serde_json::{Value, json};
use tonic::{Code, Status};

use super::rig::*;
use super::samples::*;
use crate::calls::*;
use crate::deployment::{Berth, Mode};

async fn allocate(berth: &Berth, tenant: &str, namespace: &str) -> Result<Allocation> {
    let request = AllocateRequest {
        tenant: tenant.into(),
        namespace: namespace.into(),
        ..request(1, "500m")
    };
    Ok(berth.allocate(request).await?)
}

async fn issue(
    acme: &Acme<'_>,
    allocation: &Allocation,
) -> Result<IssueCredentialsResponse, Status> {
    let request = IssueCredentialsRequest {
        allocation_id: allocation.id.clone(),
        lifetime: seconds(600),
        ..Default::default()
    };
    Ok(acme.api().issue_credentials(request).await?.into_inner())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn neither_credentials_nor_manifests_reach_beyond_their_namespace() -> Result<()> {
    let (berth, site) = tokio::try_join!(Berth::start(Mode::Embedded), Site::start())?;
    site.join(&berth, cluster("a")).await?;
    let acme = Acme(&berth);
    manifests_are_refused_before_anything_is_applied(&acme, &site).await?;

    let allocation = allocate(&berth, "acme", "own").await?;
    let issued = issue(&acme, &allocation).await?;
    let own = &issued.kubeconfig;
    let lifetime = issued.expire_time.unwrap().seconds - allocation.create_time.unwrap().seconds;
    assert!((600..700).contains(&lifetime) && !own.contains(&site.plane.secret(User::Guest)?));
    let token = serde_json::from_str::<Value>(own)?["users"][0]["user"]["token"].clone();
    assert!(!berth.logs().contains(token.as_str().unwrap()));
    let create = "create --validate=false -f -";
    kubectl(own, create, &text(&[web(1, "web:1", "500m")]))?;
    berth.allocation_becomes(&allocation.id, AllocationState::Active, 1).await?;

    let pod = |spec| [object("v1", "Pod", "p", json!({"spec": spec}))];
    let mut on_host = pod_spec("shell", "1m");
    on_host["hostPID"] = true.into();
    assert_denied(own, create, &pod(on_host), "violates PodSecurity");
    assert_denied(own, create, &pod(pod_spec("shell", "2")), "exceeded quota");
    site.kubectl("-n own create quota berth-suspended --hard=pods=0", "")?;
    for line in [
        "-n kube-system get secrets",
        "-n default create configmap c",
        &format!("-n {} get secrets", acme.get("shop").await?.namespace),
        "get nodes",
        "delete quota berth-suspended",
        "patch quota berth -p {\"spec\":{\"hard\":{\"pods\":\"99\"}}}",
        "delete limitrange berth",
        "label namespace own berth.dev/tenant-",
        "annotate namespace own berth.dev/status=Resume",
        "create rolebinding b --clusterrole=admin --serviceaccount=own:default",
        "create role r --verb=get --resource=pods",
        "create token berth-deployer",
    ] {
        assert_denied(own, line, &[], "forbidden");
    }

    site.kubectl("-n own delete quota berth-suspended", "")?;

    site.kubectl("create namespace theirs", "")?;
    for (tenant, namespace) in [
        ("acme", "theirs"),
        ("acme", "default"),
        ("acme", "kube-new"),
        ("acme", "own"),
        ("rival", "own"),
    ] {
        let other = allocate(&berth, tenant, namespace).await?;
        assert_eq!(
            refusal(issue(&acme, &other).await),
            (Code::AlreadyExists, "NAME_TAKEN".into()),
            "{namespace}"
        );
        berth.release(&other.id).await?;
    }
    assert_eq!(site.names("theirs", "rbac.authorization.k8s.io:rolebindings").await?, [""; 0]);
    kubectl(own, "get pods", "")?;

    berth.release(&allocation.id).await?;
    assert_eq!(site.names("own", "rbac.authorization.k8s.io:rolebindings").await?, [""; 0]);
    until_revoked(own).await?;
    assert_eq!(site.names("own", "apps:deployments").await?, ["web"]);
    assert_eq!(refusal(issue(&acme, &allocation).await).1, "FORBIDDEN_TRANSITION");

    // The namespace is still the tenant's, and an allocation's failure revokes as a release does.
    assert_eq!(
        refusal(issue(&acme, &allocate(&berth, "rival", "own").await?).await).1,
        "NAME_TAKEN"
    );
    let next = allocate(&berth, "acme", "own").await?;
    let again =
        berth_testkit::output_of(berth.command("berth")?.args(["env", "credentials", &next.id]))?;
    assert_eq!(kubectl(&again, "get deployments -o name", "")?, "deployment.apps/web\n");
    acme.says(&format!("allocation fail {}", next.id), 0, &[]);
    until_revoked(&again).await?;

    let unnamed = allocate(&berth, "", "").await?;
    let nameless = issue(&acme, &unnamed).await?;
    acme.says(&format!("allocation confirm {} --application named", unnamed.id), 0, &[]);
    assert_eq!(issue(&acme, &unnamed).await?.namespace, nameless.namespace);
    assert!(
        nameless.namespace.starts_with("app-") && site.has_namespace(&nameless.namespace).await?
    );
    Ok(())
}

async fn manifests_are_refused_before_anything_is_applied(
    acme: &Acme<'_>,
    site: &Site,
) -> Result<()> {
    let definition = |kind: &str, scope| {
        let plural = format!("{}s", kind.to_lowercase());
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
        let spec = json!({"group": "example.com", "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]});
        object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            &format!("{plural}.example.com"),
            json!({"spec": spec}),
        )
    };
    site.apply(&[definition("Planet", "Cluster"), definition("Widget", "Namespaced")])?;
    let first = || acme.deploy("shop", text(&[config_map("first")]));
    tokio::try_join!(first(), first())?;
    assert_eq!(acme.get("shop").await?.revision, 2);
    let namespace = acme.get("shop").await?.namespace;

    let mut privileged = database("db:1");
    let container = &mut privileged["spec"]["template"]["spec"]["containers"][0];
    container["securityContext"] = json!({"privileged": true});
    container["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    let widget = object("example.com/v1", "Widget", "w", json!({}));
    for (bad, words) in [
        (object("example.com/v1", "Planet", "p", json!({})), "Planet p is cluster-scoped"),
        (widget.clone(), "may not have widgets.example.com"),
        (object("example.com/v1", "Gadget", "g", json!({})), "has no kind Gadget"),
        (privileged, "violates PodSecurity \"baseline"),
        (
            object("v1", "Service", "s", json!({"spec": {"ports": [{"port": 0}]}})),
            "spec.ports[0].port",
        ),
        (object("v1", "ConfigMap", "c", json!({"data": {"port": 80}})), "ConfigMap"),
        (object("v1", "Secret", "s", json!({"data": {"key": PASSWORD}})), "Secret"),
    ] {
        let operation =
            acme.submit(deployment("shop", text(&[config_map("second"), bad]), LONG)).await?;
        let failed = acme.end_of(&operation).await?;
        assert_failed(&failed, "check", "OBJECT_REFUSED", &[words]);
        assert!(!format!("{failed:?}").contains(PASSWORD));
        assert!(!site.names(&namespace, "configmaps").await?.contains(&"second".into()));
    }

    let rule = json!({"apiGroups": ["example.com"], "resources": ["widgets"], "verbs": ["*"]});
    site.apply(&[object(RBAC, "ClusterRole", "berth-deployer", json!({"rules": [rule]}))])?;
    // As people save it, and through the command line.
    let saved = format!("\u{feff}{}", text(&[widget]).replace('\n', "\r\n"));
    std::fs::write(acme.0.folder.path().join("app.yaml"), saved)?;
    let (code, said) = acme.cli("env deploy acme/shop -f app.yaml")?;
    assert!(
        code == 0
            && said.contains(&format!("Revision 10 runs on a, in the namespace {namespace}.")),
        "{said}"
    );
    assert_eq!(site.names(&namespace, "example.com:widgets").await?, ["w"]);
    Ok(())
}
