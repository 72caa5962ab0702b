//! Chooses a cluster: filter, rank on sums, then try node fit in rank order. It changes nothing.

mod admission;
mod applicant;
mod claims;
mod company;
mod explain;
mod filter;
mod fit;
mod lasting;
mod layout;
mod neighbours;
mod node_queue;
mod nominees;
mod order;
mod query;
mod rank;
mod recheck;
mod saved_room;
mod siblings;
mod summary;
mod surge;
mod surroundings;
mod topology;
mod trial;
mod verification;
mod violation;

use std::borrow::Cow;
use std::collections::BTreeMap;

use berth_model::allocation::Workload;
use berth_model::decision::{Candidate, Outcome, Rejection, RejectionReason, Subject, Warning};
use berth_model::demand::{Component, Demand};
use berth_model::pool::Rotation;
use berth_model::{ClusterName, listed};

pub(crate) use self::admission::{Admitted, admit};
pub(crate) use self::applicant::{Applicant, Remarks};
pub(crate) use self::claims::{Claims, Needs};
pub use self::filter::Thresholds;
pub(crate) use self::filter::{
    FilterFailure, admit as filter, check_bounds, check_open, fresh_capacity,
};
pub(crate) use self::fit::{ExistingPods, Fate, Fit, Outgoing, Unbound};
pub(crate) use self::layout::Layout;
pub(crate) use self::neighbours::Neighbours;
pub(crate) use self::node_queue::NodeQueue;
pub(crate) use self::nominees::{Nominee, Nominees};
pub(crate) use self::query::{Query, Scope};
use self::rank::{Contender, Ranking};
pub(crate) use self::recheck::{Footprint, may_interfere};
pub(crate) use self::saved_room::{check_saved_room, left_to_free};
pub(crate) use self::siblings::Siblings;
pub(crate) use self::summary::Summary;
pub(crate) use self::surge::Bearing;
pub(crate) use self::surroundings::{NodeScore, Surroundings};
pub(crate) use self::topology::Topology;
pub(crate) use self::trial::{Trial, claims_anything, has_claims};
pub use self::verification::{Acceptance, Answer, Verification};
use self::violation::Violation;
use crate::capacity::{Capacity, Reusable, needed};
use crate::cluster_entry::ClusterEntry;
use crate::work;

/// How many candidates, and how many rejections, a recorded decision lists.
const LISTED: usize = 10;
/// How many clusters that lose only by a taint are asked at a time, or warned of.
const TAINTED: usize = 3;

#[derive(Clone)]
pub(crate) struct Verdict {
    pub(crate) outcome: Outcome,
    /// How the workload fits on the first candidate.
    pub(crate) fit: Option<Fit>,
    /// The rotation afterwards, if a turn was taken.
    pub(crate) rotation: Option<Rotation>,
    pub(crate) candidates: Vec<Candidate>,
    pub(crate) rejections: Vec<Rejection>,
    pub(crate) other_rejections: BTreeMap<RejectionReason, u32>,
    /// The clusters whose dry runs it waits for. If there are any, the rest is provisional.
    pub(crate) to_ask: Vec<ClusterName>,
    /// About the clusters that were passed over.
    pub(crate) warnings: Vec<Warning>,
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

