//! What a cluster's API server made of a component's pod in a dry run, and how much of that
//! carries over to a new version or another cluster, where nobody has been asked.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Component, Container, Demand, NodeRules};
use crate::Labels;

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
        if pod.revision == before.revision {
            let pod = Arc::make_mut(pod);
            (pod.resources, pod.rules) = (before.resources.clone(), before.rules.clone());
            (pod.labels, pod.runtime_class) = (before.labels.clone(), before.runtime_class.clone());
            (pod.verified, self.rules) = (Some(verified.clone()), earlier.rules.clone());
            self.requests = pod.resources.requests();
            return;
        }
        self.expect_sidecars(&verified.sidecars);
        let declared = &verified.declared_rules;
        let added =
            earlier.rules.tolerations.iter().filter(|it| !declared.tolerations.contains(it));
        added.for_each(|it| self.rules.tolerate(it.clone()));
        let mut selector = earlier.rules.node_selector.to_map();
        selector.retain(|key, _| declared.node_selector.get(key).is_none());
        selector.extend(self.rules.node_selector.to_map());
        self.rules.node_selector = Labels::trusted(selector);
    }

    /// For a component from manifests that have not been verified.
    pub fn expect_sidecars(&mut self, sidecars: &[Container]) {
        let Some(pod) = self.pod.as_mut().map(Arc::make_mut) else { return };
        let (sidecars, declared_rules) = (sidecars.to_vec(), self.rules.clone());
        pod.resources.containers.splice(..0, sidecars.iter().cloned());
        pod.verified = Some(Verified { is_current: false, sidecars, declared_rules });
        self.requests = pod.resources.requests();
    }

    /// Notes that its pods are no longer those that a cluster has judged, and returns what it found.
    pub fn outdate_verification(&mut self) -> Option<&Verified> {
        let pod = self.pod.as_mut().filter(|pod| pod.verified.is_some())?;
        let verified = Arc::make_mut(pod).verified.as_mut()?;
        verified.is_current = false;
        Some(verified)
    }
}

impl Demand {
    /// For another cluster. Its pods stay as large, but go only where their manifests allow.
    #[must_use]
    pub fn for_another_cluster(&self) -> Self {
        self.changed(|_, component| {
            if let Some(verified) = component.outdate_verification() {
                component.rules = verified.declared_rules.clone();
            }
        })
    }

    /// The sidecars that every verified pod was given, and so a further one may be. `None` if no
    /// pod was verified.
    pub fn common_sidecars(&self) -> Option<&[Container]> {
        let all = self.components.iter().filter_map(Component::verified);
        all.map(|it| &it.sidecars[..]).reduce(|one, next| if one == next { one } else { &[] })
    }

    /// Whether some of it was verified, but not as it is now or not where it is to go.
    pub fn has_outdated_verification(&self) -> bool {
        self.components.iter().filter_map(Component::verified).any(|it| !it.is_current)
    }
}
