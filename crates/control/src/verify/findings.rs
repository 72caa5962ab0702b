//! Sums up a dry run that was not refused.

use std::collections::BTreeMap;

use berth_model::decision::{Subject, Warning};
use berth_model::demand::{Component, Demand};
use berth_model::listed;
use berth_scheduler::Acceptance;

/// Of each sort.
const MAX_WARNINGS: usize = 10;
const NAMES_SHOWN: usize = 3;

/// What one object or pod has shown.
#[derive(Default)]
pub(super) struct Finding {
    pub(super) title: String,
    /// Why it was not asked about, or not as it is.
    pub(super) gaps: Vec<String>,
    /// The server's.
    pub(super) warnings: Vec<String>,
}

impl Finding {
    pub(super) fn gap(title: impl Into<String>, why: &str) -> Self {
        Self { title: title.into(), gaps: vec![why.into()], warnings: Vec::new() }
    }
}

/// `components` are the first of `declared`, as the cluster would run them.
pub(super) fn acceptance(
    declared: &Demand,
    components: &[Component],
    findings: &[Finding],
    unasked_pods: BTreeMap<usize, String>,
) -> Acceptance {
    let pairs = declared.components().iter().zip(components);
    let changed = pairs.map(|(old, new)| (new.name.clone(), changes(old, new)));
    let changed: Vec<_> = changed.filter(|(_, ways)| !ways.is_empty()).collect();
    let mut warnings =
        Vec::from_iter((!changed.is_empty()).then_some(Warning::PodsChanged(changed)));
    let remarks = findings.iter().flat_map(|Finding { title, warnings, .. }| {
        warnings.iter().map(|it| Warning::ServerWarning { object: title.clone(), text: it.clone() })
    });
    warnings.extend(remarks.take(MAX_WARNINGS).chain(gaps(findings)));

    let mut demand = declared
        .changed(|index, old| components.get(index).iter().for_each(|new| old.clone_from(new)));
    demand.resolve_peers_anywhere();
    Acceptance { demand, warnings, unasked_pods }
}

fn changes(old: &Component, new: &Component) -> Vec<String> {
    let mut ways = Vec::from_iter(
        (old.replicas != new.replicas).then(|| format!("{} replicas", new.replicas)),
    );
    let (before, after) = (old.requests.quantities(), new.requests.quantities());
    let amounts = after.iter().filter(|(name, amount)| before.get(*name) != Some(amount));
    ways.extend(amounts.map(|(name, amount)| format!("{name} {amount}")));
    ways.extend(before.keys().filter(|it| !after.contains_key(*it)).map(|it| format!("no {it}")));
    ways.extend((old.storage != new.storage).then(|| format!("storage {}", new.storage)));
    let added = new.rules.tolerations.iter().filter(|it| !old.rules.tolerations.contains(it));
    ways.extend(added.map(|it| format!("tolerates {}", it.key.as_deref().unwrap_or("any taint"))));
    let (nodes, others) = (&old.rules, &new.rules);
    if (&nodes.node_selector, &nodes.affinity) != (&others.node_selector, &others.affinity) {
        ways.push("other nodes".into());
    }
    ways.extend(
        (old.pod_rules() != new.pod_rules()).then(|| "other ports or rules among pods".into()),
    );
    ways
}

/// A warning for each cause.
fn gaps(findings: &[Finding]) -> impl Iterator<Item = Warning> {
    let mut gaps = BTreeMap::<&str, Vec<&str>>::new();
    for Finding { title, gaps: causes, .. } in findings {
        causes.iter().for_each(|why| gaps.entry(why).or_default().push(title));
    }
    while gaps.len() > MAX_WARNINGS
        && let Some((_, all)) = gaps.pop_last()
    {
        gaps.entry("for further reasons").or_default().extend(all);
    }
    gaps.into_iter().map(|(why, all)| {
        let more = all.len().saturating_sub(NAMES_SHOWN);
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        let why = format!("{}{more}: {why}", listed(all.iter().take(NAMES_SHOWN)));
        Warning::NotChecked { what: Subject::Admission, why }
    })
}