    let most = if query.is_exhaustive {
        usize::MAX
    } else if query.is_terse {
        1
    } else {
        LISTED
    };
    let mut ranking = Ranking::new(rank::score(&admitted, query));
    let (mut chosen, mut rotation, mut candidates) = (None, None, Vec::new());
    let mut to_ask = Vec::new();
    while let Some(mut contender) = ranking.pop().filter(|_| candidates.len() < most) {
        let mut found = None;
        if contender.scale_up.is_none() && (chosen.is_none() || query.is_exhaustive) {
            match fit_on(contender.entry, query) {
                Ok(fit) if fit.scale_ups.is_empty() => found = Some(fit),
                Ok(fit) => {
                    contender.scale_up = Some(Box::new(fit));
                    ranking.push(contender);
                    continue;
                }
                Err(failure) => {
                    let entry = contender.entry;
                    if matches!(failure, FilterFailure::Misfit(..))
                        && (chosen.is_none() && to_ask.len() < TAINTED && query.may_ask(entry))
                        && query
                            .work
                            .with_half(|| verification::lacks_only_tolerations(entry, query))
                            == Some(true)
                    {
                        to_ask.push(entry.cluster.name.clone());
                    }
                    failures.push((entry, failure));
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
            let entry = contender.entry;
            to_ask.extend(query.may_ask(entry).then(|| entry.cluster.name.clone()));
            chosen = found.or(contender.scale_up.map(|fit| *fit));
        }
    }

    failures.sort_by_key(|(_, failure)| failure.reason());
    if (chosen.is_none() && !query.is_terse) || query.is_exhaustive {
        for (entry, failure) in failures.iter_mut().take(most) {
            let find =
                || as_accepted(entry, query, |query, _| lasting_cause(entry, failure, query));
            query.work.with_half(find).flatten().into_iter().for_each(|cause| *failure = cause);
        }
        failures.sort_by_key(|(_, failure)| failure.reason());
    }
    let warnings = verification::note_taints(failures.iter_mut().take(LISTED), query);
    let shown = failures.partition_point(|(_, failure)| {
        !query.hides_other_pools || failure.reason() != RejectionReason::NotInPool
    });
    let (first, rest) = failures.split_at(most.min(shown));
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
        to_ask,
        warnings,
    }
}

/// The steps of admitting a demand to a cluster, in which each component's rules look at all others.
pub(crate) fn steps_to_admit(demand: &Demand) -> usize {
    let components = demand.components();
    let of_one = |it: &Component| match &it.pod {
        Some(pod) => 10 * work::LOOKUP + components.len() * work::of_pod_rules(&pod.rules),
        None => work::LOOKUP,
    };
    components.iter().map(of_one).sum()
}

/// A workload's pods as a cluster would have them, with its overhead and its namespace's defaults.
pub(crate) fn admitted<'a>(
    workload: &'a Workload,
    entry: &ClusterEntry,
    capacity: &'a Capacity,
) -> Admitted<'a> {
    let applicant = Applicant::new(None, workload, &capacity.observation().objects);
    let overhead = workload.overhead_on(&entry.cluster);
    admit(&workload.demand, overhead, Some((applicant, &capacity.node_set)))
}

