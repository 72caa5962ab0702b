//! `berth cluster add --service-account`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use berth_testkit::{ControlPlane, NodeSpec, User, output_of, tool};
use serde_json::json;

use super::terminal::Terminal;

/// Counts its runs, and answers as a cloud's plugin does.
const PLUGIN: &str = r#"#!/bin/sh
echo "$1 $KUBERNETES_EXEC_INFO" >> runs
echo 'Signing in...' >&2
printf '{"kind": "ExecCredential", "status": {"token": "%s"}}' "$TOKEN"
"#;

#[tokio::test]
async fn a_persons_login_is_used_once_to_make_an_account_that_can_only_read() -> Result<()> {
    let nodes = NodeSpec::several(1, "4", "16Gi");
    let (mut terminal, plane) = tokio::try_join!(Terminal::start(), ControlPlane::start(nodes))?;
    let _controllers = plane.start_controllers()?;
    let folder = terminal.berth.folder.path().to_owned();
    terminal.write(".kube/bin/login", PLUGIN)?;
    fs::set_permissions(folder.join(".kube/bin/login"), fs::Permissions::from_mode(0o755))?;
    for (file, command, user) in [
        ("config", "./bin/login", User::Admin),
        ("guest", "./bin/login", User::Guest),
        ("cloud", "no-such-cloud-cli", User::Admin),
    ] {
        let mut kubeconfig = plane.kubeconfig(user)?;
        kubeconfig["users"][0]["user"] = json!({"exec": {
            "apiVersion": "client.authentication.k8s.io/v1beta1",
            "command": command,
            "args": ["get-token"],
            "env": [{"name": "TOKEN", "value": plane.secret(user)?}],
            "installHint": "Install the cloud's CLI first.",
        }});
        terminal.write(&format!(".kube/{file}"), kubeconfig.to_string())?;
    }
    terminal.run_all(&[
        "cluster add eks --kubeconfig .kube/cloud",
        "cluster add eks --kubeconfig .kube/cloud --service-account",
        "cluster add eks --kubeconfig .kube/guest --service-account",
    ])?;
    fs::remove_file(folder.join("runs"))?;

    terminal.run("cluster add eks --service-account --skip-bootstrap -o name")?;
    let runs = fs::read_to_string(folder.join("runs"))?;
    assert!(
        runs.lines().count() == 1 && runs.starts_with(r#"get-token {"apiVersion":"client."#),
        "{runs}"
    );
    terminal.berth.millicores_become("eks", [0, 0, 4000]).await?;
    let stored = terminal.quietly("cluster export eks")?;
    assert!(!stored.contains(&plane.secret(User::Admin)?) && !stored.contains(r#""exec""#));

    terminal.run("cluster add eks --service-account --skip-bootstrap --weight 2")?;
    assert_eq!(terminal.quietly("cluster export eks")?, stored);
    insta::assert_snapshot!("service_account", terminal.transcript());

    terminal.write("stored", stored)?;
    let may = |action: &str| -> Result<bool> {
        let mut kubectl = tool("kubectl")?;
        kubectl.current_dir(&folder).args(["--kubeconfig=stored", "auth", "can-i", "-A"]);
        Ok(output_of(kubectl.args(action.split(' '))).is_ok())
    };
    assert!(may("watch pods")? && !may("get secrets")? && !may("delete pods")?);
    terminal.quietly("cluster update eks --service-account --grant crash-loops,node-groups")?;
    berth_testkit::eventually(async || {
        anyhow::Context::context(may("delete pods")?.then_some(()), "not yet")
    })
    .await?;
    assert!(!may("get secrets")?);
    Ok(())
}
