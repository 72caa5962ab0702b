//! `berth allocate`, `berth allocation` and `berth decision`.

use anyhow::Result;
use berth_proto::v1::AllocationState;
use berth_testkit::{PodSpec, output_of, tool};
use futures::future::try_join_all;
use insta::assert_snapshot;
use serde_json::{Value, json};

use super::terminal::Terminal;
use crate::calls::request;

const WEB: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  template:
    spec:
      containers:
      - name: web
        resources:
          requests: {cpu: 500m, memory: 1Gi}
";

#[tokio::test]
async fn a_placement_and_a_refusal_explain_themselves() -> Result<()> {
    let (mut terminal, _planes) = Terminal::with_fleet().await?;
    terminal.run_all(&[
        "allocate shop --cpu 1 --memory 2Gi --replicas 3 --dry-run",
        "allocate shop --cpu 1 --memory 2Gi --replicas 3 --tenant acme --spread-group web",
        "allocate shop-2 --tenant acme --spread-group web --limit cpu=50m --cpu 1 --dry-run",
        "allocate render --cpu 6 --exclude us",
        "allocate blog --request-id deploy-7 -n blog --pod-selector app=blog -o name",
        "allocate blog --request-id deploy-7 -n blog --pod-selector app=blog -o name",
        "allocate blog",
        "allocate --cpu 1GB",
        "decision list",
    ])?;
    let refused = terminal.quietly("decision list --outcome refused -o name")?;
    terminal.run(&format!("decision get {refused}"))?;
    terminal.run("allocation get shop -o json")?;
    assert_snapshot!("allocate", terminal.transcript());
    Ok(())
}

#[tokio::test]
async fn json_is_what_grpcurl_prints_and_a_list_has_every_page() -> Result<()> {
    let (terminal, _planes) = Terminal::with_fleet().await?;
    let decision = &terminal.json("allocate shop --cpu 700m")?["decision"];
    let (body, address) = (json!({"id": decision["id"]}), terminal.berth.address.to_string());
    let method = "berth.v1.AllocatorService/GetDecision";
    let theirs = output_of(tool("grpcurl")?.args([
        "-plaintext",
        "-d",
        &body.to_string(),
        &address,
        method,
    ]))?;
    let theirs: Value = serde_json::from_str(&theirs)?;
    let ours = terminal.json(&format!("decision get {}", decision["id"]))?;
    for field in ["id", "strategy", "outcome", "components", "allocationId", "createTime"] {
        assert!(!ours["decision"][field].is_null(), "{field}");
        assert_eq!(ours["decision"][field], theirs["decision"][field]);
    }

    // A refusal is a decision that takes no room.
    for _ in 0..21 {
        let refuse = async |_| terminal.berth.try_allocate(request(1, "99")).await.err().ok_or(());
        try_join_all((0..50).map(refuse)).await.unwrap();
    }
    assert_eq!(terminal.quietly("decision list --limit 5000 -o name")?.lines().count(), 1051);
    let cut = terminal.json("decision list --limit 1010")?;
    assert!(cut["decisions"].as_array().unwrap().len() == 1010 && cut["nextPageToken"].is_string());
    Ok(())
}

#[tokio::test]
async fn manifests_come_from_files_folders_and_pipes_and_errors_name_theirs() -> Result<()> {
    let (mut terminal, _planes) = Terminal::with_fleet().await?;
    let wide = format!("\u{feff}{}", WEB.replace("web", "worker").replace('\n', "\r\n"));
    let pod = |name: &str| {
        let container =
            json!({"name": "main", "resources": {"requests": {"cpu": 1, "memory": "64Mi"}}});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [container]}})
    };
    terminal.write("app/a.yaml", WEB.trim_end())?;
    terminal
        .write("app/b.yml", wide.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())?;
    terminal.write("app/c.json", format!("{:#}\n{:#}", pod("one"), pod("two")))?;
    terminal.write("app/README.md", "# Not a manifest")?;
    terminal.write(
        "bad.yaml",
        format!("# Mine\n{}", WEB.replace("web", "bad").replace("1Gi", "1GB")),
    )?;
    terminal.write("empty.yaml", "\n")?;
    terminal.run_all(&[
        "allocate shop -f app --dry-run",
        "allocate shop -f app -f bad.yaml",
        "allocate shop -f - < bad.yaml",
        "allocate shop -f app -f - < empty.yaml",
        "allocate shop -f missing.yaml",
        "allocate shop -n shop -f - < app/b.yml",
        "allocation resize shop -f app/a.yaml -f app/b.yml",
        "allocation resize shop --replicas 1",
        "allocation resize shop --component web --replicas 1",
    ])?;
    assert_snapshot!("manifests", terminal.transcript());
    Ok(())
}

