//! The hard reasons to pass a cluster over that need no look at its nodes.

use std::fmt;
use std::time::Duration;

use berth_model::allocation::Workload;
use berth_model::cluster::{Cluster, ClusterState};
use berth_model::decision::{Rejection, RejectionReason};
use berth_model::health::NodeCount;
use berth_model::placement::PlacementKey;
use berth_model::pool::{Fraction, Pool};
use berth_model::{
    Bytes, ClusterName, PoolName, Requirement, Resource, SpreadGroup, Timestamp, Utilisation,
};

use super::{Query, Scope, Summary};
use crate::capacity::Capacity;
use crate::cluster_entry::{ClusterEntry, ObservedState};
use crate::work::WORK_LIMIT;

/// How full a cluster may be and still take a new allocation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Thresholds {
    pub cpu: Fraction,
    pub memory: Fraction,
    pub pods: Fraction,
}

impl Thresholds {
    pub fn all(threshold: Fraction) -> Self {
        Self { cpu: threshold, memory: threshold, pods: threshold }
    }

    /// A pool's own, or else these.
    pub(crate) fn within(self, pool: Option<&Pool>) -> Self {
        pool.and_then(|pool| pool.settings.admission_threshold).map_or(self, Self::all)
    }

    pub(crate) fn reached_by(self, used: Utilisation) -> Option<FilterFailure<'static>> {
        let all = [
            ("cpu", used.cpu, self.cpu),
            ("memory", used.memory, self.memory),
            ("pod", used.pods, self.pods),
        ];
        let (resource, used, threshold) =
            all.into_iter().find(|(_, used, most)| *used >= most.get())?;
        Some(FilterFailure::OverThreshold { resource, used, threshold })
    }
}

