//! Saved room and preemption, judged by where the real kube-scheduler binds the pods.

use std::collections::VecDeque;

use anyhow::Context;
use berth_testkit::{ControlPlane, NodeSpec};
use http::Method;
use serde_json::{Value, json};

use super::*;
use crate::accounts::rig::{NO_THRESHOLD, Site};
use crate::calls::{cluster, pinned};
use crate::deployment::Mode;
use crate::environments::samples::{object, pod, pod_spec, web};

const PODS: &str = "/api/v1/namespaces/default/pods";
const NODES: [&str; 3] = ["node-1", "node-2", "node-3"];
/// Two for each node.
const AT_ONCE: usize = 6;

fn labelled(name: &str, cpu: &str) -> Value {
    let mut pod = pod(name, cpu);
    pod["metadata"]["labels"] = json!({"app": name});
    pod
}

/// Creates the pod, and returns the node that the scheduler gives it.
async fn bind(plane: &ControlPlane, pod: &Value) -> Result<String> {
    plane.request(Method::POST, PODS, pod.clone()).await?;
    let path = format!("{PODS}/{}", pod["metadata"]["name"].as_str().unwrap());
    eventually(async || {
        let pod = plane.request(Method::GET, &path, Value::Null).await?;
        let node = pod["spec"]["nodeName"].as_str();
        Ok(node.with_context(|| format!("not bound: {}", pod["status"]))?.into())
    })
    .await
}

struct Small {
    allocation: Allocation,
    /// None on cluster `b`, where nothing runs.
    node: Option<String>,
}

/// Applications of one core, which leave in the order in which they came.
struct Churn {
    berth: Berth,
    plane: ControlPlane,
    running: VecDeque<Small>,
    arrivals: usize,
}

impl Churn {
    /// On `a` if Berth admits it there, and else anywhere.
    async fn arrive(&mut self, only_on: Option<&str>) -> Result<Option<String>> {
        self.arrivals += 1;
        let name = format!("small-{}", self.arrivals);
        let mut pod = labelled(&name, "1");
        if let Some(node) = only_on {
            pod["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": node});
        }
        let request = AllocateRequest {
            namespace: "default".into(),
            pod_selector: format!("app={name}"),
            application: name,
            manifests: pod.to_string(),
            ..Default::default()
        };
        let small = match self.berth.allocate(pinned("a", request.clone())).await {
            Ok(allocation) => Small { allocation, node: Some(bind(&self.plane, &pod).await?) },
            refused => {
                assert_is_saved_for_another(refused);
                Small { allocation: self.berth.allocate(pinned("b", request)).await?, node: None }
            }
        };
        let node = small.node.clone();
        self.running.push_back(small);
        self.is_seen().await.and(Ok(node))
    }

    async fn leave(&mut self, index: usize) -> Result<()> {
        let Small { allocation, node } = self.running.remove(index).unwrap();
        self.berth.release(&allocation.id).await?;
        if node.is_some() {
            let path = format!("{PODS}/{}?gracePeriodSeconds=0", allocation.application);
            self.plane.request(Method::DELETE, &path, Value::Null).await?;
        }
        self.is_seen().await
    }

    async fn is_seen(&self) -> Result<()> {
        let cores = self.running.iter().filter(|it| it.node.is_some()).count() as i64;
        eventually(async || {
            let [requested, ..] = self.berth.millicores("a").await?;
            ensure!(requested == 1000 * cores, "{requested}m is requested, by {cores} pods");
            Ok(())
        })
        .await
    }

    fn empty_node(&self) -> Option<&'static str> {
        NODES
            .into_iter()
            .find(|node| self.running.iter().all(|it| it.node.as_deref() != Some(node)))
    }
}

