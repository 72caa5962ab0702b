//! The node view, and live use.

use std::time::Duration;

use anyhow::Result;
use berth_health::nodes::{self, NodeView, SETTLING_TIME};
use berth_health::usage::{self, Usage, UsageError};
use berth_model::{Bytes, Millicores, Selector};
use berth_testkit::members::Front;
use berth_testkit::{ControlPlane, NodeSpec, User};
use serde_json::json;

use crate::rig::{CONTROL_PLANE, connect, create, set_status};

fn problems(node: &NodeView) -> Vec<String> {
    node.problems.iter().map(|p| format!("{}={} {}", p.condition, p.status, p.reason)).collect()
}

#[tokio::test]
async fn a_node_shows_what_it_runs_and_its_problems_unless_it_is_new_and_they_are_hidden()
-> Result<()> {
    let first = NodeSpec::new("a", "4", "8Gi").label(CONTROL_PLANE, "").in_cloud("aws", "eu");
    let plane = ControlPlane::borrow([first, NodeSpec::new("b", "1", "1Gi").cordoned()]).await?;
    create(&plane, "/api/v1/nodes", json!({"metadata": {"name": "c"}})).await?;
    let status = json!({
        "addresses": [{"type": "Hostname", "address": "b"}],
        "nodeInfo": {"kubeletVersion": "v1.33.1+k3s1", "osImage": "Debian 13"},
        "conditions": [
            {"type": "MemoryPressure", "status": "False"},
            {"type": "DiskPressure", "status": "True", "reason": "KubeletHasDiskPressure"},
            {"type": "EtcdIsVoter", "status": "True"},
            {"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"},
        ],
    });
    set_status(&plane, "/api/v1/nodes/b", status).await?;
    let client = connect(&plane.kubeconfig(User::Admin)?).await?;

    let [a, mut b, c] =
        <[_; 3]>::try_from(nodes::list(&client, &Selector::default()).await?).unwrap();
    assert!(a.is_control_plane && a.ready && a.problems.is_empty());
    assert_eq!((a.provider_id.as_str(), a.allocatable.cpu), ("aws:///eu/a", Millicores(4000)));
    assert!(!b.is_control_plane && !b.ready && b.cordoned);
    assert_eq!((b.addresses[0].kind.as_str(), b.addresses[0].address.as_str()), ("Hostname", "b"));
    assert_eq!((&*b.system.kubelet_version, &*b.system.os_image), ("v1.33.1+k3s1", "Debian 13"));
    assert_eq!(problems(&c), ["Ready=Unknown "]);

    b.hide_problems_if_new(b.create_time + SETTLING_TIME);
    assert_eq!(
        problems(&b),
        ["DiskPressure=True KubeletHasDiskPressure", "Ready=Unknown NodeStatusUnknown"]
    );
    b.hide_problems_if_new(b.create_time + Duration::from_secs(299));
    assert!(b.problems.is_empty() && !b.ready);

    let selector = "kubernetes.io/hostname in (a, c)".parse()?;
    assert_eq!(nodes::list(&client, &selector).await?, [a]);
    Ok(())
}

#[tokio::test]
async fn use_is_shown_against_allocatable_or_its_absence_is_explained() -> Result<()> {
    const METRICS: &str = "/apis/metrics.k8s.io/v1beta1/nodes";
    let plane = ControlPlane::borrow(NodeSpec::several(2, "2", "4Gi")).await?;
    let front = Front::start(&plane, User::Admin).await?;
    let client = connect(&front.kubeconfig()).await?;
    let nodes = nodes::list(&client, &Selector::default()).await?;
    assert_eq!(usage::of(&client, &nodes).await, Err(UsageError::NotInstalled));
    front.answer(METRICS, 503, "service unavailable");
    assert_eq!(usage::of(&client, &nodes).await, Err(UsageError::Unavailable));

    let item = |name| json!({"metadata": {"name": name}, "usage": {"cpu": "499999001n", "memory": "2097152Ki"}});
    front.answer(METRICS, 200, json!({"metadata": {}, "items": [item("node-2"), item("deleted")]}));
    let (cpu, memory) = (Millicores(500), Bytes(2 << 30));
    let used = Usage { cpu, memory, cpu_share: Some(0.25), memory_share: Some(0.5) };
    assert_eq!(usage::of(&client, &nodes).await?, [("node-2".parse()?, used)].into());
    Ok(())
}
