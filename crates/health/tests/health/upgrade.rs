//! Whether a cluster may be upgraded.

use anyhow::Result;
use berth_health::nodes::{NodeView, SystemInfo};
use berth_health::upgrade::{self, BlockerKind, Budget, Facts, Step, UpgradeCheck};
use berth_kube::ClusterError;
use berth_model::{Labels, Resources, Timestamp};
use berth_testkit::members::Front;
use berth_testkit::{ControlPlane, User};
use serde_json::json;

use crate::rig::connect;

/// A control plane at `version`, and a ready worker for each of `kubelets`.
fn cluster(version: &str, kubelets: &[&str]) -> Result<Facts> {
    let node = |(number, kubelet): (usize, &&str)| NodeView {
        name: berth_model::NodeName::trusted(format!("n{number}")),
        uid: String::new(),
        provider_id: String::new(),
        create_time: Timestamp(0),
        labels: Labels::default(),
        is_control_plane: false,
        ready: true,
        cordoned: false,
        addresses: vec![],
        system: SystemInfo { kubelet_version: (*kubelet).into(), ..SystemInfo::default() },
        capacity: Resources::default(),
        allocatable: Resources::default(),
        problems: vec![],
    };
    let nodes = kubelets.iter().enumerate().map(node).collect();
    Ok(Facts {
        control_plane: version.parse()?,
        nodes,
        kube_proxy: Ok(None),
        budgets: Ok(vec![]),
        removed_apis: Ok(vec![]),
    })
}

fn judge(facts: &Facts, target: &str) -> Result<UpgradeCheck> {
    Ok(upgrade::judge(facts, target.parse()?))
}

fn kinds(check: &UpgradeCheck) -> Vec<BlockerKind> {
    check.blockers.iter().map(|blocker| blocker.kind).collect()
}

#[test]
fn the_control_plane_goes_first_then_the_workers_then_nothing() -> Result<()> {
    let mixed = &["v1.10.2-gke.1", "v1.9.11+k3s1"][..];
    for (version, kubelets, target, expected) in [
        ("1.9.11", &["1.9.11"][..], "1.10", (Step::ControlPlane, 1)),
        ("1.10.2", mixed, "1.10.3", (Step::ControlPlane, 2)),
        ("v1.10.2-eks-1", mixed, "v1.10.2", (Step::Workers, 1)),
        ("1.10.2", &["1.10.1"], "1.10", (Step::None, 0)),
        ("1.10.2", &[], "1.10.2", (Step::None, 0)),
        ("1.10.2", &[], "1.11", (Step::ControlPlane, 0)),
    ] {
        let check = judge(&cluster(version, kubelets)?, target)?;
        assert_eq!((check.next_step, check.outdated_workers), expected, "{version} to {target}");
        assert_eq!(
            (check.workers, check.blockers, check.warnings),
            (kubelets.len(), vec![], vec![])
        );
    }
    assert_eq!(judge(&cluster("1.10.2", mixed)?, "1.10")?.oldest_worker, Some("1.9.11".parse()?));
    Ok(())
}

#[test]
fn a_downgrade_or_a_skipped_minor_blocks() -> Result<()> {
    let facts = cluster("1.31.4", &["1.31.1"])?;
    for target in ["1.30.9", "1.31.3"] {
        let check = judge(&facts, target)?;
        assert_eq!((kinds(&check), check.next_step), (vec![BlockerKind::Downgrade], Step::None));
    }
    let skipped = judge(&facts, "1.33")?;
    assert_eq!(kinds(&skipped), [BlockerKind::SkippedMinor]);
    assert!(skipped.blockers[0].message.ends_with("upgrade to 1.32 first"));
    assert_eq!(kinds(&judge(&facts, "2.0")?)[0], BlockerKind::SkippedMinor);
    Ok(())
}

#[test]
fn a_kubelet_or_a_kube_proxy_that_would_fall_out_of_skew_blocks() -> Result<()> {
    let mut facts = cluster("1.31.0", &["1.28.1", "1.29.0", "1.28.5"])?;
    facts.kube_proxy = Ok(Some("registry.k8s.io/kube-proxy:v1.28.0".into()));
    facts.nodes[2].is_control_plane = true;
    assert_eq!(kinds(&judge(&facts, "1.31")?), []);
    let messages: Vec<_> = judge(&facts, "1.32")?.blockers.into_iter().map(|b| b.message).collect();
    let skew =
        "1.28 would be out of skew with 1.32, since it works with control planes from 1.28 to 1.31";
    assert_eq!(
        messages,
        [
            format!("kubelet {skew}: n0, n2"),
            format!("kube-proxy {skew}: DaemonSet kube-system/kube-proxy")
        ]
    );
    Ok(())
}

