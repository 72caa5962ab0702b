//! How one demand's pods keep apart: required anti-affinity and hard topology spread.
//!
//! A rule names the components that its label selector matches, by their place in the demand.

use serde::{Deserialize, Serialize};

use super::{Component, Demand};
use crate::allocation::PodScope;
use crate::objects::{ClusterObjects, Lookup};
use crate::observation::{AffinityTerm, PodIdentity, SpreadConstraint};

/// A pod may not share a domain with a pod of these components, whichever of the two comes first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Avoidance {
    /// The node label whose value is the domain; a node without it is in none. `None` makes each
    /// node a domain, as a host port does.
    pub topology_key: Option<String>,
    pub components: Vec<usize>,
}

/// A topology spread constraint with `whenUnsatisfiable: DoNotSchedule`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Spread {
    /// The node label whose value is the domain. A node without it takes no replica.
    pub topology_key: String,
    /// How many pods a domain may have beyond the one with the fewest.
    pub max_skew: u32,
    /// With fewer domains than this, the global minimum counts as zero.
    pub min_domains: u32,
    /// Whether nodes outside the pod's node selector and affinity are left out of the domains.
    pub honors_affinity: bool,
    /// Whether nodes with a taint that the pod does not tolerate are left out.
    pub honors_taints: bool,
    pub components: Vec<usize>,
}

/// A pod's hard rules about the other pods of its demand.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PeerRules {
    /// All must hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub avoid: Vec<Avoidance>,
    /// All must hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub spread: Vec<Spread>,
}

impl PeerRules {
    pub fn is_empty(&self) -> bool {
        self.avoid.is_empty() && self.spread.is_empty()
    }
}

impl Demand {
    /// Works out the [`PeerRules`] of each component that has a pod template.
    pub fn resolve_peers(&mut self, scope: Option<&PodScope>, lookup: &Lookup<'_>) {
        for index in 0..self.components.len() {
            let own = &self.components[index];
            if own.pod.as_ref().is_some_and(|pod| !pod.rules.is_empty()) {
                self.components[index].peers = self.peers_of(own, scope, lookup);
            }
        }
    }

    /// The same for no cluster in particular, where a namespace's labels are not known.
    pub fn resolve_peers_anywhere(&mut self) {
        self.resolve_peers(None, &Lookup::of_cluster(&ClusterObjects::unread(&"".into())));
    }

    fn peers_of(
        &self,
        own: &Component,
        scope: Option<&PodScope>,
        lookup: &Lookup<'_>,
    ) -> PeerRules {
        let places = |is_wanted: &dyn Fn(&Component, PodIdentity<'_>) -> bool| -> Vec<usize> {
            let with_pods = self.components.iter().enumerate().filter(|(_, it)| it.pod.is_some());
            with_pods.filter(|(_, it)| is_wanted(it, it.identity(scope))).map(|it| it.0).collect()
        };
        let (rules, home) = (own.pod_rules(), own.identity(scope).namespace);
        let avoidance = |term: &AffinityTerm| Avoidance {
            topology_key: Some(term.topology_key.clone()),
            components: places(&|_, pod| term.selects(home, pod, lookup)),
        };
        let ports = Avoidance {
            topology_key: None,
            components: places(&|other, _| rules.port_shared_with(other.pod_rules()).is_some()),
        };
        let spread = |constraint: &SpreadConstraint| Spread {
            components: places(&|_, pod| constraint.counts(home, pod)),
            ..constraint.rule.clone()
        };
        let avoid = rules.anti_affinity.iter().map(avoidance).chain([ports]);
        PeerRules {
            avoid: avoid.filter(|rule| !rule.components.is_empty()).collect(),
            spread: rules.spread.iter().map(spread).collect(),
        }
    }
}
