//! Waits for a control plane to do all that it will for some workloads, and says what does not run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use http::Method;
use serde_json::{Value, json};

use super::{Judge, collection};
use crate::kubelet::{items, send, text};
use crate::wait::DEADLINE;

const POLL: Duration = Duration::from_millis(40);
/// No event says that a pod will never get a node. This is longer than the scheduler's first backoff.
const QUIET: Duration = Duration::from_millis(1500);

/// A pod can preempt for ever, where its victim's successor keeps taking the node back.
const PREEMPTION: Duration = Duration::from_secs(20);

pub(super) fn makes_pods(kind: &str) -> bool {
    matches!(kind, "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet" | "Job" | "Pod")
}

/// What stands between some workloads and running.
#[derive(Default, PartialEq)]
struct Progress {
    /// What a controller or the scheduler has yet to look at.
    awaited: Vec<String>,
    /// The pods that have been promised a node, once others have left it.
    preempting: Vec<String>,
    /// What one of them has refused, for now.
    refused: Vec<String>,
}

impl Judge {
    /// Until each pod has been made and tried once.
    pub(super) async fn wait_for_verdicts(&self) -> Result<()> {
        self.wait(self.workloads.len().saturating_sub(1), Duration::ZERO).await.map(drop)
    }

    /// How many objects' pods are waited for. It is a mark for [`Self::stranded`].
    pub fn mark(&self) -> usize {
        self.workloads.len()
    }

    /// Why the pods of what was applied since `mark` do not all run, once nothing changes any more.
    pub async fn stranded(&self, mark: usize) -> Result<Vec<String>> {
        self.wait(mark, QUIET).await
    }

    async fn wait(&self, mark: usize, quiet: Duration) -> Result<Vec<String>> {
        let (start, mut last, mut since) = (Instant::now(), Progress::default(), Instant::now());
        loop {
            let progress = self.progress(mark).await?;
            if progress != last {
                (last, since) = (progress, Instant::now());
            }
            if !last.preempting.is_empty() && start.elapsed() >= PREEMPTION {
                return Ok([last.preempting, last.refused].concat());
            }
            let is_settled = last.awaited.is_empty() && last.preempting.is_empty();
            if is_settled && (last.refused.is_empty() || since.elapsed() >= quiet) {
                return Ok(last.refused);
            }
            ensure!(start.elapsed() < DEADLINE, "no verdict on {:?}", last.awaited);
            tokio::time::sleep(POLL).await;
        }
    }

    async fn progress(&self, mark: usize) -> Result<Progress> {
        let (pods, mut progress) = (self.list("/api/v1/pods").await?, Progress::default());
        for pod in pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_string()) {
            let options = json!({"gracePeriodSeconds": 0});
            send(&self.client, Method::DELETE, &path_of("v1", "Pod", pod), Some(options))
                .await
                .ok();
        }
        let claims = self.list("/api/v1/persistentvolumeclaims").await?;
        progress.awaited = self.provision(&claims).await?;

        let mut mounts = BTreeMap::<&str, BTreeSet<&str>>::new();
        for workload in &self.workloads[mark..] {
            let (kind, metadata) = (text(&workload["kind"]), &workload["metadata"]);
            let name = text(&metadata["name"]);
            let is_own = |pod: &&Value| {
                let rest = text(&pod["metadata"]["name"]).strip_prefix(name);
                pod["metadata"]["namespace"] == metadata["namespace"]
                    && rest.is_some_and(|rest| {
                        if kind == "Pod" { rest.is_empty() } else { rest.starts_with('-') }
                    })
            };
            let own: Vec<_> = pods.iter().filter(is_own).collect();
            self.count(workload, own.len() as u64, &mut progress).await?;
            for pod in own {
                let name = text(&pod["metadata"]["name"]);
                let mut conditions = items(&pod["status"]["conditions"]);
                match (
                    pod["spec"]["nodeName"].as_str(),
                    conditions.find(|it| it["status"] == "False"),
                ) {
                    (Some(_), _) => {
                        claims_of(pod).for_each(|claim| _ = mounts.entry(claim).or_default())
                    }
                    (None, _) if pod["status"]["nominatedNodeName"].is_string() => {
                        progress.preempting.push(format!("{name} never ends its preemption"));
                    }
                    (None, Some(it)) if it["reason"] == "Unschedulable" => {
                        progress.refused.push(format!("{name}: {}", it["message"]));
                    }
                    (None, None) if self.lacks_device_claim(pod).await => {
                        progress.refused.push(format!("{name} lacks its resource claim"));
                    }
                    (None, _) => progress.awaited.push(name.into()),
                }
            }
        }