/// Gives `judge` the query with the pods that the cluster's dry run gave back, and its warnings.
fn as_accepted<T>(
    entry: &ClusterEntry,
    query: &Query<'_>,
    judge: impl FnOnce(&Query<'_>, &[Warning]) -> T,
) -> T {
    match query.verification.and_then(|it| it.acceptance(&entry.cluster.name)) {
        Some(acceptance) => {
            let workload = &acceptance.workload(query.workload);
            judge(&Query { workload, ..query.clone() }, &acceptance.warnings)
        }
        None => judge(query, &[]),
    }
}

/// Gives `judge` the workload as the cluster admits it, and returns that demand too if it is another.
fn with_trial<T>(
    entry: &ClusterEntry,
    query: &Query<'_>,
    said: &[Warning],
    judge: impl FnOnce(&Trial<'_>, Remarks) -> Result<T, FilterFailure<'static>>,
) -> Result<(T, Option<Demand>), FilterFailure<'static>> {
    let (capacity, workload) = (fresh_capacity(entry, query.now)?, query.workload);
    if !query.work.spend(steps_to_admit(&workload.demand)) {
        return Err(FilterFailure::WorkLimit);
    }
    let Admitted { demand, refusal, mut remarks } = admitted(workload, entry, capacity);
    said.iter().for_each(|warning| remarks.add(warning.clone()));
    refusal.map_or(Ok(()), |refusal| Err(FilterFailure::NotAdmitted(refusal)))?;
    let (existing, manifests) = (&ExistingPods::default(), &entry.manifests);
    let trial = Trial {
        capacity,
        manifests,
        workload,
        demand: &demand,
        before: None,
        existing,
        work: query.work,
    };
    let raised = remarks.raised().cloned();
    let verdict = judge(&trial, remarks).map_err(|failure| match (failure, raised) {
        (FilterFailure::Misfit(component, sentence), Some(raised)) => {
            FilterFailure::Misfit(component, format!("{sentence}; {raised}"))
        }
        (failure, _) => failure,
    })?;
    Ok((verdict, if let Cow::Owned(demand) = demand { Some(demand) } else { None }))
}

fn fit_on(entry: &ClusterEntry, query: &Query<'_>) -> Result<Fit, FilterFailure<'static>> {
    let fit = || {
        let fit = as_accepted(entry, query, |query, said| fit_as_given(entry, query, said))?;
        query.check_saved_room(entry, &fit).map(|()| fit)
    };
    query.work.with_half(fit).unwrap_or(Err(FilterFailure::WorkLimit))
}

/// `said` are the warnings of the cluster's dry run.
fn fit_as_given(
    entry: &ClusterEntry,
    query: &Query<'_>,
    said: &[Warning],
) -> Result<Fit, FilterFailure<'static>> {
    let (fit, admitted) = with_trial(entry, query, said, |trial, remarks| {
        let fit = trial.run(remarks)?;
        check_sums(trial.capacity, trial.demand, &fit, query)?;
        Ok(fit)
    })?;
    if query.workload.is_strict {
        // A dry run is about to settle that.
        let stands = |it: &Warning| {
            let is_security = matches!(it, Warning::NotChecked { what: Subject::PodSecurity, .. });
            it.is_unchecked() && !(is_security && query.may_ask(entry))
        };
        let here = fit.remarks.warnings().filter(stands);
        let all: Vec<_> = query.unchecked.cloned().into_iter().chain(here).collect();
        if let Some(first) = all.first() {
            let reasons = listed(all.iter().map(Warning::reason));
            return Err(FilterFailure::NotChecked(format!("{first} ({reasons})")));
        }
    }
    Ok(Fit { admitted, ..fit })
}

/// The sums are checked again with the cluster's own overhead and daemons, since a hold that has
/// lost its node shows only there.
fn check_sums(
    capacity: &Capacity,
    demand: &Demand,
    fit: &Fit,
    query: &Query<'_>,
) -> Result<(), FilterFailure<'static>> {
    let total = if query.tolerates_cordon {
        let held =
            needed(&capacity.node_set, demand.components(), &fit.assignments, Reusable::new());
        held.iter().filter(|it| !it.is_dormant).map(|it| &it.amount).sum()
    } else {
        demand.total()
    };
    capacity.total_free.lacks(&total).map_or(Ok(()), |resource| {
        let (needed, free) = (total.get(resource), capacity.total_free.get(resource).max(0));
        Err(FilterFailure::Misfit(0, FilterFailure::Short { resource, needed, free }.to_string()))
    })
}

/// What would rule a cluster out however much were freed there, if `failure` does not say so.
fn lasting_cause(
    entry: &ClusterEntry,
    failure: &FilterFailure<'_>,
    query: &Query<'_>,
) -> Option<FilterFailure<'static>> {
    use FilterFailure::{Misfit, NamespaceQuota, OverThreshold, Short, Storage};
    let capacity = fresh_capacity(entry, query.now).ok()?;
    let is_too_small = !capacity.total_allocatable.covers(&query.total);
    if !matches!(
        failure,
        Misfit(..) | NamespaceQuota(_) | OverThreshold { .. } | Short { .. } | Storage { .. }
    ) || (matches!(failure, Short { .. }) && is_too_small)
    {
        return None;
    }
    with_trial(entry, query, &[], |trial, _| trial.lasting_cause(failure).map_or(Ok(()), Err)).err()
}

/// A refusal is final unless a cluster that Berth has not heard about might have room, or none of
/// the eligible ones answered. `reasons` are sorted.
pub(crate) fn refusal(mut reasons: impl Iterator<Item = RejectionReason> + Clone) -> Outcome {
    let none_answered = reasons.clone().next() == Some(RejectionReason::ProbeFailed);
    let is_unknown = |reason| {
        matches!(reason, RejectionReason::ObservationStale | RejectionReason::DryRunFailed)
    };
    if none_answered || reasons.any(is_unknown) { Outcome::Unavailable } else { Outcome::Refused }
}
