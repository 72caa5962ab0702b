//! `berth cluster bootstrap` and `berth operation`.

use std::os::unix::process::ExitStatusExt;

use anyhow::{Result, ensure};
use berth_testkit::{ControlPlane, NodeSpec, Server, Signal, User, eventually};
use http::Method;
use insta::assert_snapshot;
use serde_json::json;

use super::terminal::Terminal;

#[tokio::test]
async fn a_bootstrap_shows_its_steps_and_can_be_retried() -> Result<()> {
    let nodes = NodeSpec::several(1, "4", "8Gi");
    let (mut terminal, plane) = tokio::try_join!(Terminal::start(), ControlPlane::start(nodes))?;
    let (_scheduler, _controllers) = (plane.start_scheduler()?, plane.start_controllers()?);
    let kubelet = plane.start_kubelet()?;
    terminal.write("lab", plane.kubeconfig(User::Berth)?.to_string())?;
    terminal.write("password", "\u{feff}s3cret\r\n")?;
    let namespace = "/api/v1/namespaces/berth-build";
    plane
        .request(Method::POST, "/api/v1/namespaces", json!({"metadata": {"name": "berth-build"}}))
        .await?;
    terminal.run_all(&[
        "cluster profiles",
        "cluster add lab --kubeconfig lab --registry-password-file password",
        "cluster bootstrap lab --dry-run",
    ])?;
    let failed = terminal.quietly("operation list --state failed -o name")?;
    terminal.run(&format!("operation get {failed}"))?;

    plane
        .patch(namespace, json!({"metadata": {"labels": {"berth.dev/bootstrap": "build"}}}))
        .await?;
    kubelet.hold_pods(|_| true);
    let again = terminal.quietly(&format!("operation retry {failed} --no-wait"))?;
    let log = terminal.berth.folder.path().join("interrupted");
    let mut interrupted =
        Server::start(&mut terminal.command(&format!("operation watch {again}"))?, &log)?;
    eventually(async || {
        ensure!(interrupted.log().contains("waiting for"), "{}", interrupted.log());
        Ok(())
    })
    .await?;
    interrupted.signal(Signal::INT)?;
    assert_eq!(interrupted.ended().await?.signal(), Some(Signal::INT.as_raw()));
    assert!(
        interrupted.log().contains(&format!("operation {again} goes on")),
        "{}",
        interrupted.log()
    );
    kubelet.hold_pods(|_| false);
    // The stand-in kubelet needs this thread meanwhile.
    let mut watch = terminal.command(&format!("operation watch {again}"))?;
    assert!(tokio::task::spawn_blocking(move || watch.output()).await??.status.success());
    terminal.run(&format!("operation watch {again}"))?;
    terminal.run(&format!("operation cancel {again}"))?;

    let deployment = "/apis/apps/v1/namespaces/berth-build/deployments/registry";
    plane.patch(deployment, json!({"spec": {"replicas": 2}})).await?;
    terminal.run_all(&[
        "cluster bootstrap lab --dry-run",
        "cluster describe lab",
        "operation list",
    ])?;
    let transcript = terminal.transcript();
    let (before, after) = transcript.split_once("$ berth cluster describe").unwrap();
    assert!(
        after.contains("succeeded (default)") && after.contains("Nodes cannot pull"),
        "{after}"
    );
    let shown = format!("{before}{}", &after[after.rfind("$ berth").unwrap()..]);
    assert_snapshot!("bootstrap", shown);
    Ok(())
}
