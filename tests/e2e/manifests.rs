//! Demand is read from manifests, however they were saved.

use anyhow::Result;
use berth_proto::v1::*;
use berth_testkit::{Borrowed, ControlPlane, NodeSpec};
use tonic::Code;
use tonic_types::StatusExt;

use crate::calls::*;
use crate::deployment::{Berth, Mode};

const SHOP: &str = include_str!("../../crates/manifest/tests/demand/shop.yaml");

const AGENT: &str = "
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      containers: [{name: agent, image: agent, resources: {requests: {cpu: 1500m}}}]
";

fn applying(manifests: impl Into<String>) -> AllocateRequest {
    AllocateRequest { manifests: manifests.into(), ..Default::default() }
}

async fn add_with_storage(
    berth: &Berth,
    cluster: Cluster,
    nodes: Vec<NodeSpec>,
) -> Result<Borrowed> {
    let plane = ControlPlane::borrow(nodes).await?;
    plane.ensure_default_storage_class().await?;
    berth.register(cluster, &plane).await?;
    Ok(plane)
}

#[tokio::test]
async fn every_saved_form_of_a_manifest_gives_the_same_demand() -> Result<()> {
    let berth = Berth::start(Mode::Embedded).await?;
    let _plane = add_with_storage(&berth, cluster("a"), NodeSpec::several(2, "4", "16Gi")).await?;
    let components = berth.dry_run(applying(SHOP)).await?.components;
    let summary: Vec<_> = (components.iter())
        .map(|c| (c.name.as_str(), c.replicas(), c.requests.clone(), c.storage.as_str()))
        .collect();
    assert_eq!(
        summary,
        [
            ("web", 5, map(&[("cpu", "500m"), ("memory", "1Gi")]), "0"),
            ("db", 2, map(&[("cpu", "1"), ("memory", "2Gi")]), "20Gi"),
        ]
    );

    let items = SHOP.split("---\n").skip(1).map(|one| format!("-\n{one}").replace('\n', "\n  "));
    let list = format!("apiVersion: v1\nkind: List\nitems:\n{}", Vec::from_iter(items).join("\n"));
    let padding = format!("\n#{}", "x".repeat((16 << 20) - SHOP.len() - 2));
    for (form, text) in [
        ("CRLF", SHOP.replace('\n', "\r\n")),
        ("a BOM", format!("\u{feff}{SHOP}")),
        ("comments", SHOP.replace(":\n", ": # why\n# more\n")),
        ("empty documents", SHOP.replace("---\n", "---\n---\n\n---\n") + "---\n"),
        (
            "bare numbers",
            SHOP.replace("500m", "0.5").replace("\"1\"", "1").replace("2Gi", "2147483648"),
        ),
        ("a List", list),
        ("given twice", SHOP.repeat(2)),
        ("exactly 16 MiB", format!("{SHOP}{padding}")),
    ] {
        assert_eq!(berth.dry_run(applying(text)).await?.components, components, "{form}");
    }

    let autoscaled = format!(
        "{SHOP}---\n{{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {{name: web}}, \
         spec: {{scaleTargetRef: {{kind: Deployment, name: web}}, minReplicas: 2, maxReplicas: 8}}}}"
    );
    let reply = berth.try_allocate(applying(&autoscaled)).await?;
    assert_eq!(reply.warning_details[0].reason, "COUNTED_AT_MINIMUM");
    assert_eq!(berth.millicores("a").await?, [0, 4500, 3500]);
    let (id, manifests) = (reply.allocation.unwrap().id, autoscaled);
    let most =
        ResizeAllocationRequest { id, manifests, count_max_replicas: true, ..Default::default() };
    berth.client.allocator().resize_allocation(most).await?;
    assert_eq!(berth.millicores("a").await?, [0, 6000, 2000]);
    Ok(())
}