/// A rejection whose sentence is written only if it is going to be listed.
pub(crate) enum FilterFailure<'a> {
    CannotPlaceAgain(&'a str),
    NotInPool(&'a PoolName),
    Excluded,
    FailedHere,
    Leaving,
    MakingWay,
    Barred(&'a str),
    RecentlyLeft(&'a str),
    MeantFor(&'a str, &'a ClusterName),
    NoDomain(&'a str),
    SameDomain {
        key: &'a str,
        with: &'a ClusterName,
    },
    Selector(&'a Requirement),
    SpreadGroup(&'a SpreadGroup),
    NotActive(ClusterState),
    GateClosed {
        gate: &'a str,
        why: &'a str,
    },
    ProbeFailed(&'a str),
    Unhealthy,
    AddonDown(&'a str),
    NeverObserved,
    Stale(Duration),
    CatchingUp,
    TooFewReady {
        nodes: NodeCount,
        wanted: Fraction,
    },
    NoUsableNode,
    OverThreshold {
        resource: &'static str,
        used: f64,
        threshold: Fraction,
    },
    Storage {
        needed: Bytes,
        free: Bytes,
    },
    Short {
        resource: Resource<'a>,
        needed: i64,
        free: i64,
    },
    /// With the place of the component that it is about.
    Misfit(usize, String),
    /// For this placement, of this priority.
    SavedRoom(PlacementKey, i32),
    NotAdmitted(String),
    NamespaceQuota(String),
    NotChecked(String),
    DryRunRefused(&'a str),
    DryRunFailed(&'a str),
    NotAsked,
    WorkLimit,
}

/// Passes a cluster that nothing but node fit can still rule out. For most requests, it reads the
/// entry only to explain a failure.
pub(crate) fn admit<'a>(
    entry: &'a ClusterEntry,
    summary: &Summary,
    query: &'a Query<'_>,
) -> Result<(), FilterFailure<'a>> {
    check_wanted(entry, query)?;
    if !summary.is_surely_open(query.now) {
        check_open(entry, query.now)?;
    }
    check_capacity(entry, summary, query)?;
    query.verification.map_or(Ok(()), |it| it.check(&entry.cluster.name))
}

/// Passes a cluster that the workload may use, whatever its state.
pub(crate) fn check_bounds<'a>(
    cluster: &Cluster,
    scope: Scope<'a>,
    workload: &'a Workload,
) -> Result<(), FilterFailure<'a>> {
    match scope {
        Scope::Nobody(why) => return Err(FilterFailure::CannotPlaceAgain(why)),
        Scope::Pool(pool) if !pool.settings.clusters.contains(&cluster.name) => {
            return Err(FilterFailure::NotInPool(&pool.name));
        }
        Scope::Pool(_) | Scope::Fleet => {}
    }
    if workload.exclude_clusters.contains(&cluster.name) {
        return Err(FilterFailure::Excluded);
    }
    workload
        .cluster_selector
        .unmet(|key| cluster.label(key))
        .map(FilterFailure::Selector)
        .map_or(Ok(()), Err)
}

fn check_wanted<'a>(
    entry: &'a ClusterEntry,
    query: &'a Query<'_>,
) -> Result<(), FilterFailure<'a>> {
    let (cluster, workload) = (&entry.cluster, query.workload);
    check_bounds(cluster, query.scope, workload)?;
    if workload.failed_clusters.contains(&cluster.name) {
        return Err(FilterFailure::FailedHere);
    }
    if query.leaving == Some(&cluster.name) {
        return Err(FilterFailure::Leaving);
    }
    if query.making_way_on.contains(&&cluster.name) {
        return Err(FilterFailure::MakingWay);
    }
    query.siblings.map_or(Ok(()), |it| it.check(entry, query.now))?;
    match workload.spread_group.as_ref().zip(query.spread_over) {
        Some((group, taken)) if taken.contains(&cluster.name) => {
            Err(FilterFailure::SpreadGroup(group))
        }
        _ => Ok(()),
    }
}

pub(crate) fn check_open(entry: &ClusterEntry, now: Timestamp) -> Result<(), FilterFailure<'_>> {
    if !entry.cluster.is_active() {
        return Err(FilterFailure::NotActive(entry.cluster.settings.state));
    }
    if let Some((gate, why)) = entry.cluster.closed_gates.first_key_value() {
        return Err(FilterFailure::GateClosed { gate, why });
    }
    if let Some(last) = entry.recent_report(now) {
        if let Some(cause) = &last.failure {
            return Err(FilterFailure::ProbeFailed(cause));
        }
        if let Some(why) = last.results.as_ref().and_then(|results| results.stop.as_deref()) {
            return Err(FilterFailure::AddonDown(why));
        }
    }
    fresh_capacity(entry, now).map(drop)
}

pub(crate) fn fresh_capacity(
    entry: &ClusterEntry,
    now: Timestamp,
) -> Result<&Capacity, FilterFailure<'static>> {
    let observed = entry.observed.as_ref().ok_or(FilterFailure::NeverObserved)?;
    if observed.is_stale(now) {
        return Err(FilterFailure::Stale(now.since(observed.time)));
    }
    if observed.backlog.closes_cluster {
        return Err(FilterFailure::CatchingUp);
    }
    Ok(&observed.capacity)
}

fn check_capacity<'a>(
    entry: &ClusterEntry,
    summary: &Summary,
    query: &'a Query<'_>,
) -> Result<(), FilterFailure<'a>> {
    let pool = query.scope.pool().map(|pool| &pool.settings);
    let wanted =
        pool.and_then(|pool| pool.min_ready_fraction).unwrap_or(Fraction::DEFAULT_MIN_READY);
    if summary.ready_share < wanted.get() {
        let nodes = fresh_capacity(entry, query.now)?.node_count;
        return Err(FilterFailure::TooFewReady { nodes, wanted });
    }
    if query.tolerates_cordon {
        let capacity = fresh_capacity(entry, query.now)?;
        // The sums leave cordoned nodes out, so only the nodes themselves can say.
        if capacity.has_cordoned_node {
            check_storage(summary, query)?;
            return if summary.has_usable_node { check_thresholds(summary, query) } else { Ok(()) };
        }
    }
    if !summary.has_usable_node {
        return Err(FilterFailure::NoUsableNode);
    }
    let short = |resource| {
        let (needed, free) = (query.total.get(resource), summary.free.get(resource).max(0));
        FilterFailure::Short { resource, needed, free }
    };
    let verdict = check_thresholds(summary, query).and_then(|()| check_storage(summary, query));
    let verdict =
        verdict.and_then(|()| summary.free.lacks(&query.total).map(short).map_or(Ok(()), Err));
    // What the cluster does not have at all comes before what is only taken for now.
    verdict.map_err(|failure| {
        let Some(ObservedState { capacity, .. }) = &entry.observed else { return failure };
        let is_absent = |it: &Resource<'_>| capacity.total_allocatable.get(*it) == 0;
        let absent = query.total.amounts().map(|(resource, _)| resource).find(is_absent);
        absent.or_else(|| capacity.total_allocatable.lacks(&query.total)).map_or(failure, short)
    })
}

