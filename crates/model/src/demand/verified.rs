//! What a cluster's API server made of a component's pod in a dry run, and how much of that
//! carries over to a new version or another cluster, where nobody has been asked.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Component, Container, Demand, NodeRules};

/// The pod template that has this is as the cluster admitted it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verified {
    /// Whether it was this very pod on this very cluster.
    pub is_current: bool,
    /// The containers that were injected.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sidecars: Vec<Container>,
    /// As the manifests have them.
    #[serde(skip_serializing_if = "NodeRules::is_empty")]
    pub declared_rules: NodeRules,
}

impl Component {
    pub fn verified(&self) -> Option<&Verified> {
        self.pod.as_ref()?.verified.as_ref()
    }

    /// For a component from new manifests, on the cluster that admitted `earlier`.
    pub fn admit_like(&mut self, earlier: &Self) {
        let (Some(verified), Some(before), Some(pod)) =
            (earlier.verified(), &earlier.pod, &mut self.pod)
        else {
            return;
        };
        let pod = Arc::make_mut(pod);
        if self.template == earlier.template {
            (pod.resources, pod.rules) = (before.resources.clone(), before.rules.clone());
            (pod.labels, pod.runtime_class) = (before.labels.clone(), before.runtime_class.clone());
            (pod.verified, self.rules) = (Some(verified.clone()), earlier.rules.clone());
        } else {
            let declared_rules = self.rules.clone();
            pod.resources.containers.splice(..0, verified.sidecars.iter().cloned());
            pod.verified = Some(Verified { is_current: false, declared_rules, ..verified.clone() });
            let all = earlier.rules.tolerations.iter();
            let added = all.filter(|it| !verified.declared_rules.tolerations.contains(it));
            added.for_each(|it| self.rules.tolerate(it.clone()));
        }
        self.requests = pod.resources.requests();
    }
}

impl Demand {
    /// For another cluster. Its pods stay as large, but go only where their manifests allow.
    #[must_use]
    pub fn for_another_cluster(&self) -> Self {
        self.changed(|_, component| {
            let pod = component.pod.as_mut().filter(|pod| pod.verified.is_some());
            if let Some(verified) = pod.and_then(|pod| Arc::make_mut(pod).verified.as_mut()) {
                verified.is_current = false;
                component.rules.clone_from(&verified.declared_rules);
            }
        })
    }

    /// Whether some of it was verified, but not as it is now or not where it is to go.
    pub fn has_outdated_verification(&self) -> bool {
        self.components.iter().filter_map(Component::verified).any(|it| !it.is_current)
    }
}
