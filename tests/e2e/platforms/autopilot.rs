//! A cluster that keeps `kube-system` to itself.

use anyhow::{Result, ensure};
use berth_testkit::{ControlPlane, NodeSpec, User, eventually};

use crate::cli::terminal::Terminal;
use crate::environments::rig::kubectl;

#[tokio::test]
async fn the_account_goes_in_another_namespace_and_stays_where_it_is() -> Result<()> {
    let nodes = NodeSpec::several(1, "4", "16Gi");
    let (mut terminal, plane) = tokio::try_join!(Terminal::start(), ControlPlane::start(nodes))?;
    let _controllers = plane.start_controllers()?;
    plane.imitate_autopilot().await?;
    let admin = plane.kubeconfig(User::Admin)?.to_string();
    terminal.write(".kube/config", &admin)?;
    kubectl(&admin, "create namespace shop", "")?;
    kubectl(&admin, "label namespace shop berth.dev/tenant=acme", "")?;

    terminal.run_all(&[
        "cluster add gke --service-account --service-account-namespace shop",
        "cluster add gke --service-account --skip-bootstrap -o name",
    ])?;
    let first = terminal.quietly("cluster export gke")?;
    terminal.run("cluster update gke --service-account --grant crash-loops")?;
    assert_eq!(terminal.quietly("cluster export gke")?, first);

    let advice = terminal.quietly("doctor")?.replace('\n', " ");
    assert!(advice.ends_with("--service-account --grant ROLE"), "{advice}");

    // The file names the account in kube-system.
    kubectl(&admin, "apply -f -", include_str!("../../../deploy/rbac/placement.yaml"))?;
    terminal.run_all(&[
        "cluster update gke --service-account --service-account-namespace platform",
        "cluster update gke --service-account",
    ])?;
    let second = terminal.quietly("cluster export gke")?;
    for (stored, namespace) in [(first, "berth-system"), (second, "platform")] {
        let name = kubectl(&stored, "auth whoami -o jsonpath={.status.userInfo.username}", "")?;
        assert_eq!(name, format!("system:serviceaccount:{namespace}:berth"));
        let may = |action| kubectl(&stored, &format!("auth can-i -A {action}"), "").is_ok();
        eventually(async || {
            ensure!(may("watch pods") && may("delete pods") && !may("get secrets"), "{namespace}");
            Ok(())
        })
        .await?;
    }
    insta::assert_snapshot!("autopilot", terminal.transcript());
    Ok(())
}
