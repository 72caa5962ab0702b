//! What the checks say without permission, and that the published rules give them all they need.

use anyhow::{Result, ensure};
use berth_health::crashloops::{self, Deletion, Filter};
use berth_health::usage::{self, UsageError};
use berth_health::{nodes, upgrade};
use berth_kube::ClusterError;
use berth_model::Selector;
use berth_model::checks::{CheckSettings, CheckStatus, Finding};
use berth_model::health::HealthStatus;
use berth_testkit::{ControlPlane, NodeSpec, User, eventually};
use http::Method;
use serde_json::{Value, json};

use crate::rig::{Monitored, add_crashing_pod, addon, addresses, connect, create, verdict};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

async fn grant(plane: &ControlPlane, name: &str) -> Result<()> {
    let rules = berth_testkit::shipped_rules(&["placement", name])?;
    let role = json!({"metadata": {"name": name}, "rules": rules});
    create(plane, &format!("{RBAC}/clusterroles?fieldValidation=Strict"), role).await?;
    let binding = json!({
        "metadata": {"name": name},
        "roleRef": {"kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "User", "name": "guest"}],
    });
    create(plane, &format!("{RBAC}/clusterrolebindings"), binding).await.map(drop)
}

#[tokio::test]
async fn a_forbidden_read_is_unknown_by_name_and_the_published_rules_allow_every_one() -> Result<()>
{
    let plane = ControlPlane::start(NodeSpec::several(1, "1", "1Gi")).await?;
    add_crashing_pod(&plane, "web", "web", 1).await?;
    // They let every user read the health endpoints, which a hardened cluster does not.
    for binding in ["system:public-info-viewer", "system:discovery"] {
        plane
            .request(Method::DELETE, &format!("{RBAC}/clusterrolebindings/{binding}"), Value::Null)
            .await?;
    }
    let kinds = ["service", "deployment", "statefulset", "daemonset"];
    let addons = kinds
        .iter()
        .map(|kind| addon(kind, &format!("{kind}/default/none")))
        .collect::<Result<_>>()?;
    let kubeconfig = plane.kubeconfig(User::Guest)?;
    let mut monitor =
        Monitored::start(&kubeconfig, CheckSettings { addons, ..Default::default() }).await?;

    let may_not = |action| Finding::unknown(format!("permission: the user may not {action}"));
    let checks = monitor
        .until(|checks| checks.is_complete() && checks.api_server == may_not("get /readyz"))
        .await?;
    assert_eq!(
        checks.members.finding,
        may_not("list endpointslices.discovery.k8s.io in the namespace default")
    );
    assert_eq!(checks.addons[0].finding, may_not("get services/proxy in the namespace default"));
    assert_eq!(checks.addons[1].finding, may_not("get deployments.apps in the namespace default"));
    assert!(
        checks
            .certificates
            .finding
            .reason
            .contains("may not get the configmap kube-system/kube-root-ca.crt")
    );
    assert_eq!((verdict(&checks).status, checks.placement_stop()), (HealthStatus::Healthy, None));

    grant(&plane, "health").await?;
    monitor
        .until(|checks| {
            checks.api_server.status == CheckStatus::Healthy
                && checks.members.finding.status == CheckStatus::Unsupported
                && checks.certificates.finding.status == CheckStatus::Healthy
                && checks
                    .addons
                    .iter()
                    .all(|check| check.finding.reason.ends_with("does not exist"))
        })
        .await?;
    let members = addresses([("cp", plane.address())])?;
    monitor.remote.follow(CheckSettings { members, ..Default::default() });
    monitor
        .until(|checks| {
            checks.members.list.iter().any(|cp| cp.finding == Finding::healthy("/livez passes"))
        })
        .await?;

    let client = connect(&kubeconfig).await?;
    let facts = upgrade::Facts::read(&client).await?;
    assert_eq!((facts.budgets.err(), facts.removed_apis.err()), (None, None));
    let nodes = nodes::list(&client, &Selector::default()).await?;
    assert_eq!(usage::of(&client, &nodes).await, Err(UsageError::NotInstalled));
    let pods = crashloops::list(&client, &Filter::default()).await?;
    let refusal = ClusterError::Permission("delete pods in the namespace default".into());
    assert_eq!(crashloops::delete(&client, &pods, true).await, [Deletion::Failed(refusal)]);

    grant(&plane, "crash-loops").await?;
    eventually(async || {
        ensure!(crashloops::delete(&client, &pods, false).await == [Deletion::Deleted]);
        Ok(())
    })
    .await
}
