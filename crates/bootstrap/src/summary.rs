//! What a cluster's status says about its bootstrap.

use berth_kube::objects::ObjectRef;
use berth_kube::workloads::Rollout;
use serde::{Deserialize, Serialize};

use crate::Profile;
use crate::render::references;

/// What a cluster has once a profile's steps have all succeeded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// The host and port that images are named by.
    pub registry_address: String,
    /// The `kubernetes.io/dockerconfigjson` Secret, in the build namespace.
    pub pull_secret: ObjectRef,
    /// Whether pods can run images from the registry.
    pub nodes_can_pull: bool,
    /// `nodes_can_pull`, explained in a sentence.
    pub pull_note: String,
    /// The installed Deployments, StatefulSets and DaemonSets.
    pub workloads: Vec<ObjectRef>,
}

pub fn summary(profile: &Profile) -> Summary {
    let settings = &profile.settings;
    let nodes = &settings.nodes;
    let pull_note = if !nodes.mirror.enabled {
        "Nodes cannot pull from the registry until a profile turns on the registry mirror."
    } else if nodes.selector.is_empty() {
        "Nodes pull from the registry through the mirror."
    } else {
        "The nodes that the profile selects pull from the registry through the mirror."
    };
    let build = &settings.build;
    Summary {
        registry_address: settings.registry_address(),
        pull_secret: ObjectRef::new("v1", "Secret", Some(&build.namespace), &build.pull_secret),
        nodes_can_pull: nodes.mirror.enabled,
        pull_note: pull_note.into(),
        workloads: references(profile).into_iter().filter(Rollout::applies_to).collect(),
    }
}
