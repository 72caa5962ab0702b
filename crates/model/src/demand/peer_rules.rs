//! How one demand's pods keep apart: required anti-affinity and hard topology spread.
//!
//! A rule names the components that its label selector matches, by their place in the demand.

use serde::{Deserialize, Serialize};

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
