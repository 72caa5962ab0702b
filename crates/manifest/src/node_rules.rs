//! Reads which nodes a pod may run on.

use berth_model::demand::{NodeRules, NodeTerm, TaintEffect, Toleration};
use berth_model::{Operator, Requirement};

use crate::field::{Field, Read};

const REQUIRED_TERMS: &str =
    "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";

pub(crate) fn read(pod: &Field<'_>) -> Read<NodeRules> {
    let tolerations = pod.get("tolerations")?.rules()?;
    let mut rules = NodeRules {
        node_selector: pod.get("nodeSelector")?.labels()?,
        tolerations: tolerations.iter().map(toleration).collect::<Read<_>>()?,
        affinity: pod.get(REQUIRED_TERMS)?.rules()?.iter().map(term).collect::<Read<_>>()?,
    };
    match pod.get("nodeName")?.text()? {
        "" => {}
        name => pin(&mut rules, name),
    }
    Ok(rules)
}

/// A pod with a `nodeName` skips the scheduler. The kubelet still checks its affinity and
/// NoExecute taints, but not NoSchedule ones.
fn pin(rules: &mut NodeRules, node: &str) {
    let name = one_of("metadata.name", Operator::In, node);
    if rules.affinity.is_empty() {
        rules.affinity.push(NodeTerm { labels: Vec::new(), names: vec![name] });
    } else {
        // An empty term matches no node, and must go on doing so.
        for term in rules.affinity.iter_mut().filter(|term| **term != NodeTerm::default()) {
            term.names.push(name.clone());
        }
    }
    let effect = Some(TaintEffect::NoSchedule);
    rules.tolerations.push(Toleration { key: None, value: None, effect });
}

/// Adds what the DaemonSet controller gives each of its pods.
pub(crate) fn tolerate_as_daemon(rules: &mut NodeRules, uses_host_network: bool) {
    use TaintEffect::{NoExecute, NoSchedule};
    let always = [
        ("not-ready", NoExecute),
        ("unreachable", NoExecute),
        ("disk-pressure", NoSchedule),
        ("memory-pressure", NoSchedule),
        ("pid-pressure", NoSchedule),
        ("unschedulable", NoSchedule),
    ];
    let network = uses_host_network.then_some(("network-unavailable", NoSchedule));
    for (taint, effect) in always.into_iter().chain(network) {
        let key = Some(format!("node.kubernetes.io/{taint}"));
        let toleration = Toleration { key, value: None, effect: Some(effect) };
        if !rules.tolerations.contains(&toleration) {
            rules.tolerations.push(toleration);
        }
    }
}

fn toleration(given: &Field<'_>) -> Read<Toleration> {
    let text = |name| given.get(name)?.text();
    given.check(Toleration::parse(text("key")?, text("operator")?, text("value")?, text("effect")?))
}

fn term(given: &Field<'_>) -> Read<NodeTerm> {
    Ok(NodeTerm {
        labels: requirements(&given.get("matchExpressions")?)?,
        names: requirements(&given.get("matchFields")?)?,
    })
}

pub(crate) fn one_of(key: &str, operator: Operator, value: &str) -> Requirement {
    Requirement { key: key.into(), operator, values: vec![value.into()] }
}

/// Reads a list of `matchExpressions`.
pub(crate) fn requirements(list: &Field<'_>) -> Read<Vec<Requirement>> {
    list.rules()?.iter().map(requirement).collect()
}

fn requirement(given: &Field<'_>) -> Read<Requirement> {
    let (operator, list) = (given.get("operator")?, given.get("values")?);
    let known = "must be In, NotIn, Exists, DoesNotExist, Gt or Lt";
    let operator: Operator = operator.text()?.parse().map_err(|_| operator.refuse(known))?;
    let values = list.texts()?;
    match (operator, &values[..]) {
        (Operator::In | Operator::NotIn, []) => return Err(list.refuse("is required")),
        (Operator::Exists | Operator::DoesNotExist, [_, ..]) => {
            return Err(list.refuse("must be empty with this operator"));
        }
        (Operator::Gt | Operator::Lt, [] | [_, _, ..]) => {
            return Err(list.refuse("must be one integer with this operator"));
        }
        _ => {}
    }
    Ok(Requirement { key: given.get("key")?.required_text()?.into(), operator, values })
}
