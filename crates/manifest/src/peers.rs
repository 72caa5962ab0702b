//! Resolves anti-affinity, topology spread and host ports to the demand's own components.

use berth_model::decision::Concern;
use berth_model::demand::{Avoidance, PeerRules, Spread};
use berth_model::{Operator, Requirement};

use crate::field::{Field, Read};
use crate::node_rules::{one_of, requirements};
use crate::warnings::Warnings;
use crate::workload::Workload;

const ANTI_AFFINITY: &str =
    "affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution";
const NAMESPACE_LABEL: &str = "kubernetes.io/metadata.name";

/// `all` is in the order of the demand's components.
pub(crate) fn rules<'a>(
    own: &Workload<'a>,
    all: &[Workload<'a>],
    warnings: &mut Warnings<'a>,
) -> Read<PeerRules> {
    let mut rules = PeerRules::default();
    let spec = &own.pod.spec;
    for term in spec.get(ANTI_AFFINITY)?.rules()? {
        let topology_key = Some(term.get("topologyKey")?.required_text()?.into());
        let Some(selector) = pod_selector(&term, own)? else { continue };
        let scope = Scope::read(&term)?;
        let components = places(all, |other| scope.holds(own, other) && selects(&selector, other));
        let is_closed = scope.is_own() && is_satisfied_within(&selector, &components, all);
        warnings.add_if(!is_closed, Concern::OutsideAntiAffinity, own.object);
        if !components.is_empty() {
            rules.avoid.push(Avoidance { topology_key, components });
        }
    }

    let components = places(all, |other| own.pod.clashes_with(&other.pod));
    if !components.is_empty() {
        rules.avoid.push(Avoidance { topology_key: None, components });
    }

    for constraint in spec.get("topologySpreadConstraints")?.rules()? {
        let when = constraint.get("whenUnsatisfiable")?;
        // A pod with a `nodeName` never meets the scheduler.
        if when.choice(["DoNotSchedule", "ScheduleAnyway"])? == "DoNotSchedule"
            && spec.get("nodeName")?.text()?.is_empty()
        {
            rules.spread.push(spread(&constraint, own, all, warnings)?);
        }
    }
    Ok(rules)
}

fn spread<'a>(
    constraint: &Field<'_>,
    own: &Workload<'a>,
    all: &[Workload<'a>],
    warnings: &mut Warnings<'a>,
) -> Read<Spread> {
    let mut components = Vec::new();
    // Here, unlike in an affinity, kube-scheduler counts no pod for an empty selector.
    if let Some(selector) = pod_selector(constraint, own)?.filter(|all| !all.is_empty()) {
        let namespace = own.object.namespace.as_deref();
        components = places(all, |other| other.may_be_in(namespace) && selects(&selector, other));
        let is_closed = is_satisfied_within(&selector, &components, all);
        warnings.add_if(!is_closed, Concern::OutsideSpread, own.object);
    }
    let skew = constraint.get("maxSkew")?;
    let honors = |name, words| Read::Ok(constraint.get(name)?.choice(words)? == "Honor");
    Ok(Spread {
        topology_key: constraint.get("topologyKey")?.required_text()?.into(),
        max_skew: skew
            .count()?
            .filter(|n| *n > 0)
            .ok_or_else(|| skew.refuse("must be 1 or more"))?,
        min_domains: constraint.get("minDomains")?.count()?.unwrap_or(1),
        honors_affinity: honors("nodeAffinityPolicy", ["Honor", "Ignore"])?,
        honors_taints: honors("nodeTaintsPolicy", ["Ignore", "Honor"])?,
        components,
    })
}

fn places<'a>(all: &[Workload<'a>], is_wanted: impl Fn(&Workload<'a>) -> bool) -> Vec<usize> {
    all.iter().enumerate().filter(|(_, other)| is_wanted(other)).map(|(place, _)| place).collect()
}

fn selects(selector: &[Requirement], workload: &Workload<'_>) -> bool {
    selector.iter().all(|requirement| requirement.admits(workload.label(&requirement.key)))
}

/// Whether a selector seems meant for these components alone: it names label values, and they have
/// every one.
fn is_satisfied_within(selector: &[Requirement], places: &[usize], all: &[Workload<'_>]) -> bool {
    let chosen = || places.iter().filter_map(|place| all.get(*place));
    let mut named = selector.iter().filter(|rule| rule.operator == Operator::In).peekable();
    named.peek().is_some()
        && named.all(|rule| {
            rule.values.iter().all(|value| chosen().any(|w| w.label(&rule.key) == Some(value)))
        })
}

/// `None`, for a missing selector, matches nothing.
fn label_selector(given: &Field<'_>) -> Read<Option<Vec<Requirement>>> {
    let mut selector = requirements(&given.get("matchExpressions")?)?;
    let labels = given.get("matchLabels")?.labels()?;
    selector.extend(labels.iter().map(|(key, value)| one_of(key, Operator::In, value)));
    Ok(given.is_set().then_some(selector))
}

fn pod_selector(term: &Field<'_>, own: &Workload<'_>) -> Read<Option<Vec<Requirement>>> {
    let Some(mut selector) = label_selector(&term.get("labelSelector")?)? else { return Ok(None) };
    for (list, operator) in
        [("matchLabelKeys", Operator::In), ("mismatchLabelKeys", Operator::NotIn)]
    {
        for key in term.get(list)?.rules()? {
            let key = key.text()?;
            selector.extend(own.label(key).map(|value| one_of(key, operator, value)));
        }
    }
    Ok(Some(selector))
}

/// The namespaces that an affinity term looks in.
struct Scope {
    names: Vec<String>,
    selector: Option<Vec<Requirement>>,
}

impl Scope {
    fn read(term: &Field<'_>) -> Read<Self> {
        let selector = label_selector(&term.get("namespaceSelector")?)?;
        Ok(Self { names: term.get("namespaces")?.texts()?, selector })
    }

    fn is_own(&self) -> bool {
        self.names.is_empty() && self.selector.is_none()
    }

    /// Of a namespace's labels only its name is known. The rest are taken to match, which errs
    /// towards keeping pods apart.
    fn holds(&self, own: &Workload<'_>, other: &Workload<'_>) -> bool {
        if self.is_own() {
            return other.may_be_in(own.object.namespace.as_deref());
        }
        let Some(namespace) = other.object.namespace.as_deref() else { return true };
        let admits =
            |rule: &Requirement| rule.key != NAMESPACE_LABEL || rule.admits(Some(namespace));
        self.names.iter().any(|name| name == namespace)
            || self.selector.as_ref().is_some_and(|selector| selector.iter().all(admits))
    }
}
