//! The workloads that are in a namespace, and which of them each pod belongs to.

use std::collections::{HashMap, HashSet};

use berth_kube::dynamic::{ObjectError, Objects, Pending, Wait, WaitError, condition, text};
use berth_model::Namespace;
use serde_json::Value;

use super::manifests::controller;
use super::stage::{WORKLOAD_KINDS, Wave, pod_spec_path};

const NAMES_SHOWN: usize = 3;

/// Every object of the kinds that make pods, and the pods.
pub(super) struct Workloads(Vec<Value>);

/// Whom a pod belongs to.
pub(super) enum Keeper<'a> {
    /// A workload that nothing controls. For a bare pod, that is itself.
    Workload(&'a Value),
    /// A workload that has been deleted.
    Gone,
    /// An operator, whose kinds Berth does not know.
    Unknown,
}

impl Keeper<'_> {
    /// Whether the pod's workload has been deleted.
    pub(super) fn is_going(&self) -> bool {
        match self {
            Self::Workload(live) => is_leaving(live),
            Self::Gone => true,
            Self::Unknown => false,
        }
    }
}

pub(super) fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

pub(super) fn is_leaving(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// Whether it is a pod or a Job that has run to its end, good or bad.
pub(super) fn is_finished(live: &Value) -> bool {
    matches!(text(&live["status"]["phase"]), "Succeeded" | "Failed")
        || (live["kind"] == "Job"
            && ["Complete", "Failed"].iter().any(|end| condition(live, end, "True").is_some()))
}

impl Workloads {
    pub(super) async fn read(
        objects: &Objects,
        namespace: &Namespace,
    ) -> Result<Self, ObjectError> {
        let mut found = Vec::new();
        // Owners are read after what they own, so that a new one is not taken for a deleted one.
        for (api_version, kind) in WORKLOAD_KINDS.iter().rev() {
            found.extend(objects.list(api_version, kind, Some(namespace.as_str()), "").await?);
        }
        Ok(Self(found))
    }

    /// Those of a wave that nothing controls.
    pub(super) fn of_wave(&self, wave: Wave) -> Vec<&Value> {
        self.0.iter().filter(|live| controller(live).is_none() && Wave::of(live) == wave).collect()
    }

    /// The Jobs that a wave's CronJobs have started.
    pub(super) fn cron_runs(&self, wave: Wave) -> Vec<&Value> {
        let owners: HashSet<_> = self.of_wave(wave).into_iter().map(uid).collect();
        let is_owned = |live| controller(live).is_some_and(|by| owners.contains(text(&by["uid"])));
        self.0.iter().filter(|live| live["kind"] == "Job" && is_owned(live)).collect()
    }

    pub(super) fn running_pods(&self) -> impl Iterator<Item = (&Value, Keeper<'_>)> {
        let by_uid: HashMap<_, _> = self.0.iter().map(|live| (uid(live), live)).collect();
        let pods = self.0.iter().filter(|live| live["kind"] == "Pod" && !is_finished(live));
        pods.map(move |pod| {
            let (mut last, mut seen) = (pod, HashSet::new());
            while let Some(owner) = controller(last).filter(|_| seen.insert(uid(last))) {
                match by_uid.get(text(&owner["uid"])) {
                    Some(found) => last = found,
                    None if pod_spec_path(owner).is_some() => return (pod, Keeper::Gone),
                    None => return (pod, Keeper::Unknown),
                }
            }
            (pod, Keeper::Workload(last))
        })
    }

    /// Waits until no pod runs of which `must_go` is true.
    pub(super) async fn until_stopped(
        objects: &Objects,
        namespace: &Namespace,
        wait: Wait<'_>,
        must_go: impl Fn(&Keeper<'_>) -> bool,
    ) -> Result<(), WaitError> {
        wait.until(|| async {
            let all = Self::read(objects, namespace).await?;
            let left = all.running_pods().filter(|(_, keeper)| must_go(keeper));
            let names: Vec<_> = left.map(|(pod, _)| text(&pod["metadata"]["name"])).collect();
            let shown = names[..NAMES_SHOWN.min(names.len())].join(", ");
            Ok(match names.len() {
                0 => None,
                1 => Some(Pending::new(format!("Pod {shown} to end"))),
                count => Some(Pending::new(format!("{count} pods to end, among them {shown}"))),
            })
        })
        .await
    }
}