#[tokio::test]
async fn small_applications_that_keep_coming_do_not_starve_one_that_needs_a_whole_node()
-> Result<()> {
    let named = |name| NodeSpec::new(name, "4", "16Gi").label("kubernetes.io/hostname", name);
    let (berth, plane) = tokio::try_join!(
        Berth::start_with(Mode::Embedded, &[NO_THRESHOLD, ("BERTH_QUEUE_PATIENCE", "1h")]),
        ControlPlane::start(NODES.map(named)),
    )?;
    let _scheduler = plane.start_scheduler()?;
    berth.register(cluster("a"), &plane).await?;
    let _b = berth.add(cluster("b"), NodeSpec::several(3, "3", "16Gi")).await?;
    let mut churn = Churn { berth, plane, running: VecDeque::new(), arrivals: 0 };
    for _ in 0..AT_ONCE {
        churn.arrive(None).await?;
    }
    let large = labelled("large", "4");
    let spec = PlacementSpec {
        manifests: large.to_string(),
        namespace: "default".into(),
        pod_selector: "app=large".into(),
        ..Default::default()
    };
    churn.berth.apply("ml/large", spec).await?;

    // With nothing saved, every pod is replaced twice, and no node is ever free.
    for _ in 0..2 * AT_ONCE {
        churn.leave(0).await?;
        assert!(churn.arrive(None).await?.is_some());
    }
    let waiter = churn.berth.placement("ml/large").await?;
    assert_eq!((waiter.wait_reason(), waiter.saved_room), (WaitReason::Room, vec![]));

    churn.berth.settings.insert(IMPATIENT.0, IMPATIENT.1.into());
    churn.berth.restart().await?;
    let saved = saved_nodes(&churn.berth.is_nominated("ml/large").await?);
    let other = NODES.into_iter().find(|node| saved != [*node]).unwrap();
    assert_eq!(churn.arrive(Some(other)).await?.as_deref(), Some(other));
    churn.leave(AT_ONCE).await?;

    let mut turned_away = 0;
    for old_ones_left in (0..AT_ONCE).rev() {
        churn.leave(0).await?;
        if churn.empty_node().is_some() {
            break;
        }
        assert!(old_ones_left > 0, "every old pod has ended, and no node is free");
        turned_away += usize::from(churn.arrive(None).await?.is_none());
    }
    assert!(turned_away > 0);
    let placed = churn.berth.placement_becomes("ml/large", PlacementState::Placed).await?;
    assert_eq!((placed.clusters, placed.saved_room), (vec!["a".into()], vec![]));
    // Its owner is slow, and to the scheduler its node is the emptiest.
    let free = churn.empty_node();
    assert_eq!(churn.arrive(None).await?, None);
    assert_eq!(Some(&*bind(&churn.plane, &large).await?), free);
    let id = &placed.allocations[0].id;
    churn.berth.allocation_becomes(id, AllocationState::Active, 1).await?;
    let small = AllocateRequest { components: cores("1").components, ..Default::default() };
    assert!(churn.berth.fits(pinned("a", small)).await?);
    Ok(())
}

#[tokio::test]
async fn a_job_takes_a_victims_room_once_its_pods_have_gone_and_gives_it_back() -> Result<()> {
    let (berth, site) = tokio::try_join!(
        Berth::start_with(Mode::Separate, &[NO_THRESHOLD]),
        Site::start(NodeSpec::several(1, "4", "16Gi")),
    )?;
    berth.register(cluster("a"), &site.plane).await?;
    let spec = |namespace: &str, workload: &Value| PlacementSpec {
        namespace: namespace.into(),
        manifests: workload.to_string(),
        ..Default::default()
    };
    let preview = web(3, "web", "1");
    berth
        .apply("dev/preview", PlacementSpec { preemptible: true, ..spec("dev", &preview) })
        .await?;
    site.create("dev", &preview).await?;
    berth.millicores_become("a", [3000, 0, 1000]).await?;

    let mut template = json!({"spec": pod_spec("train", "4")});
    template["spec"]["restartPolicy"] = "Never".into();
    let job = object("batch/v1", "Job", "train", json!({"spec": {"template": template}}));
    let urgent = PlacementSpec { priority: 10, ..spec("ml", &job) };
    let reply = berth.try_apply(asking("ml/train", urgent.clone())).await?;
    assert_eq!(reply.placement.unwrap().wait_reason(), WaitReason::Preemption);
    assert_eq!(reply.decision.unwrap().victims[0].name, "preview");
    let victim = berth.placement("dev/preview").await?;
    assert_eq!((victim.state(), victim.clusters.len()), (PlacementState::Waiting, 0));
    berth.comes_to_say("tenant get dev -o json", r#""cpu": "3""#).await?;
    let thief = AllocateRequest { components: cores("1").components, ..Default::default() };
    assert_is_saved_for_another(berth.allocate(thief).await);

    site.scale("dev", 0).await?;
    berth.placement_becomes("ml/train", PlacementState::Placed).await?;
    site.create("ml", &job).await?;
    let pod = site.running_pod("ml").await?;
    assert_eq!(berth.placement("dev/preview").await?.state(), PlacementState::Waiting);
    site.plane.patch(&format!("{pod}/status"), json!({"status": {"phase": "Succeeded"}})).await?;
    let finished = berth.placement_becomes("ml/train", PlacementState::Finished).await?;
    assert_eq!(finished.clusters, ["a"]);
    berth.placement_becomes("dev/preview", PlacementState::Placed).await?;
    assert_eq!(berth.apply("ml/train", urgent).await?.state(), PlacementState::Finished);

    std::fs::write(berth.folder.path().join("job.json"), job.to_string())?;
    let pipeline = "placement apply ml/train -n ml -f job.json --priority 10 --wait -o cluster";
    let said = berth.output(pipeline).await.unwrap_err().to_string();
    assert!(said.contains("holds no room. To run it again, add --again"), "{said}");
    let path = "/apis/batch/v1/namespaces/ml/jobs/train?propagationPolicy=Background";
    site.plane.request(Method::DELETE, path, Value::Null).await?;
    assert_eq!(berth.output(&format!("{pipeline} --again")).await?, "a");
    assert_eq!(berth.placement("ml/train").await?.state(), PlacementState::Placed);
    Ok(())
}
