//! What a cluster's record says about its bootstrap.

use serde::{Deserialize, Serialize};

use crate::{Namespace, OperationId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Bootstrap {
    /// Berth has installed nothing there.
    Skipped,
    /// A bootstrap is waiting or running.
    InProgress,
    Succeeded,
    /// The last bootstrap or unbootstrap failed, or was cancelled.
    Failed,
    /// An unbootstrap is waiting or running.
    Removing,
    Removed,
}

/// The latest request to bootstrap or unbootstrap a cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preparation {
    /// The profile that the cluster is to have, if any.
    pub profile: Option<String>,
    pub operation: Option<OperationId>,
    pub message: String,
}

/// What the last successful bootstrap left in a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Installation {
    /// The registry's host and port, as they appear in image names.
    pub registry_address: String,
    /// The Secret that builders sign in with, as `namespace/name`.
    pub pull_secret: String,
    /// Whether pods can run images from the registry.
    pub nodes_can_pull: bool,
    /// Explains `nodes_can_pull` to a person.
    pub pull_note: String,
    /// What must stay available.
    pub workloads: Vec<InstalledWorkload>,
}

/// A Deployment, StatefulSet or DaemonSet that a bootstrap made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstalledWorkload {
    /// As Kubernetes spells it.
    pub kind: String,
    pub namespace: Namespace,
    pub name: String,
}
