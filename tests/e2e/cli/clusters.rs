//! `berth cluster`, `berth pool` and `berth adopt`.

use anyhow::Result;
use berth_testkit::{ControlPlane, NodeSpec, PodSpec, User, output_of, tool};
use http::Method;
use insta::assert_snapshot;
use serde_json::json;

use super::terminal::Terminal;

#[tokio::test]
async fn a_cluster_is_added_changed_inspected_and_deleted() -> Result<()> {
    let mut nodes = NodeSpec::several(1, "4", "16Gi");
    nodes.push(NodeSpec::new("gpu-1", "8", "64Gi").resource("nvidia.com/gpu", "4").tainted("gpu"));
    nodes.push(NodeSpec::new("old", "4", "16Gi").cordoned());
    let (mut terminal, plane) = tokio::try_join!(Terminal::start(), ControlPlane::borrow(nodes))?;
    plane.add_pod(PodSpec::new("web", "2500m", "6Gi").on("node-1")).await?;
    let mut kubeconfig = plane.kubeconfig(User::Berth)?;
    terminal.write("lab.json", kubeconfig.to_string())?;
    kubeconfig["users"][0]["user"]["token"] = "wrong".into();
    terminal.write("wrong.json", kubeconfig.to_string())?;
    terminal.write("broken.yaml", "users: s3cret")?;
    terminal.run_all(&[
        "cluster list",
        "cluster test --kubeconfig - < lab.json",
        "cluster test --kubeconfig wrong.json",
        "cluster add lab --kubeconfig wrong.json",
        "cluster add lab --kubeconfig broken.yaml",
    ])?;
    terminal.quietly(
        "cluster add lab --kubeconfig lab.json --skip-bootstrap --label tier=gold --label trial=yes",
    )?;
    terminal.berth.millicores_become("lab", [2500, 0, 9500]).await?;
    terminal.run_all(&[
        "cluster update lab",
        "cluster update lab --label team=ml --remove-label trial --storage-capacity 100Gi",
        "cluster update lab --kubeconfig lab.json",
        "cluster update lab --region fsn1 --weight 3 --description 'The lab, in the basement'",
        "cluster probe lab",
        "cluster list",
        "cluster list --picker",
        "cluster get lab -o wide",
        "cluster describe lab",
        "cluster resources lab",
        "cluster default lab",
        "cluster default -o name",
        "cluster history lab --limit 1 -o name",
    ])?;
    assert!(terminal.quietly("cluster history lab")?.contains("healthy  3/3"));

    for format in ["text", "yaml"] {
        terminal
            .write("exported", terminal.quietly(&format!("cluster export lab -o {format}"))?)?;
        let mut kubectl = tool("kubectl")?;
        kubectl.current_dir(&terminal.berth.folder).args(["--kubeconfig=exported", "get", "nodes"]);
        assert!(output_of(&mut kubectl)?.contains("gpu-1"));
    }
    terminal.run_all(&["cluster delete lab", "cluster get lab"])?;
    // Whether a second record has been written by now is a matter of timing.
    let transcript = terminal.transcript();
    assert_snapshot!(
        "cluster",
        transcript.replace("! These are the newest 1. Raise --limit for more.\n", "")
    );
    Ok(())
}

#[tokio::test]
async fn pools_are_made_changed_and_deleted() -> Result<()> {
    let (mut terminal, _planes) = Terminal::with_fleet().await?;
    terminal.run_all(&[
        "pool list",
        "pool create main --cluster eu --default --threshold 0.9 --priority 5",
        "pool create batch --cluster eu,us --strategy bin-pack --disabled",
        "pool create lost --cluster mars",
        "pool update main --add-cluster us --unset threshold",
        "pool update batch --remove-cluster eu --disabled=false",
        "pool list",
        "pool get main",
        "pool get batch -o yaml",
        "pool delete batch",
        "pool list -o name",
    ])?;
    assert_snapshot!("pool", terminal.transcript());
    Ok(())
}

