//! What clusters' API servers have said of a request in dry runs, and which are worth asking.

use std::collections::{BTreeMap, BTreeSet};

use berth_model::allocation::Workload;
use berth_model::decision::Warning;
use berth_model::demand::{Component, Demand, Taint, TaintEffect, Toleration};
use berth_model::{ClusterName, Resources};

use super::{FilterFailure, Query, TAINTED, fit_as_given, fresh_capacity};
use crate::cluster_entry::ClusterEntry;

/// A cluster may give every node a taint of its own.
const MAX_TAINTS: usize = 32;

/// The answers so far, for a request that is to be verified.
#[derive(Clone, Debug, Default)]
pub struct Verification {
    pub answers: BTreeMap<ClusterName, Answer>,
    /// Whether no further cluster may be asked.
    pub is_closed: bool,
}

#[derive(Clone, Debug)]
pub enum Answer {
    Accepted(Acceptance),
    /// With the server's reason.
    Refused(String),
    /// It gave no verdict, for this reason.
    Failed(String),
}

#[derive(Clone, Debug)]
pub struct Acceptance {
    /// With the pods as the server changed them.
    pub demand: Demand,
    /// What it changed, and what it could not be asked.
    pub warnings: Vec<Warning>,
    /// Why, for each component whose pod it could not be asked about.
    pub unasked_pods: BTreeMap<usize, String>,
}

impl Acceptance {
    /// A pod overhead is a guess at sidecars, so it gives way where the real ones are known.
    pub(crate) fn workload(&self, declared: &Workload) -> Workload {
        let pods = || self.demand.components().iter().filter(|it| it.expects_pods());
        let has_sidecars = pods().all(|it| it.verified().is_some())
            && pods().filter_map(Component::verified).any(|it| !it.sidecars.is_empty());
        let pod_overhead = has_sidecars.then(Resources::default).or(declared.pod_overhead.clone());
        Workload { demand: self.demand.clone(), pod_overhead, ..declared.clone() }
    }
}

impl Verification {
    pub(crate) fn acceptance(&self, cluster: &ClusterName) -> Option<&Acceptance> {
        match self.answers.get(cluster)? {
            Answer::Accepted(acceptance) => Some(acceptance),
            Answer::Refused(_) | Answer::Failed(_) => None,
        }
    }

    pub(crate) fn may_ask(&self, cluster: &ClusterName) -> bool {
        !self.is_closed && !self.answers.contains_key(cluster)
    }

    /// Passes a cluster that has accepted the request, or may yet.
    pub(super) fn check(&self, cluster: &ClusterName) -> Result<(), FilterFailure<'_>> {
        match self.answers.get(cluster) {
            Some(Answer::Refused(why)) => Err(FilterFailure::DryRunRefused(why)),
            Some(Answer::Failed(why)) => Err(FilterFailure::DryRunFailed(why)),
            None if self.is_closed => Err(FilterFailure::NotAsked),
            Some(Answer::Accepted(_)) | None => Ok(()),
        }
    }
}

/// Whether the workload would fit if admission gave its pods every toleration.
pub(super) fn lacks_only_tolerations(entry: &ClusterEntry, query: &Query<'_>) -> bool {
    missing_toleration(entry, query, |_, _| true).is_some()
}

/// Adds to each failure that ExtendedResourceToleration would lift, unless the cluster has been asked.
pub(super) fn note_taints<'f, 'a: 'f>(
    failures: impl Iterator<Item = &'f mut (&'a ClusterEntry, FilterFailure<'a>)>,
    query: &Query<'_>,
) -> Vec<Warning> {
    let is_named_after_request = |component: &Component, taint: &Taint| {
        taint.effect == TaintEffect::NoSchedule
            && component.requests.extended().any(|(name, _)| name.as_str() == taint.key)
    };
    let has_extended = query.total.extended().any(|(name, _)| name.as_str().contains('/'));
    let notes = failures.take_while(|_| has_extended).filter_map(|(entry, failure)| {
        let (cluster, FilterFailure::Misfit(component, sentence)) = (&entry.cluster.name, failure)
        else {
            return None;
        };
        let acceptance = query.verification.and_then(|it| it.acceptance(cluster));
        let unasked = match acceptance {
            Some(acceptance) => Some(acceptance.unasked_pods.get(component)?.clone()),
            None => None,
        };
        let taint =
            query.work.with_half(|| missing_toleration(entry, query, is_named_after_request))??;
        *sentence += &format!("; an admission plugin may tolerate the taint {taint}");
        Some(Warning::TaintMayBeTolerated { cluster: cluster.clone(), taint, unasked })
    });
    notes.take(TAINTED).collect()
}

/// The key of one of the taints that `may_tolerate` passes, if tolerating those makes it fit.
fn missing_toleration(
    entry: &ClusterEntry,
    query: &Query<'_>,
    may_tolerate: impl Fn(&Component, &Taint) -> bool,
) -> Option<String> {
    let node_set = &fresh_capacity(entry, query.now).ok()?.node_set;
    let (mut demand, mut first) = (None, None);
    for (index, component) in query.workload.demand.components().iter().enumerate() {
        // Those of Kubernetes' own say that a node is unfit. A DaemonSet's nodes are chosen earlier.
        let is_wanted = |taint: &&Taint| {
            may_tolerate(component, taint)
                && !(component.is_daemon || taint.key.starts_with("node.kubernetes.io/"))
        };
        query.work.spend(node_set.len()).then_some(())?;
        let taints = node_set.iter().flat_map(|node| component.rules.untolerated_taints(node));
        let keys: BTreeSet<_> = taints.filter(is_wanted).map(|taint| &taint.key).collect();
        for key in keys.into_iter().take(MAX_TAINTS) {
            let demand = demand.get_or_insert_with(|| query.workload.demand.clone());
            let toleration = Toleration { key: Some(key.clone()), value: None, effect: None };
            demand.component_mut(index).rules.tolerate(toleration);
            first.get_or_insert(key);
        }
    }
    let workload = &Workload { demand: demand?, is_strict: false, ..query.workload.clone() };
    fit_as_given(entry, &Query { workload, ..query.clone() }, &[]).ok().and(first.cloned())
}
