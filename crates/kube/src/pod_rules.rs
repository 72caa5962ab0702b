//! Reads a running pod's required affinity and anti-affinity, and its hard topology spread.

use berth_model::demand::Spread;
use berth_model::objects::LabelSelector;
use berth_model::observation::{AffinityTerm, SpreadConstraint};
use berth_model::{Operator, Requirement};
use serde::Deserialize;

use crate::slim::Metadata;

/// A `podAffinity` or a `podAntiAffinity`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodAffinity {
    required_during_scheduling_ignored_during_execution: Vec<Term>,
}

/// The API server has merged its `matchLabelKeys` into its selector.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    topology_key: String,
    label_selector: Option<LabelSelector>,
    namespaces: Vec<String>,
    namespace_selector: Option<LabelSelector>,
}

impl PodAffinity {
    pub(crate) fn terms(&self) -> Vec<AffinityTerm> {
        let read = |term: &Term| AffinityTerm {
            topology_key: term.topology_key.clone(),
            selector: term.label_selector.as_ref().map(LabelSelector::requirements),
            namespaces: term.namespaces.clone(),
            namespace_selector: term.namespace_selector.as_ref().map(LabelSelector::requirements),
        };
        self.required_during_scheduling_ignored_during_execution.iter().map(read).collect()
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct TopologySpread {
    topology_key: String,
    when_unsatisfiable: String,
    label_selector: LabelSelector,
    match_label_keys: Vec<String>,
    max_skew: u32,
    min_domains: u32,
    node_affinity_policy: String,
    node_taints_policy: String,
}

impl TopologySpread {
    /// `None` if it is only a preference.
    pub(crate) fn constraint(&self, pod: &Metadata) -> Option<SpreadConstraint> {
        let mut selector = self.label_selector.requirements();
        // Before Kubernetes 1.34, only the scheduler merged these.
        let own = |key: &String| Some(Requirement::of_one(key, Operator::In, pod.labels.get(key)?));
        selector.extend(self.match_label_keys.iter().filter_map(own));
        let rule = Spread {
            topology_key: self.topology_key.clone(),
            max_skew: self.max_skew.max(1),
            min_domains: self.min_domains.max(1),
            honors_affinity: self.node_affinity_policy != "Ignore",
            honors_taints: self.node_taints_policy == "Honor",
            components: Vec::new(),
        };
        (self.when_unsatisfiable == "DoNotSchedule").then_some(SpreadConstraint { selector, rule })
    }
}
