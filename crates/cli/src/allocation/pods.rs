//! How an allocation's pods read: short enough for a table of 80 columns, or in full.

use berth_proto::v1::{Allocation, AllocationState, Observed};

use super::LIVE;
use crate::output::ApiEnum;

/// A server of 0.1.0 only counts them.
fn observed(allocation: &Allocation) -> Observed {
    let counted = || Observed { ready_pods: allocation.observed_replicas, ..Default::default() };
    allocation.observed.clone().unwrap_or_else(counted)
}

fn wanted(allocation: &Allocation, seen: &Observed) -> i32 {
    let components = allocation.components.iter();
    let unfinished = components.filter(|it| !seen.finished_components.contains(&it.name));
    unfinished.map(|component| component.replicas.unwrap_or(1)).sum()
}

/// The gravest first.
fn conditions(allocation: &Allocation, seen: &Observed) -> impl Iterator<Item = String> + use<> {
    let is_finished = !seen.finished_components.is_empty() && wanted(allocation, seen) == 0;
    let all = [(seen.stale, "stale"), (seen.drifted, "drifted"), (is_finished, "finished")];
    all.into_iter().filter(|(is_so, _)| *is_so).map(|(_, word)| word.into())
}

/// Its state or, where "active" would mislead, its condition.
pub(super) fn status(allocation: &Allocation) -> String {
    let (state, seen) = (allocation.state(), observed(allocation));
    let condition =
        conditions(allocation, &seen).next().filter(|_| state == AllocationState::Active);
    condition.unwrap_or_else(|| state.text())
}

/// Ready pods out of declared replicas, or how many an ended allocation has left behind.
pub(crate) fn in_short(allocation: &Allocation) -> String {
    let seen = observed(allocation);
    match (allocation.observed_replicas, wanted(allocation, &seen)) {
        (left @ 1.., _) if !LIVE.contains(&allocation.state()) => format!("{left} left"),
        (_, wanted) if seen.stale || seen.unknown_pods > 0 => format!("?/{wanted}"),
        (_, wanted) => format!("{}/{wanted}", seen.ready_pods),
    }
}

/// The pods that are not ready, and its conditions.
pub(super) fn notes(allocation: &Allocation) -> String {
    let seen = observed(allocation);
    let staying = seen.ready_pods + seen.pending_pods + seen.not_ready_pods + seen.unknown_pods;
    let counts = [
        (seen.pending_pods, "pending"),
        (seen.not_ready_pods, "not ready"),
        (seen.unknown_pods, "unknown"),
        (allocation.observed_replicas - staying, "terminating"),
    ];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    let counts = counts.map(|(count, how)| format!("{count} {how}"));
    Vec::from_iter(counts.chain(conditions(allocation, &seen))).join(", ")
}

/// With its notes, and so with the last known figure even where that is stale.
pub(crate) fn in_full(allocation: &Allocation) -> String {
    let seen = observed(allocation);
    let ready = if seen.unknown_pods > 0 { "?".into() } else { seen.ready_pods.to_string() };
    let ready = format!("{ready}/{}", wanted(allocation, &seen));
    match notes(allocation) {
        notes if notes.is_empty() => ready,
        notes => format!("{ready} ({notes})"),
    }
}
