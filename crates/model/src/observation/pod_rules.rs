//! A running pod's hard rules about other pods, with their selectors as the pod has them.

use serde::{Deserialize, Serialize};

use super::PodGroup;
use crate::Requirement;
use crate::demand::{Avoidance, PeerRules, Spread};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct PodRules {
    pub anti_affinity: Vec<AntiAffinity>,
    pub spread: Vec<SpreadConstraint>,
}

/// A term of a required pod anti-affinity.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AntiAffinity {
    pub topology_key: String,
    pub selector: Vec<Requirement>,
    /// Whether it may look in the pod's own namespace.
    pub covers_own_namespace: bool,
}

/// A topology spread constraint with `whenUnsatisfiable: DoNotSchedule`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SpreadConstraint {
    /// An empty one counts no pod.
    pub selector: Vec<Requirement>,
    /// It names no components.
    pub rule: Spread,
}

impl PodRules {
    /// The rules among the components of one namespace, given each group with its component.
    pub fn resolve(&self, members: &[(&PodGroup, usize)]) -> PeerRules {
        let selected = |selector: &[Requirement]| {
            let is_selected = |group: &PodGroup| {
                selector.iter().all(|rule| rule.admits(group.labels.get(&rule.key)))
            };
            let members = members.iter().filter(|(group, _)| is_selected(group));
            let mut components: Vec<usize> = members.map(|(_, component)| *component).collect();
            components.sort_unstable();
            components.dedup();
            components
        };
        let avoidance = |term: &AntiAffinity| Avoidance {
            topology_key: Some(term.topology_key.clone()),
            components: selected(&term.selector),
        };
        let spread = |SpreadConstraint { selector, rule }: &SpreadConstraint| Spread {
            components: if selector.is_empty() { Vec::new() } else { selected(selector) },
            ..rule.clone()
        };
        let terms = self.anti_affinity.iter().filter(|term| term.covers_own_namespace);
        PeerRules {
            avoid: terms.map(avoidance).filter(|rule| !rule.components.is_empty()).collect(),
            spread: self.spread.iter().map(spread).collect(),
        }
    }
}
