//! Reads which nodes a pod may run on.

use berth_model::demand::{NodeRules, NodeTerm, TaintEffect, Toleration};
use berth_model::{Operator, Requirement, label_key, label_value};

use crate::field::{Field, Read};

const REQUIRED: &str = "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution";

pub(crate) fn read(pod: &Field<'_>) -> Read<NodeRules> {
    let tolerations = pod.get("tolerations")?.rules()?;
    let terms = pod.get(REQUIRED)?.get("nodeSelectorTerms")?;
    if pod.get(REQUIRED)?.is_set() && terms.rules()?.is_empty() {
        return Err(terms.refuse("must have at least one term"));
    }
    let mut rules = NodeRules {
        node_selector: pod.get("nodeSelector")?.labels()?,
        tolerations: tolerations.iter().map(toleration).collect::<Read<_>>()?,
        affinity: terms.rules()?.iter().map(term).collect::<Read<_>>()?,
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
    let name = Requirement::of_one("metadata.name", Operator::In, node);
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

fn toleration(given: &Field<'_>) -> Read<Toleration> {
    let text = |name| given.get(name)?.text();
    given.check(Toleration::parse(text("key")?, text("operator")?, text("value")?, text("effect")?))
}

fn term(given: &Field<'_>) -> Read<NodeTerm> {
    Ok(NodeTerm {
        labels: requirements(&given.get("matchExpressions")?)?,
        names: given.get("matchFields")?.rules()?.iter().map(name_rule).collect::<Read<_>>()?,
    })
}

/// Reads a list of `matchExpressions`.
pub(crate) fn requirements(list: &Field<'_>) -> Read<Vec<Requirement>> {
    list.rules()?.iter().map(label_rule).collect()
}

fn label_rule(given: &Field<'_>) -> Read<Requirement> {
    let rule = requirement(given)?;
    given.get("key")?.check(label_key(&rule.key))?;
    for value in given.get("values")?.items()? {
        value.check(label_value(value.text()?))?;
    }
    Ok(rule)
}

fn name_rule(given: &Field<'_>) -> Read<Requirement> {
    let rule = requirement(given)?;
    let is_valid = rule.key == "metadata.name"
        && matches!(rule.operator, Operator::In | Operator::NotIn)
        && rule.values.len() == 1;
    let problem = "must have the key metadata.name, In or NotIn, and one value";
    is_valid.then_some(rule).ok_or_else(|| given.refuse(problem))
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
