//! Chooses a cluster: filter, rank on sums, then try node fit in rank order. It changes nothing.

mod filter;
mod fit;
mod layout;
mod peers;
mod rank;
mod summary;

use std::collections::{BTreeMap, BTreeSet};

pub use self::filter::Thresholds;
pub(crate) use self::filter::{FilterFailure, fresh_room};
pub(crate) use self::fit::{Fit, Incumbents, Outgoing, fit};
pub(crate) use self::layout::Layout;
use self::rank::{Contender, Ranking};
pub(crate) use self::summary::Summary;
use crate::cluster_entry::ClusterEntry;
use berth_model::allocation::Workload;
use berth_model::decision::{Candidate, Outcome, Rejection, RejectionReason};
use berth_model::pool::{Pool, Rotation, Strategy};
use berth_model::{Bytes, ClusterName, Resources, Timestamp};

/// How many candidates, and how many rejections, a recorded decision lists.
const LISTED: usize = 10;

/// The clusters that a request may go to.
#[derive(Clone, Copy)]
pub(crate) enum Members<'a> {
    Fleet,
    Pool(&'a Pool),
    /// None, for this reason.
    Nobody(&'a str),
}

impl<'a> Members<'a> {
    pub(crate) fn pool(self) -> Option<&'a Pool> {
        match self {
            Self::Pool(pool) => Some(pool),
            Self::Fleet | Self::Nobody(_) => None,
        }
    }
}

pub(crate) struct Request<'a> {
    pub(crate) workload: &'a Workload,
    /// The sums of the workload's demand.
    pub(crate) total: Resources,
    pub(crate) storage: Bytes,
    pub(crate) members: Members<'a>,
    pub(crate) strategy: Strategy,
    pub(crate) rotation: &'a Rotation,
    pub(crate) thresholds: Thresholds,
    /// Where the workload's spread group already is.
    pub(crate) spread_over: Option<&'a BTreeSet<ClusterName>>,
    /// Where the allocation is that it replaces.
    pub(crate) leaving: Option<&'a ClusterName>,
    /// Whether to fit-check and list every cluster.
    pub(crate) is_exhaustive: bool,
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

/// `sites` come in order of name.
pub(crate) fn place<'a>(
    sites: impl ExactSizeIterator<Item = (&'a ClusterEntry, &'a Summary)>,
    request: &'a Request<'_>,
) -> Verdict {
    let (mut admitted, mut objections) = (Vec::with_capacity(sites.len()), Vec::new());
    for (site, summary) in sites {
        match filter::admit(site, summary, request) {
            Ok(()) => admitted.push((site, summary)),
            Err(objection) => objections.push((site, objection)),
        }
    }

    let listed = if request.is_exhaustive { usize::MAX } else { LISTED };
    let mut ranking = Ranking::new(rank::score(&admitted, request));
    let (mut chosen, mut rotation, mut candidates) = (None, None, Vec::new());
    while let Some(mut contender) = ranking.pop().filter(|_| candidates.len() < listed) {
        let mut found = None;
        if contender.scale_up.is_none() && (chosen.is_none() || request.is_exhaustive) {
            match fit_on(contender.site, request) {
                Ok(fit) if fit.scale_ups.is_empty() => found = Some(fit),
                Ok(fit) => {
                    contender.scale_up = Some(Box::new(fit));
                    ranking.push(contender);
                    continue;
                }
                Err(sentence) => {
                    objections.push((contender.site, FilterFailure::Misfit(sentence)));
                    continue;
                }
            }
        }
        candidates.push(contender.candidate(request.now));
        if chosen.is_none() {
            // One that ranks behind earns no turns, or it would take them all at once later.
            let tier = |c: &Contender<'_>| (c.is_suspect, c.scale_up.is_some());
            let rivals = ranking.iter().filter(|rival| tier(rival) == tier(&contender));
            let rivals = rivals.map(|rival| &rival.site.cluster);
            rotation = request.rotation.after(request.strategy, &contender.site.cluster, rivals);
            chosen = found.or(contender.scale_up.map(|fit| *fit));
        }
    }

    objections.sort_by_key(|(_, objection)| objection.reason());
    let (first, rest) = objections.split_at(listed.min(objections.len()));
    let mut other_rejections = BTreeMap::new();
    for (_, objection) in rest {
        *other_rejections.entry(objection.reason()).or_default() += 1;
    }
    let reasons = objections.iter().map(|(_, objection)| objection.reason());
    Verdict {
        outcome: if chosen.is_some() { Outcome::Placed } else { refusal(reasons) },
        fit: chosen,
        rotation,
        candidates,
        rejections: first.iter().map(|(site, objection)| objection.against(site)).collect(),
        other_rejections,
    }
}

/// The sums are checked again with the cluster's own overhead and daemons, since a hold that has
/// lost its node shows only there.
fn fit_on(site: &ClusterEntry, request: &Request<'_>) -> Result<Fit, String> {
    let room = fresh_room(site, request.now).map_err(|objection| objection.to_string())?;
    let workload = request.workload;
    let demand = workload.demand.with_overhead(workload.overhead_on(&site.cluster));
    let fit = fit(room, demand.components(), &Incumbents::default())?;
    let total = demand.with_daemons_on(&fit.assignments).total();
    room.total_free.lacks(&total).map_or(Ok(fit), |resource| {
        let (needed, free) = (total.get(resource), room.total_free.get(resource).max(0));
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