fn check_thresholds<'a>(summary: &Summary, query: &Query<'_>) -> Result<(), FilterFailure<'a>> {
    query.thresholds.within(query.scope.pool()).reached_by(summary.utilisation).map_or(Ok(()), Err)
}

fn check_storage<'a>(summary: &Summary, query: &Query<'_>) -> Result<(), FilterFailure<'a>> {
    let short = summary.free_storage.filter(|free| *free < query.storage);
    short.map_or(Ok(()), |free| Err(FilterFailure::Storage { needed: query.storage, free }))
}

impl FilterFailure<'_> {
    pub(crate) fn reason(&self) -> RejectionReason {
        match self {
            Self::CannotPlaceAgain(_) => RejectionReason::CannotPlaceAgain,
            Self::NotInPool(_) => RejectionReason::NotInPool,
            Self::Excluded
            | Self::FailedHere
            | Self::Leaving
            | Self::MakingWay
            | Self::Barred(_)
            | Self::MeantFor(..) => RejectionReason::Excluded,
            Self::NoDomain(_) | Self::SameDomain { .. } => RejectionReason::SpreadBy,
            Self::RecentlyLeft(_) => RejectionReason::RecentlyLeft,
            Self::Selector(_) => RejectionReason::SelectorMismatch,
            Self::SpreadGroup(_) => RejectionReason::SpreadGroup,
            Self::NotActive(_) => RejectionReason::NotActive,
            Self::GateClosed { .. } => RejectionReason::GateClosed,
            Self::ProbeFailed(_) | Self::Unhealthy => RejectionReason::ProbeFailed,
            Self::AddonDown(_) => RejectionReason::AddonDown,
            Self::NeverObserved | Self::Stale(_) | Self::CatchingUp => {
                RejectionReason::ObservationStale
            }
            Self::TooFewReady { .. } | Self::NoUsableNode => RejectionReason::NodesNotReady,
            Self::OverThreshold { .. } => RejectionReason::OverThreshold,
            Self::Storage { .. } => RejectionReason::InsufficientStorage,
            Self::Short { .. } => RejectionReason::InsufficientResources,
            Self::Misfit(..) => RejectionReason::NoNodeFits,
            Self::SavedRoom(..) => RejectionReason::SavedRoom,
            Self::NotAdmitted(_) => RejectionReason::NotAdmitted,
            Self::NamespaceQuota(_) => RejectionReason::NamespaceQuota,
            Self::NotChecked(_) => RejectionReason::NotChecked,
            Self::DryRunRefused(_) => RejectionReason::DryRunRefused,
            Self::DryRunFailed(_) => RejectionReason::DryRunFailed,
            Self::NotAsked => RejectionReason::NotAsked,
            Self::WorkLimit => RejectionReason::WorkLimit,
        }
    }

    pub(crate) fn against(&self, entry: &ClusterEntry) -> Rejection {
        let cluster = entry.cluster.name.clone();
        let saved_for = if let Self::SavedRoom(key, _) = self { Some(key.clone()) } else { None };
        Rejection { cluster, reason: self.reason(), message: self.to_string(), saved_for }
    }
}

