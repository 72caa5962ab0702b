//! `./dev demo`: three real control planes, `berth serve`, a few allocations, and the operator.

use std::fs;
use std::net::TcpListener;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use berth_testkit::{ControlPlane, NodeSpec, PodSpec, Port, Server, User, built, output_of, tool};
use clap::Parser;
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

const USUAL_ADDRESS: &str = "127.0.0.1:50051";
const NOTHING_FITS: i32 = 3;
const CRD: &str = include_str!("../../../deploy/crds/placements.yaml");
const PLACEMENT: &str = "\
apiVersion: berth.dev/v1alpha1
kind: Placement
metadata: {name: web}
spec:
  components: [{name: web, replicas: 6, requests: {cpu: 1, memory: 1Gi}}]
  minClusters: 2
  spreadBy: region
  divide: [web]
";

/// Shows Berth on three local control planes.
#[derive(Parser)]
#[command(name = "./dev demo")]
struct Arguments {
    /// End after the tour, instead of staying up until Ctrl-C
    #[arg(long)]
    exit: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // Dropping the demo stops its servers and removes its files.
    tokio::select! {
        ended = demo(arguments) => return ended,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    println!("\nStopped.");
    Ok(())
}

async fn start_fleet() -> Result<[(&'static str, ControlPlane); 3]> {
    let in_cloud = |nodes: Vec<NodeSpec>, cloud, region| {
        nodes.into_iter().map(move |node| node.in_cloud(cloud, region))
    };
    let mut lab = NodeSpec::several(1, "8", "32Gi");
    lab.push(
        NodeSpec::new("gpu-1", "8", "64Gi")
            .resource("nvidia.com/gpu", "4")
            .tainted("nvidia.com/gpu"),
    );
    let (small, large, lab) = tokio::try_join!(
        ControlPlane::start(in_cloud(NodeSpec::several(6, "4", "16Gi"), "aws", "eu-west-1")),
        ControlPlane::start(in_cloud(NodeSpec::several(3, "16", "64Gi"), "gce", "us-central1")),
        ControlPlane::start(in_cloud(lab, "hcloud", "fsn1")),
    )?;
    for node in ["node-1", "node-2", "node-3"] {
        large.add_pod(PodSpec::new(&format!("batch-on-{node}"), "6", "16Gi").on(node)).await?;
    }
    for plane in [&small, &large, &lab] {
        plane.ensure_default_storage_class().await?;
    }
    Ok([("eu-small", small), ("us-large", large), ("gpu-lab", lab)])
}

async fn demo(arguments: Arguments) -> Result<()> {
    println!("Starting three Kubernetes control planes...");
    let fleet = start_fleet().await?;
    let folder = TempDir::with_prefix("demo-")?;
    for (name, plane) in &fleet {
        fs::write(
            folder.path().join(format!("{name}.kubeconfig")),
            plane.kubeconfig(User::Admin)?.to_string(),
        )?;
    }

    let (spare_port, http_port) = (Port::free()?, Port::free()?);
    let is_usual_free = !arguments.exit && TcpListener::bind(USUAL_ADDRESS).is_ok();
    let address = if is_usual_free { USUAL_ADDRESS.into() } else { spare_port.to_string() };
    println!("\n$ berth serve");
    let mut serve = built("berth")?;
    serve.args(["serve", "--listen", &address, "--http-listen", &http_port.to_string()]);
    let mut server = Server::start(
        serve.arg("--data-dir").arg(folder.path().join("data")),
        &folder.path().join("berth.log"),
    )?;
    server
        .until(async || output_of(tool("grpcurl")?.args(["-plaintext", &address, "list"])))
        .await?;
    println!("Listening on {address}.");

    let berth = |line: &str, code| show(line, code, &address, folder.path());
    for (name, _) in &fleet {
        berth(&format!("cluster add {name} --kubeconfig {name}.kubeconfig --skip-bootstrap"), 0)?;
    }
    berth("allocate shop --cpu 500m --memory 1Gi --replicas 3 --selector region=eu-west-1", 0)?;
    berth("allocate search --cpu 9 --memory 24Gi", 0)?;
    berth("allocate train --cpu 4 --request nvidia.com/gpu=2 --tolerate nvidia.com/gpu", 0)?;
    berth("allocate api --cpu 1 --replicas 2 --strategy least-loaded --dry-run", 0)?;
    berth("cluster list", 0)?;
    berth("allocation list", 0)?;
    println!("\nEach cluster has 11 cores free, but never on one node:");
    berth("allocate render --cpu 11", NOTHING_FITS)?;

    let _operator = show_operator(&fleet[0], &address, folder.path())?;
    berth("placement get default/web", 0)?;

    suggest(&address, folder.path())?;
    if !arguments.exit {
        println!("\nThe demo stays up until Ctrl-C.");
        std::future::pending::<()>().await;
    }
    Ok(())
}

/// Returns the operator, which works on `hub`.
fn show_operator(
    (name, hub): &(&str, ControlPlane),
    address: &str,
    folder: &Path,
) -> Result<Server> {
    println!("\nFrom Git, the same is asked with a Placement object, here on {name}:");
    let kubectl =
        |line: &str, input: &str| hub.kubectl(line, input).map(|output| print!("{output}"));
    println!("\n$ kubectl apply -f deploy/crds");
    kubectl("apply -f -", CRD)?;
    hub.kubectl("wait --for=condition=Established crd/placements.berth.dev", "")?;
    println!("\n$ berth operator");
    let mut operator = built("berth")?;
    operator.args(["operator", "--addr", address, "--http-listen", "127.0.0.1:0"]);
    operator.env("KUBECONFIG", folder.join(format!("{name}.kubeconfig")));
    let operator = Server::start(&mut operator, &folder.join("operator.log"))?;
    println!("\n$ kubectl apply -f - <<EOF\n{PLACEMENT}EOF");
    kubectl("apply -f -", PLACEMENT)?;
    hub.kubectl("wait --for=condition=Ready placement/web --timeout=90s", "")
        .with_context(|| operator.log())?;
    println!("\n$ kubectl get placements");
    kubectl("get placements", "")?;
    Ok(operator)
}

/// Runs `berth` as if `line` had been typed, and checks its exit code.
fn show(line: &str, code: i32, address: &str, folder: &Path) -> Result<()> {
    println!("\n$ berth {line}");
    let status = built("berth")?
        .args(line.split(' '))
        .env("BERTH_ADDR", address)
        .current_dir(folder)
        .status()?;
    ensure!(status.code() == Some(code), "that ended with {status}");
    Ok(())
}

/// Prints commands to try. Each grpcurl and curl line has just been seen to work.
fn suggest(address: &str, folder: &Path) -> Result<()> {
    let folder_of = |command: std::process::Command| {
        Path::new(command.get_program()).parent().map(Path::to_owned).unwrap_or_default()
    };
    println!("\nTry these in another terminal:\n");
    println!(
        "  export PATH=\"{}:{}:$PATH\"",
        folder_of(built("berth")?).display(),
        folder_of(tool("grpcurl")?).display()
    );
    println!("  export BERTH_ADDR={address}");
    println!("  berth cluster resources gpu-lab");
    println!("  berth cluster drain us-large --dry-run");
    println!("  berth capacity --cpu 2 --memory 4Gi");
    println!("  berth simulate --each region");
    let demand =
        r#"{"application": "blog", "dry_run": true, "components": [{"requests": {"cpu": "2"}}]}"#;
    for (body, method) in [
        (None, "list"),
        (Some(demand), "berth.v1.AllocatorService/Allocate"),
        (None, "berth.v1.AllocatorService/ListAllocations"),
        (Some(r#"{"name": "gpu-lab"}"#), "berth.v1.ClusterService/GetClusterResources"),
    ] {
        let data = body.into_iter().flat_map(|body| ["-d", body]);
        output_of(tool("grpcurl")?.arg("-plaintext").args(data).args([address, method]))?;
        let data = body.map(|body| format!("-d '{body}' \\\n    ")).unwrap_or_default();
        println!("  grpcurl -plaintext {data}{address} {method}");
    }
    let (json, url) = (
        "content-type: application/json",
        format!("http://{address}/berth.v1.ClusterService/GetCluster"),
    );
    let body = r#"{"name": "gpu-lab"}"#;
    output_of(tool("curl")?.args(["--fail", "-H", json, "-d", body, &url]))?;
    println!("  curl -H '{json}' -d '{body}' \\\n    {url}");
    let kubeconfig = folder.join("eu-small.kubeconfig");
    println!("  kubectl --kubeconfig {} describe placement web", kubeconfig.display());
    Ok(())
}
