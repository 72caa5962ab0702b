//! A node group, as its MachineDeployment has it.

use berth_kube::dynamic::{ObjectRef, items, text};
use berth_model::Timestamp;
use serde_json::Value;

use crate::credentials::Literals;
use crate::json::{count, is_deleted, is_observed, name_of, strings, time};
use crate::{Dialect, Spec};

/// A node group. It may hold credentials, so it has no `Debug`.
#[derive(Clone)]
pub struct Group {
    pub(crate) dialect: Dialect,
    pub(crate) object: Value,
    pub(crate) spec: Spec,
}

/// Where a group's rollout stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It has as many machines as it should, all of the latest template and ready.
    Ready,
    /// Machines are being made, replaced or removed.
    Progressing,
    /// Changes to its template are held back.
    Paused,
    /// It is going, after its machines.
    Deleting,
}

/// What a group's controller reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// In sum.
    pub phase: Phase,
    /// Its machines.
    pub replicas: i32,
    /// Those of the latest template.
    pub updated: i32,
    /// Those whose nodes are ready.
    pub ready: i32,
    /// Those that have been ready for long enough.
    pub available: i32,
}

impl Group {
    pub(crate) fn new(dialect: Dialect, object: Value) -> Self {
        Self { dialect, spec: dialect.read(&object), object }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        name_of(&self.object)
    }

    /// Its machine API.
    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// Its settings, without any credentials.
    pub fn settings(&self) -> Spec {
        self.spec.without_credentials()
    }

    /// When it was made.
    pub fn create_time(&self) -> Option<Timestamp> {
        time(&self.object["metadata"]["creationTimestamp"])
    }

    /// When its deletion began.
    pub fn delete_time(&self) -> Option<Timestamp> {
        time(&self.object["metadata"]["deletionTimestamp"])
    }

    /// Its rollout.
    pub fn status(&self) -> Status {
        let [replicas, updated, ready, available] = self.counts();
        let phase = if is_deleted(&self.object) {
            Phase::Deleting
        } else if self.spec.paused {
            Phase::Paused
        } else if self.is_rolled_out() {
            Phase::Ready
        } else {
            Phase::Progressing
        };
        Status { phase, replicas, updated, ready, available }
    }

    /// Controllers leave out a count that is zero.
    fn counts(&self) -> [i32; 4] {
        let updated = match self.dialect {
            Dialect::ClusterApiV1beta2 => "upToDateReplicas",
            _ => "updatedReplicas",
        };
        ["replicas", updated, "readyReplicas", "availableReplicas"]
            .map(|field| count(&self.object["status"][field]).unwrap_or(0))
    }

    /// A paused group is as far as it will get with its old machines.
    pub(crate) fn is_rolled_out(&self) -> bool {
        let ([replicas, updated, _, available], wanted) =
            (self.counts(), self.spec.size().replicas);
        is_observed(&self.object)
            && (replicas, available) == (wanted, wanted)
            && (updated == wanted || self.spec.paused)
    }

    pub(crate) fn uid(&self) -> &str {
        text(&self.object["metadata"]["uid"])
    }

    pub(crate) fn reference(&self) -> ObjectRef {
        let namespace = self.object["metadata"]["namespace"].as_str();
        ObjectRef::new(self.dialect.api_version(), "MachineDeployment", namespace, self.name())
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.object["metadata"]["annotations"][key].as_str()
    }

    /// Its name in its Cluster's topology, if a ClusterClass made it.
    pub(crate) fn topology_name(&self) -> Option<&str> {
        let labels = &self.object["metadata"]["labels"];
        labels.get("topology.cluster.x-k8s.io/owned")?;
        labels["topology.cluster.x-k8s.io/deployment-name"].as_str()
    }

    /// Its selector, as a list call takes one.
    pub(crate) fn selector(&self) -> String {
        let selector = &self.object["spec"]["selector"];
        let equal = strings(&selector["matchLabels"]).into_iter().map(|(k, v)| format!("{k}={v}"));
        let others = items(&selector["matchExpressions"]).map(|rule| {
            let (key, values) = (text(&rule["key"]), items(&rule["values"]).map(text));
            match text(&rule["operator"]) {
                "Exists" => key.into(),
                "DoesNotExist" => format!("!{key}"),
                set => {
                    let values = values.collect::<Vec<_>>().join(",");
                    format!("{key} {} ({values})", set.to_lowercase())
                }
            }
        });
        equal.chain(others).collect::<Vec<_>>().join(",")
    }

    pub(crate) fn literals(&self) -> Literals {
        Literals::within(&self.spec)
    }
}
