//! Reads a running pod's required anti-affinity and hard topology spread.

use berth_model::demand::Spread;
use berth_model::observation::{AntiAffinity, PodRules, SpreadConstraint};
use berth_model::{Operator, Requirement};
use k8s_openapi::api::core::v1::{PodAffinityTerm, TopologySpreadConstraint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::slim::Metadata;

const NAMESPACE_LABEL: &str = "kubernetes.io/metadata.name";

pub(crate) fn read(
    pod: &Metadata,
    terms: &[PodAffinityTerm],
    constraints: &[TopologySpreadConstraint],
) -> Option<PodRules> {
    let hard = constraints.iter().filter(|it| it.when_unsatisfiable == "DoNotSchedule");
    let rules = PodRules {
        anti_affinity: terms.iter().filter_map(|term| anti_affinity(pod, term)).collect(),
        spread: hard.map(|constraint| spread(pod, constraint)).collect(),
    };
    (rules != PodRules::default()).then_some(rules)
}

fn one_of(key: &str, value: &str) -> Requirement {
    Requirement { key: key.into(), operator: Operator::In, values: vec![value.into()] }
}

fn requirements(selector: &LabelSelector) -> Vec<Requirement> {
    let expressions = selector.match_expressions.iter().flatten().filter_map(|rule| {
        let (operator, values) = (rule.operator.parse().ok()?, rule.values.clone());
        Some(Requirement { key: rule.key.clone(), operator, values: values.unwrap_or_default() })
    });
    let labels = selector.match_labels.iter().flatten().map(|(key, value)| one_of(key, value));
    expressions.chain(labels).collect()
}

/// The API server has merged a term's `matchLabelKeys` into its selector. With none, it selects no pod.
fn anti_affinity(pod: &Metadata, term: &PodAffinityTerm) -> Option<AntiAffinity> {
    let names = term.namespaces.as_deref().unwrap_or_default();
    // Of a namespace's labels only its name is known. The rest are taken to match.
    let admits =
        |rule: &Requirement| rule.key != NAMESPACE_LABEL || rule.admits(Some(&pod.namespace));
    let by_selector =
        term.namespace_selector.as_ref().map(|it| requirements(it).iter().all(admits));
    Some(AntiAffinity {
        topology_key: term.topology_key.clone(),
        selector: requirements(term.label_selector.as_ref()?),
        covers_own_namespace: names.contains(&pod.namespace)
            || by_selector.unwrap_or(names.is_empty()),
    })
}

fn spread(pod: &Metadata, given: &TopologySpreadConstraint) -> SpreadConstraint {
    let mut selector = given.label_selector.as_ref().map(requirements).unwrap_or_default();
    // Before Kubernetes 1.34, only the scheduler merged these.
    let own = given.match_label_keys.iter().flatten();
    selector.extend(own.filter_map(|key| Some(one_of(key, pod.labels.get(key)?))));
    let rule = Spread {
        topology_key: given.topology_key.clone(),
        max_skew: given.max_skew.max(1).unsigned_abs(),
        min_domains: given.min_domains.unwrap_or(1).max(1).unsigned_abs(),
        honors_affinity: given.node_affinity_policy.as_deref() != Some("Ignore"),
        honors_taints: given.node_taints_policy.as_deref() == Some("Honor"),
        components: Vec::new(),
    };
    SpreadConstraint { selector, rule }
}
