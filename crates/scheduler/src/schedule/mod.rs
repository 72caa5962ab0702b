//! Chooses a cluster: filter, rank on sums, then try node fit in rank order. It changes nothing.

mod filter;
mod fit;
mod layout;
mod rank;
mod summary;
mod topology;

use std::collections::{BTreeMap, BTreeSet};

use berth_model::allocation::Workload;
use berth_model::decision::{Candidate, Outcome, Rejection, RejectionReason};
use berth_model::pool::{Pool, Rotation, Strategy};
use berth_model::{Bytes, ClusterName, Resources, Timestamp};

pub use self::filter::Thresholds;
pub(crate) use self::filter::{FilterFailure, fresh_capacity};
pub(crate) use self::fit::{ExistingPods, Fit, Outgoing, fit};
pub(crate) use self::layout::Layout;
use self::rank::{Contender, Ranking};
pub(crate) use self::summary::Summary;
use crate::cluster_entry::ClusterEntry;

/// How many candidates, and how many rejections, a recorded decision lists.
const LISTED: usize = 10;

/// The clusters that a request may go to.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    Fleet,
    Pool(&'a Pool),
    /// None, for this reason.
    Nobody(&'a str),
}

impl<'a> Scope<'a> {
    pub(crate) fn pool(self) -> Option<&'a Pool> {
        match self {
            Self::Pool(pool) => Some(pool),
            Self::Fleet | Self::Nobody(_) => None,
        }
    }
}

pub(crate) struct Query<'a> {
    pub(crate) workload: &'a Workload,
    /// The sums of the workload's demand.
    pub(crate) total: Resources,
    pub(crate) storage: Bytes,
    pub(crate) scope: Scope<'a>,
    pub(crate) strategy: Strategy,
    pub(crate) rotation: &'a Rotation,
    pub(crate) thresholds: Thresholds,
    /// Where the workload's spread group already is.
    pub(crate) spread_over: Option<&'a BTreeSet<ClusterName>>,
    /// Where the allocation is that it replaces.
    pub(crate) leaving: Option<&'a ClusterName>,
    /// Whether to fit-check and list every cluster.
    pub(crate) is_exhaustive: bool,
    /// Whether the clusters outside the pool are only counted, since the tenant may not know them.
    pub(crate) hides_other_pools: bool,
    pub(crate) now: Timestamp,
}

pub(crate) struct Verdict {
    pub(crate) outcome: Outcome,
    /// How the workload fits on the first candidate.
    pub(crate) fit: Option<Fit>,
    /// The rotation afterwards, if a turn was taken.
    pub(crate) rotation: Option<Rotation>,
    pub(crate) candidates: Vec<Candidate>,
    pub(crate) rejections: Vec<Rejection>,
    pub(crate) other_rejections: BTreeMap<RejectionReason, u32>,
}

/// `clusters` come in order of name.
pub(crate) fn place<'a>(
    clusters: impl ExactSizeIterator<Item = (&'a ClusterEntry, &'a Summary)>,
    query: &'a Query<'_>,
) -> Verdict {
    let (mut admitted, mut failures) = (Vec::with_capacity(clusters.len()), Vec::new());
    for (entry, summary) in clusters {
        match filter::admit(entry, summary, query) {
            Ok(()) => admitted.push((entry, summary)),
            Err(failure) => failures.push((entry, failure)),
        }
    }

    let listed = if query.is_exhaustive { usize::MAX } else { LISTED };
    let mut ranking = Ranking::new(rank::score(&admitted, query));
    let (mut chosen, mut rotation, mut candidates) = (None, None, Vec::new());
    while let Some(mut contender) = ranking.pop().filter(|_| candidates.len() < listed) {
        let mut found = None;
        if contender.scale_up.is_none() && (chosen.is_none() || query.is_exhaustive) {
            match fit_on(contender.entry, query) {
                Ok(fit) if fit.scale_ups.is_empty() => found = Some(fit),
                Ok(fit) => {
                    contender.scale_up = Some(Box::new(fit));
                    ranking.push(contender);
                    continue;
                }
                Err(sentence) => {
                    failures.push((contender.entry, FilterFailure::Misfit(sentence)));
                    continue;
                }
            }
        }
        candidates.push(contender.candidate(query.now));
        if chosen.is_none() {
            // One that ranks behind earns no turns, or it would take them all at once later.
            let tier = |c: &Contender<'_>| (c.is_suspect, c.scale_up.is_some());
            let rivals = ranking.iter().filter(|rival| tier(rival) == tier(&contender));
            let rivals = rivals.map(|rival| &rival.entry.cluster);
            rotation = query.rotation.after(query.strategy, &contender.entry.cluster, rivals);
            chosen = found.or(contender.scale_up.map(|fit| *fit));
        }
    }

    failures.sort_by_key(|(_, failure)| failure.reason());
    let shown = failures.partition_point(|(_, failure)| {
        !query.hides_other_pools || failure.reason() != RejectionReason::NotInPool
    });
    let (first, rest) = failures.split_at(listed.min(shown));
    let mut other_rejections = BTreeMap::new();
    for (_, failure) in rest {
        *other_rejections.entry(failure.reason()).or_default() += 1;
    }
    let reasons = failures.iter().map(|(_, failure)| failure.reason());
    Verdict {
        outcome: if chosen.is_some() { Outcome::Placed } else { refusal(reasons) },
        fit: chosen,
        rotation,
        candidates,
        rejections: first.iter().map(|(entry, failure)| failure.against(entry)).collect(),
        other_rejections,
    }
}

/// The sums are checked again with the cluster's own overhead and daemons, since a hold that has
/// lost its node shows only there.
fn fit_on(entry: &ClusterEntry, query: &Query<'_>) -> Result<Fit, String> {
    let capacity = fresh_capacity(entry, query.now).map_err(|failure| failure.to_string())?;
    let workload = query.workload;
    let demand = workload.demand.with_overhead(workload.overhead_on(&entry.cluster));
    let fit = fit(capacity, demand.components(), &ExistingPods::default())?;
    let total = demand.with_daemons_on(&fit.assignments).total();
    capacity.total_free.lacks(&total).map_or(Ok(fit), |resource| {
        let (needed, free) = (total.get(resource), capacity.total_free.get(resource).max(0));
        Err(FilterFailure::Short { resource, needed, free }.to_string())
    })
}

/// A refusal is final unless a cluster that Berth has not heard about might have room, or none of
/// the eligible ones answered. `reasons` are sorted.
pub(crate) fn refusal(mut reasons: impl Iterator<Item = RejectionReason> + Clone) -> Outcome {
    let none_answered = reasons.clone().next() == Some(RejectionReason::ProbeFailed);
    if none_answered || reasons.any(|reason| reason == RejectionReason::ObservationStale) {
        Outcome::Unavailable
    } else {
        Outcome::Refused
    }
}
