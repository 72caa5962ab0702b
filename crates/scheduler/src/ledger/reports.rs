//! Takes in the probers' reports. Those of one cluster merge while they wait for its settlement.

use std::sync::Arc;

use berth_model::observation::{
    Checked, Observation, ObservationChanges, ProbeId, Report, ReportBody, ReportVersion,
};
use berth_model::{ClusterId, ClusterName, Timestamp};

use super::Ledger;
use crate::cluster_entry::{ClusterEntry, LastReport, ObservedState, Results};

/// With more than these waiting, the prober is asked for a whole observation in their place.
const MAX_CHANGES: usize = 64;

/// How a cluster is, given how it was before.
pub(super) struct Sighting {
    /// `None` goes on from the one before.
    pub(super) whole: Option<Arc<Observation>>,
    pub(super) changes: Vec<Arc<ObservationChanges>>,
    pub(super) version: ReportVersion,
    /// When it was last known to be true.
    pub(super) time: Timestamp,
}

impl Sighting {
    pub(super) fn is_new(&self) -> bool {
        self.whole.is_some() || !self.changes.is_empty()
    }
}

/// One or more reports that have been accepted.
pub(super) struct Arrival {
    pub(super) report: LastReport,
    pub(super) needs_observation: bool,
    pub(super) sighting: Option<Sighting>,
}

impl Arrival {
    /// Merges an `earlier` one into it, and returns what is of no more use.
    pub(super) fn follow(&mut self, earlier: Self) -> Option<Sighting> {
        match (earlier.sighting, &mut self.sighting) {
            (earlier, None) => self.sighting = earlier,
            (Some(mut earlier), Some(later)) if later.whole.is_none() => {
                earlier.changes.append(&mut later.changes);
                (later.whole, later.changes) = (earlier.whole, earlier.changes);
            }
            (earlier, Some(_)) => return earlier,
        }
        None
    }
}

impl Ledger {
    /// Greater than every probe id before it.
    pub fn new_probe_id(&mut self) -> ProbeId {
        self.probes += 1;
        ProbeId { epoch: self.config.epoch, serial: self.probes }
    }

    fn unobserved(&self) -> impl Iterator<Item = &ClusterEntry> {
        self.clusters.iter().filter(|entry| entry.needs_observation && entry.cluster.is_probed())
    }

    /// Whether it has taken in a report of every cluster.
    pub fn has_heard_from_all(&self) -> bool {
        self.unobserved().next().is_none()
    }

    /// The clusters whose prober must be asked for an observation.
    pub fn clusters_to_observe(&self) -> Vec<ClusterId> {
        let is_lacking = |entry: &&ClusterEntry| {
            self.arrivals(&entry.cluster.name).next().is_none_or(|latest| latest.needs_observation)
        };
        self.unobserved().filter(is_lacking).map(|entry| entry.cluster.id).collect()
    }

    /// The clusters whose prober has had no request from this leader, as after it took them over.
    pub fn clusters_to_greet(&self) -> Vec<ClusterId> {
        let is_stranger = |entry: &&ClusterEntry| {
            entry.last_report.as_ref().is_some_and(|last| last.answers.epoch != self.config.epoch)
        };
        self.clusters.iter().filter(is_stranger).map(|entry| entry.cluster.id).collect()
    }

    /// Whether waiting longer for the cluster's answer to `probe` is of no use.
    pub fn has_answered(&self, cluster: ClusterId, probe: ProbeId) -> bool {
        let entry = self.clusters.by_id(cluster).filter(|entry| entry.cluster.is_probed());
        entry.is_none_or(|entry| {
            entry.last_report.as_ref().is_some_and(|last| last.answers >= probe)
        })
    }

    pub(super) fn observed(&self, name: &ClusterName) -> Option<&ObservedState> {
        self.clusters.get(name)?.observed.as_ref()
    }

    /// Those that have yet to take effect, newest first.
    fn arrivals(&self, name: &ClusterName) -> impl Iterator<Item = &Arrival> + use<'_> {
        self.inboxes.get(name).into_iter().flat_map(|inbox| inbox.arrivals())
    }

    /// Takes a report, unless it is late, repeated, or older than this leader. On a large cluster it
    /// takes effect only with its [settlement](Self::take_settlements).
    pub fn receive(&mut self, report: Report, now: Timestamp) {
        let Report { cluster, version, answers, made_at, interval, health, body, checked } = report;
        let Some(entry) = self.clusters.by_id(cluster) else { return };
        let name = entry.cluster.name.clone();
        let last = self.arrivals(&name).next().map(|it| &it.report).or(entry.last_report.as_ref());
        if !entry.cluster.is_probed() || last.is_some_and(|last| version <= last.version) {
            return;
        }
        let sighting = self.arrivals(&name).find_map(|it| it.sighting.as_ref());
        let known = sighting.map(|it| it.version).or(entry.observed.as_ref().map(|it| it.version));
        // An earlier leader may have ended a hold on seeing pods that this report lacks.
        if known.is_none() && answers.epoch != self.config.epoch {
            return self.set_field(&name, |entry| &mut entry.needs_observation, true);
        }

        let (time, mut needs_observation, mut failure) = (made_at.min(now), false, None);
        let results = match checked {
            Some(Checked::Found { revision, checks }) => {
                Some(Results { version, revision, stop: checks.placement_stop(), checks })
            }
            Some(Checked::Unchanged(named)) => {
                let results = last.and_then(|last| last.results.clone());
                needs_observation = results.as_ref().is_none_or(|results| results.version != named);
                results
            }
            None => None,
        };
        let has_room = sighting.is_none_or(|it| it.changes.len() < MAX_CHANGES);
        let seen = |whole, changes, version| Some(Sighting { whole, changes, version, time });
        let sighting = match body {
            ReportBody::Observed(whole) => seen(Some(whole), Vec::new(), version),
            ReportBody::Changed(base, changes) if known == Some(base) && has_room => {
                seen(None, vec![changes], version)
            }
            ReportBody::Unchanged(named) if known == Some(named) => seen(None, Vec::new(), named),
            ReportBody::Changed(..) | ReportBody::Unchanged(_) => {
                needs_observation = true;
                None
            }
            ReportBody::Failed(cause) => {
                failure = Some(cause);
                None
            }
        };
        let report = LastReport { version, answers, time, interval, health, failure, results };
        self.deliver(&name, Arrival { report, needs_observation, sighting }, now);
    }

    /// For an arrival whose sighting has been settled, or needs no settling.
    pub(super) fn take_effect(&mut self, name: &ClusterName, arrival: Arrival, now: Timestamp) {
        let Arrival { report, needs_observation, sighting } = arrival;
        sighting
            .into_iter()
            .for_each(|it| self.edit_observed(name, |observed| observed.time = it.time));
        let outage = self.clusters.get(name).map(|it| it.outage.after(report.health.status, now));
        self.set_field(name, |entry| &mut entry.outage, outage.unwrap_or_default());
        self.set_field(name, |entry| &mut entry.last_report, Some(report));
        self.set_field(name, |entry| &mut entry.needs_observation, needs_observation);
        self.mark_staleness(name, now);
    }
}