#[tokio::test]
async fn kube_proxys_version_is_its_images_tag() -> Result<()> {
    let plane = ControlPlane::borrow([]).await?;
    let front = Front::start(&plane, User::Admin).await?;
    let client = connect(&front.kubeconfig()).await?;
    assert_eq!(Facts::read(&client).await?.kube_proxy, Ok(None));
    for (image, blockers, warnings) in [
        ("mirror.example:5000/eks/kube-proxy:v1.27.16-minimal-eksbuild.3", 1, 0),
        ("kube-proxy:v1.27.1@sha256:0123", 1, 0),
        ("kube-proxy:v1.31.2", 0, 0),
        ("mirror.example:5000/kube-proxy@sha256:0123", 0, 1),
    ] {
        let containers =
            json!([{"name": "a", "image": "a:1.0"}, {"name": "kube-proxy", "image": image}]);
        let spec = json!({"selector": {}, "template": {"spec": {"containers": containers}}});
        let path = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy";
        front.answer(path, 200, json!({"spec": spec}));
        let kube_proxy = Facts::read(&client).await?.kube_proxy;
        let check = judge(&Facts { kube_proxy, ..cluster("1.31.0", &[])? }, "1.32")?;
        assert_eq!((check.blockers.len(), check.warnings.len()), (blockers, warnings), "{image}");
    }
    Ok(())
}

#[test]
fn nodes_that_are_not_ready_block_and_odd_ones_are_warned_of() -> Result<()> {
    let mut facts = cluster("1.31.0", &["1.31.0", "", "1.30.0"])?;
    facts.nodes[0].ready = false;
    facts.nodes[2].is_control_plane = true;
    let check = judge(&facts, "1.31")?;
    assert_eq!(kinds(&check), [BlockerKind::NodesNotReady]);
    assert_eq!((check.workers, check.outdated_workers), (2, 0));
    assert_eq!(
        check.warnings,
        [
            "some nodes report no readable kubelet version: n1",
            "some control plane nodes are still behind 1.31: n2"
        ]
    );
    Ok(())
}

#[test]
fn budgets_that_cannot_be_read_block_and_metrics_that_cannot_only_warn() -> Result<()> {
    let mut facts = cluster("1.31.0", &[])?;
    facts.budgets = Err(ClusterError::Permission("list poddisruptionbudgets.policy".into()));
    facts.removed_apis = Err(ClusterError::Permission("get /metrics".into()));
    let check = judge(&facts, "1.32")?;
    assert_eq!(kinds(&check), [BlockerKind::Unchecked]);
    assert!(check.blockers[0].message.ends_with("may not list poddisruptionbudgets.policy"));
    assert!(check.warnings[0].ends_with("may not get /metrics"));
    Ok(())
}

#[test]
fn budgets_beyond_the_first_fifty_are_counted() -> Result<()> {
    let budget =
        Budget { name: "a/b".into(), pods: 1, healthy: 0, wanted: 1, allowed: 0, is_current: true };
    let facts = Facts { budgets: Ok(vec![budget; 70]), ..cluster("1.31.0", &[])? };
    let blockers = judge(&facts, "1.32")?.blockers;
    assert_eq!(
        (blockers.len(), blockers[50].message.as_str()),
        (51, "so do 20 more disruption budgets")
    );
    Ok(())
}

#[tokio::test]
async fn an_api_in_use_is_warned_of_only_if_the_target_removes_it() -> Result<()> {
    let plane = ControlPlane::borrow([]).await?;
    // A beta API is off unless it is asked for.
    let member = plane.start_member(&["--runtime-config=networking.k8s.io/v1beta1=true"]).await?;
    let mut kubeconfig = plane.kubeconfig(User::Admin)?;
    kubeconfig["clusters"][0]["cluster"]["server"] = format!("https://{}", member.address()).into();
    let client = connect(&kubeconfig).await?;
    for path in ["/apis/networking.k8s.io/v1beta1/servicecidrs", "/api/v1/endpoints"] {
        client.call(berth_kube::Call::get(path, "list")).await?.ok()?;
    }
    let facts = Facts::read(&client).await?;
    assert_eq!(judge(&facts, "1.35")?.warnings, [""; 0]);
    assert_eq!(
        judge(&facts, "1.37")?.warnings,
        ["networking.k8s.io/v1beta1 servicecidrs is in use, and 1.37 removes it"]
    );
    Ok(())
}

#[tokio::test]
async fn a_server_with_no_release_number_is_known_by_its_series() -> Result<()> {
    let plane = ControlPlane::borrow([]).await?;
    let front = Front::start(&plane, User::Admin).await?;
    front.answer(
        "/version",
        200,
        json!({"major": "1", "minor": "27+", "gitVersion": "v0.0.0-master+abc"}),
    );
    let facts = Facts::read(&connect(&front.kubeconfig()).await?).await?;
    assert_eq!(facts.control_plane.to_string(), "1.27.0");
    Ok(())
}