#[tokio::test]
async fn long_names_cost_columns_and_nobodys_text_steers_the_terminal() -> Result<()> {
    let node = NodeSpec::new("ip-10-120-135-201.eu-central-1.compute.internal", "4", "16Gi");
    let (mut terminal, plane) = tokio::try_join!(Terminal::start(), ControlPlane::borrow([node]))?;
    let (name, description) = ("payments-production-eu-central-1", "a\x1b[2J\u{9b}b\r\nc\u{202e}d");
    let cluster =
        berth_proto::v1::Cluster { description: description.into(), ..crate::calls::cluster(name) };
    terminal.berth.register(cluster, &plane).await?;
    terminal.run_all(&["cluster list", &format!("cluster resources {name}")])?;
    assert_snapshot!("long_names", terminal.transcript());

    for format in ["text", "json", "yaml"] {
        let said = terminal.quietly(&format!("cluster describe {name} -o {format}"))?;
        assert!(!said.contains(['\x1b', '\u{9b}', '\r', '\u{202e}']), "{said:?}");
        assert!(said.contains("[2J"), "{said}");
    }
    assert_eq!(
        terminal.json(&format!("cluster get {name}"))?["cluster"]["description"],
        description
    );
    let error = terminal.quietly("allocate -f 'a\x1b[2J'").unwrap_err().to_string();
    assert!(error.contains(r"error: cannot read a\u{1b}[2J"), "{error}");
    Ok(())
}

#[tokio::test]
async fn a_cluster_that_can_grow_says_when_it_must() -> Result<()> {
    let (mut terminal, _planes) = Terminal::with_fleet().await?;
    terminal.run_all(&[
        "cluster update eu --node-template name=big,max=3,cpu=16,memory=64Gi,label=size=big",
        "cluster update eu --pod-overhead cpu=100m,memory=128Mi --node-template \
         name=gpu,max=1,cpu=2,memory=8Gi,nvidia.com/gpu=1,label=gpu=yes,taint=gpu:NoSchedule",
        "allocate api --cpu 6 --dry-run",
        "allocate render --cpu 12 --replicas 2 --dry-run",
        "allocate render --cpu 12 --replicas 2",
        "cluster describe eu",
        "cluster update eu --remove-node-template gpu --no-pod-overhead",
        "cluster resources eu",
    ])?;
    assert_snapshot!("growth", terminal.transcript());
    Ok(())
}

#[tokio::test]
async fn a_drain_shows_where_each_application_goes() -> Result<()> {
    let (mut terminal, _planes) = Terminal::with_fleet().await?;
    terminal.quietly("allocate shop --tenant acme --cpu 1 -l region=us-central1 --hold 1h")?;
    terminal.quietly("allocate search --cpu 5")?;
    terminal.quietly("allocate blog --cpu 1 --strategy bin-pack")?;
    terminal.run_all(&[
        "cluster drain us --dry-run",
        "cluster drain us --hold 1h",
        "cluster list",
        "cluster delete us",
        "cluster delete us --reassign",
    ])?;
    assert_snapshot!("drain", terminal.transcript());
    Ok(())
}

#[tokio::test]
async fn adopting_goes_on_past_a_failure_and_is_safe_to_repeat() -> Result<()> {
    let (mut terminal, [eu, _us]) = Terminal::with_fleet().await?;
    for namespace in ["blog", "shop", "wiki"] {
        let path = format!("/api/v1/namespaces/{namespace}");
        if eu.request(Method::GET, &path, json!(null)).await.is_err() {
            let object = json!({"metadata": {"name": namespace}});
            eu.request(Method::POST, "/api/v1/namespaces", object).await?;
        }
    }
    let pods = [("blog", "a"), ("kube-system", "a"), ("shop", "a"), ("shop", "b"), ("wiki", "a")];
    for (namespace, name) in pods {
        eu.add_pod(PodSpec::new(name, "500m", "1Gi").in_namespace(namespace).on("node-1")).await?;
    }
    terminal.berth.millicores_become("eu", [2500, 0, 5500]).await?;
    terminal.quietly("allocate blog -l name=eu")?;
    terminal.quietly("allocate shop -l name=us")?;
    terminal.run_all(&[
        "cluster resources eu --by-namespace",
        "adopt eu --dry-run",
        "adopt eu -n wiki -n typo",
        "adopt eu",
        "adopt eu --prefix eu-",
        "adopt eu",
        "adopt eu --include-system --dry-run",
        "allocation list --cluster eu",
    ])?;
    assert_snapshot!("adopt", terminal.transcript());
    let again = terminal.json("adopt eu -n shop")?;
    assert_eq!(again["namespaces"][0]["skipped"], "its pods have an allocation");
    terminal.berth.millicores_become("eu", [2500, 100, 5400]).await
}