#[tokio::test]
async fn a_refusal_names_the_place_and_no_secret_is_quoted_or_kept() -> Result<()> {
    let berth = Berth::start_with(Mode::Separate, &[("BERTH_LOG_LEVEL", "trace")]).await?;
    let _plane = add_with_storage(&berth, cluster("a"), NodeSpec::several(2, "4", "16Gi")).await?;
    for (text, place) in [
        (
            SHOP.replace("2Gi", "2GB"),
            "document 3, line 57, spec.template.spec.containers[0].resources.requests.memory: ",
        ),
        (SHOP.replace("hunter2", "*hunter2"), "document 1, line 8, stringData: "),
        (SHOP.replace("hunter2", "hunter2: hunter2"), "document 1, line 8, stringData: "),
        ("# nothing\n".into(), "holds no Kubernetes object"),
    ] {
        let status = berth.allocate(applying(text)).await.unwrap_err();
        assert_eq!(status.code(), Code::InvalidArgument);
        assert_eq!(
            status.get_details_bad_request().unwrap().field_violations[0].field,
            "manifests"
        );
        assert!(status.message().contains(place), "{}", status.message());
        assert!(!format!("{status} {:?}", status.get_error_details()).contains("hunter2"));
    }

    let reply = berth.try_allocate(AllocateRequest { request_id: "once".into(), ..applying(SHOP) });
    let reply = format!("{:?}", reply.await?);
    let database = berth.backing.as_ref().unwrap().0.dump()?;
    for kept in [reply, database, berth.logs()] {
        assert!(!kept.contains("hunter2") && !kept.contains(&hex::encode("hunter2")));
    }
    Ok(())
}

#[tokio::test]
async fn a_daemon_set_takes_room_on_each_node_that_it_may_run_on() -> Result<()> {
    let berth = Berth::start(Mode::Embedded).await?;
    let mut nodes = NodeSpec::several(2, "16", "16Gi");
    nodes.push(NodeSpec::new("small", "2", "16Gi"));
    nodes.push(NodeSpec::new("tainted", "1", "16Gi").tainted("dedicated"));
    let _plane = berth.add(cluster("a"), nodes).await?;

    let allocation = berth.allocate(applying(AGENT)).await?;
    assert_eq!((allocation.components[0].per_node, allocation.components[0].replicas()), (true, 3));
    assert_eq!(berth.millicores("a").await?[1], 4500);
    // The large nodes have room for many more, and the small one has none.
    assert!(!berth.fits(applying(AGENT)).await?);
    Ok(())
}

#[tokio::test]
async fn a_pod_overhead_is_added_to_every_pod_and_a_request_may_override_it() -> Result<()> {
    let berth = Berth::start(Mode::Embedded).await?;
    let meshed = Cluster { pod_overhead: map(&[("cpu", "600m")]), ..cluster("a") };
    let _plane = add_with_storage(&berth, meshed, NodeSpec::several(1, "8", "16Gi")).await?;
    let with_overhead =
        |cpu| AllocateRequest { pod_overhead: map(&[("cpu", cpu)]), ..applying(SHOP) };

    // Seven pods ask for 4.5 of the 8 cores.
    assert!(!berth.fits(applying(SHOP)).await?);
    assert!(berth.fits(with_overhead("0")).await?);
    assert!(berth.fits(with_overhead("500m")).await? && !berth.fits(with_overhead("501m")).await?);

    let allocation = berth.allocate(with_overhead("100m")).await?;
    assert_eq!(allocation.pod_overhead, map(&[("cpu", "100m")]));
    assert_eq!(allocation.components[0].requests["cpu"], "500m");
    assert_eq!(berth.millicores("a").await?, [0, 5200, 2800]);
    Ok(())
}

#[tokio::test]
async fn a_folder_describes_the_operators_own_kinds_and_a_bad_file_stops_the_start() -> Result<()> {
    let folder = tempfile::TempDir::new()?;
    let description = "\u{feff}- group: example.com\r\n  kind: Farm\r\n  pods:\r\n  \
                       - {template: $(spec.pod), replicas: $(spec.size)}\r\n";
    std::fs::write(folder.path().join("farm.yaml"), description)?;
    std::fs::write(folder.path().join(".farm.yaml"), "an editor's")?;
    let setting = [("BERTH_KINDS_DIR", folder.path().to_str().unwrap())];
    let mut berth = Berth::start_with(Mode::Embedded, &setting).await?;
    let farm = "{apiVersion: example.com/v1, kind: Farm, metadata: {name: a}, spec: {size: 7, \
                pod: {spec: {containers: [{resources: {requests: {cpu: 2}}}]}}}}";
    let components = berth.dry_run(applying(farm)).await?.components;
    assert_eq!((components[0].replicas(), &*components[0].requests["cpu"]), (7, "2"));

    berth.kill();
    std::fs::write(folder.path().join("farm.yaml"), description.replace("replicas", "count"))?;
    let said =
        berth_testkit::output_of(berth.command("berth")?.arg("serve")).unwrap_err().to_string();
    assert!(said.contains("BERTH_KINDS_DIR") && said.contains("farm.yaml: "), "{said}");
    assert!(said.contains("count") && said.contains("line 4"), "{said}");
    Ok(())
}