        // The scheduler does not know that such a volume attaches to only one node.
        for claim in
            claims.iter().filter(|claim| claim["spec"]["accessModes"] == json!(["ReadWriteOnce"]))
        {
            let name = text(&claim["metadata"]["name"]);
            if let Some(nodes) = mounts.get_mut(name) {
                let mounting = pods.iter().filter(|pod| claims_of(pod).any(|it| it == name));
                nodes.extend(mounting.filter_map(|pod| pod["spec"]["nodeName"].as_str()));
                progress
                    .refused
                    .extend((nodes.len() > 1).then(|| format!("{name} is mounted on {nodes:?}")));
            }
        }
        Ok(progress)
    }

    /// The scheduler does not try such a pod, and so says nothing of it.
    async fn lacks_device_claim(&self, pod: &Value) -> bool {
        let claim = &pod["spec"]["resourceClaims"][0];
        let (kind, name) = match claim["resourceClaimName"].as_str() {
            Some(name) => ("ResourceClaim", name),
            None => ("ResourceClaimTemplate", text(&claim["resourceClaimTemplateName"])),
        };
        let path = collection("resource.k8s.io/v1", kind, text(&pod["metadata"]["namespace"]));
        claim.is_object()
            && send(&self.client, Method::GET, &format!("{path}/{name}"), None).await.is_err()
    }

    /// Notes whether a workload's controller has made all its pods, or has been refused one.
    async fn count(&self, workload: &Value, made: u64, progress: &mut Progress) -> Result<()> {
        let (kind, metadata) = (text(&workload["kind"]), &workload["metadata"]);
        let (name, spec) = (text(&metadata["name"]), &workload["spec"]);
        let live = async || {
            let path = path_of(text(&workload["apiVersion"]), kind, workload);
            send(&self.client, Method::GET, &path, None).await
        };
        let wanted = match kind {
            // It may have been preempted since.
            "Pod" => Some(0),
            "ResourceQuota" => live().await?["status"]["used"].is_object().then_some(0),
            "DaemonSet" => {
                let status = &live().await?["status"];
                let nodes = self.list("/api/v1/nodes").await?;
                let is_current = status["observedGeneration"].is_number() && !nodes.is_empty();
                status["desiredNumberScheduled"].as_u64().filter(|_| is_current)
            }
            _ => Some(spec["replicas"].as_u64().or(spec["parallelism"].as_u64()).unwrap_or(1)),
        };
        if wanted.is_none_or(|wanted| made < wanted) {
            let events = collection("v1", "Event", text(&metadata["namespace"]));
            let events =
                self.list(&format!("{events}?fieldSelector=reason%3DFailedCreate")).await?;
            match events
                .iter()
                .find(|event| text(&event["involvedObject"]["name"]).starts_with(name))
            {
                Some(event) => {
                    let cause =
                        text(&event["message"]).rsplit("forbidden: ").next().unwrap_or_default();
                    progress.refused.push(format!("{name} has {made} pods: {cause}"));
                }
                None => progress.awaited.push(format!("the pods of {name}")),
            }
        }
        Ok(())
    }
}

fn path_of(version: &str, kind: &str, object: &Value) -> String {
    let metadata = &object["metadata"];
    format!(
        "{}/{}",
        collection(version, kind, text(&metadata["namespace"])),
        text(&metadata["name"])
    )
}

fn claims_of(pod: &Value) -> impl Iterator<Item = &str> {
    items(&pod["spec"]["volumes"])
        .filter_map(|it| it["persistentVolumeClaim"]["claimName"].as_str())
}