#[tokio::test]
async fn flags_count_an_autoscalers_maximum_ask_the_cluster_and_refuse_a_doubt() -> Result<()> {
    let (mut terminal, _planes) = Terminal::with_fleet().await?;
    let autoscaler = "apiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nmetadata: {name: web}\n\
        spec: {scaleTargetRef: {kind: Deployment, name: web}, minReplicas: 2, maxReplicas: 5}\n";
    terminal.write("web.yaml", format!("{WEB}---\n{autoscaler}"))?;
    terminal.write(
        "unknown.yaml",
        WEB.replace("  containers:", "  schedulerName: other\n      containers:"),
    )?;
    terminal.run_all(&[
        "allocate shop -f web.yaml --count-max-replicas --dry-run -l name=us",
        "allocate shop -f web.yaml -n default --verify -l name=us",
        "allocate shop -f unknown.yaml --strict -l name=us",
    ])?;
    assert_snapshot!("doubts", terminal.transcript());
    Ok(())
}

#[tokio::test]
async fn an_allocation_is_followed_through_its_life() -> Result<()> {
    let (mut terminal, [eu, _us]) = Terminal::with_fleet().await?;
    let id =
        terminal.quietly("allocate shop --cpu 1 --replicas 2 --strategy least-apps -o name")?;
    terminal.run_all(&[
        "allocation extend shop --hold 1h",
        "allocation confirm shop",
        "allocation resize shop",
        "allocation resize shop --cpu 5",
        "allocation resize shop --cpu 2 --dry-run",
        "allocation resize shop --replicas 3",
        "allocation pause shop",
        "allocate hog --cpu 4 --replicas 2 -l name=eu -o name",
        "allocation resume shop",
        "allocation fail hog -m 'image pull failed' --reallocate",
        "allocation resume shop",
    ])?;
    let label = [("berth.dev/allocation", &id)];
    eu.add_pod(PodSpec::new("shop", "1", "128Mi").labels(label).on("node-1")).await?;
    terminal.berth.allocation_becomes(&id, AllocationState::Active, 1).await?;
    terminal.run_all(&[
        "allocation get shop",
        "allocation move shop",
        "allocation release shop",
        &format!("allocation release {id}"),
        "allocation list",
        "allocation list --left-behind",
        "allocation fail shop --reallocate",
        "allocation list --all",
        "release nothing",
    ])?;
    assert_snapshot!("allocation", terminal.transcript());
    Ok(())
}

#[tokio::test]
async fn a_script_gets_the_clusters_name_and_a_decision_shows_what_came_after() -> Result<()> {
    let (mut terminal, _planes) = Terminal::with_fleet().await?;
    let id = terminal.quietly("allocate -l name=eu -o name")?;
    terminal.run_all(&[
        "allocate blog --cpu 6 --dry-run -o cluster",
        "allocate blog --cpu 9 -o cluster",
        "cluster list -o cluster",
        &format!("allocation confirm {id} --application shop"),
        "allocation get shop -o cluster",
        "allocation move shop -l name=us -o cluster",
        "allocation get shop",
        "allocation get shop -o cluster",
        "allocation confirm shop",
        &format!("allocation fail {id} -m 'the disk is gone'"),
        "decision list --application shop",
    ])?;
    let first = terminal.quietly("decision list --application shop --cluster eu -o name")?;
    terminal.run(&format!("decision get {first}"))?;
    assert_snapshot!("scripts", terminal.transcript());
    Ok(())
}