fn percent(share: f64) -> String {
    format!("{}%", (share * 1000.0).round() / 10.0)
}

impl fmt::Display for FilterFailure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CannotPlaceAgain(why)
            | Self::AddonDown(why)
            | Self::Barred(why)
            | Self::RecentlyLeft(why) => f.write_str(why),
            Self::NotInPool(pool) => write!(f, "it is not in pool {pool}"),
            Self::Excluded => f.write_str("the request excludes it"),
            Self::FailedHere => f.write_str("this workload has failed there"),
            Self::Leaving => f.write_str("it has the allocation that is to be replaced"),
            Self::MakingWay => f.write_str("it was preempted there, and its pods have not gone"),
            Self::MeantFor(what, cluster) => write!(f, "{what} {cluster}"),
            Self::NoDomain(key) => write!(f, "it has no {key}, by which the placement is spread"),
            Self::SameDomain { key, with } => write!(f, "it has the same {key} as {with}"),
            Self::Unhealthy => f.write_str("it is unhealthy, or has yet to recover"),
            Self::SavedRoom(_, priority) => write!(
                f,
                "it could take room that is saved for a waiting placement of priority {priority}"
            ),
            Self::Selector(requirement) => {
                write!(f, "it does not match the selector {requirement}")
            }
            Self::SpreadGroup(group) => write!(f, "it has an allocation of spread group {group}"),
            Self::NotActive(state) => write!(f, "its state is {state}"),
            Self::GateClosed { gate, why } => write!(f, "the gate {gate} is closed: {why}"),
            Self::ProbeFailed(cause) => write!(f, "its last probe failed: {cause}"),
            Self::NeverObserved => f.write_str("no prober has sent an observation of it yet"),
            Self::CatchingUp => {
                f.write_str("thousands of its holds have changed, and are being stored")
            }
            Self::Stale(age) => write!(f, "its observation is {} s old", age.as_secs()),
            Self::TooFewReady { nodes: NodeCount { ready, total }, wanted } => {
                write!(
                    f,
                    "{ready} of {total} nodes are ready, and {} must be",
                    percent(wanted.get())
                )
            }
            Self::NoUsableNode => f.write_str("it has no node that is ready and not cordoned"),
            Self::OverThreshold { resource, used, threshold } => write!(
                f,
                "{resource} utilisation is {}, and the threshold is {}",
                percent(*used),
                percent(threshold.get()),
            ),
            Self::Storage { needed, free } => {
                write!(
                    f,
                    "short of storage ({} needed, {} free)",
                    needed.readable(),
                    free.readable()
                )
            }
            Self::Short { resource, needed, free } => write!(
                f,
                "short of {resource} ({} needed, {} free)",
                resource.readable(*needed),
                resource.readable(*free),
            ),
            Self::Misfit(_, sentence)
            | Self::NotAdmitted(sentence)
            | Self::NamespaceQuota(sentence) => f.write_str(sentence),
            Self::NotChecked(warning) => write!(f, "the request is strict: {warning}"),
            Self::DryRunRefused(why) => write!(f, "in a dry run, {why}"),
            Self::DryRunFailed(why) => write!(f, "its dry run failed: {why}"),
            Self::NotAsked => f.write_str("the call reached its limit of dry runs before its turn"),
            Self::WorkLimit => write!(
                f,
                "checking the request there takes more than its share of the work limit of {} million \
                 steps: give it fewer components, replicas or scheduling rules",
                WORK_LIMIT / 1_000_000,
            ),
        }
    }
}
