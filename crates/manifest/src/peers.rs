//! Reads a pod's hard rules about other pods: affinity, anti-affinity and topology spread.

use berth_model::demand::Spread;
use berth_model::observation::{AffinityTerm, PodRules, SpreadConstraint};
use berth_model::{Labels, Operator, Requirement};

use crate::field::{Field, Read};
use crate::node_rules::requirements;
use crate::pod::Pod;

const AFFINITY: &str = "affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution";
const ANTI_AFFINITY: &str =
    "affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution";

/// `labels` are the pod's, with those that its controller adds.
pub(crate) fn rules(pod: &Pod<'_>, labels: &Labels) -> Read<PodRules> {
    let terms = |path| -> Read<Vec<_>> {
        pod.spec.get(path)?.rules()?.iter().map(|given| term(given, labels)).collect()
    };
    let mut rules = PodRules {
        affinity: terms(AFFINITY)?,
        anti_affinity: terms(ANTI_AFFINITY)?,
        spread: Vec::new(),
        host_ports: pod.host_ports.clone(),
    };
    for constraint in pod.spec.get("topologySpreadConstraints")?.rules()? {
        let when = constraint.get("whenUnsatisfiable")?;
        if when.choice(["DoNotSchedule", "ScheduleAnyway"])? == "DoNotSchedule" {
            rules.spread.push(spread(&constraint, labels)?);
        }
    }
    // Such a pod never meets the scheduler, but later ones still keep away from it.
    if !pod.spec.get("nodeName")?.text()?.is_empty() {
        (rules.affinity, rules.spread) = (Vec::new(), Vec::new());
    }
    Ok(rules)
}

pub(crate) fn has_preferences(pod: &Pod<'_>) -> Read<bool> {
    let mut has_any = false;
    for kind in ["affinity.nodeAffinity", "affinity.podAffinity", "affinity.podAntiAffinity"] {
        let terms = pod.spec.get(kind)?.get("preferredDuringSchedulingIgnoredDuringExecution")?;
        has_any |= !terms.value.items().is_empty();
    }
    let spread = pod.spec.get("topologySpreadConstraints")?.rules()?;
    Ok(has_any || spread.iter().any(|it| it.value["whenUnsatisfiable"] == "ScheduleAnyway"))
}

fn term(given: &Field<'_>, labels: &Labels) -> Read<AffinityTerm> {
    Ok(AffinityTerm {
        topology_key: given.get("topologyKey")?.required_text()?.into(),
        selector: pod_selector(given, labels)?,
        namespaces: given.get("namespaces")?.texts()?,
        namespace_selector: label_selector(&given.get("namespaceSelector")?)?,
    })
}

fn spread(constraint: &Field<'_>, labels: &Labels) -> Read<SpreadConstraint> {
    let selector = pod_selector(constraint, labels)?.unwrap_or_default();
    let skew = constraint.get("maxSkew")?;
    let honors = |name, words| Read::Ok(constraint.get(name)?.choice(words)? == "Honor");
    let rule = Spread {
        topology_key: constraint.get("topologyKey")?.required_text()?.into(),
        max_skew: skew
            .count()?
            .filter(|n| *n > 0)
            .ok_or_else(|| skew.refuse("must be 1 or more"))?,
        min_domains: constraint.get("minDomains")?.count()?.unwrap_or(1),
        honors_affinity: honors("nodeAffinityPolicy", ["Honor", "Ignore"])?,
        honors_taints: honors("nodeTaintsPolicy", ["Ignore", "Honor"])?,
        components: Vec::new(),
    };
    Ok(SpreadConstraint { selector, rule })
}

/// `None`, for a missing selector, matches nothing.
fn label_selector(given: &Field<'_>) -> Read<Option<Vec<Requirement>>> {
    // Left out, a stray label would leave an empty selector, which matches every pod.
    let mut entries = given.entries()?.into_iter();
    if let Some((_, stray)) =
        entries.find(|it| !["matchLabels", "matchExpressions"].contains(&it.0))
    {
        return Err(stray.refuse("is no field of a selector: labels go under matchLabels"));
    }
    let expressions = given.get("matchExpressions")?;
    for expression in expressions.rules()? {
        expression.get("operator")?.choice(["In", "NotIn", "Exists", "DoesNotExist"])?;
    }
    let mut selector = requirements(&expressions)?;
    let labels = given.get("matchLabels")?.labels()?;
    selector
        .extend(labels.iter().map(|(key, value)| Requirement::of_one(key, Operator::In, value)));
    Ok(given.is_set().then_some(selector))
}

fn pod_selector(term: &Field<'_>, labels: &Labels) -> Read<Option<Vec<Requirement>>> {
    let Some(mut selector) = label_selector(&term.get("labelSelector")?)? else { return Ok(None) };
    for (list, operator) in
        [("matchLabelKeys", Operator::In), ("mismatchLabelKeys", Operator::NotIn)]
    {
        for key in term.get(list)?.rules()? {
            let key = key.text()?;
            selector.extend(labels.get(key).map(|value| Requirement::of_one(key, operator, value)));
        }
    }
    Ok(Some(selector))
}
