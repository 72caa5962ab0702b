//! Takes in the probers' reports, and moves allocations on by what they show.

use std::sync::Arc;

use super::Ledger;
use super::settle::{Finding, settle};
use crate::cluster_entry::{LastReport, ObservedState, Results};
use crate::node_set::NodeSet;
use berth_model::allocation::{Allocation, AllocationState};
use berth_model::observation::{Checked, Observation, ProbeId, Report, ReportBody, ReportVersion};
use berth_model::{ClusterId, ClusterName, Timestamp};

impl Ledger {
    /// A request that is later than every one before it.
    pub fn new_ask(&mut self) -> ProbeId {
        self.asks += 1;
        ProbeId { epoch: self.term.epoch, serial: self.asks }
    }

    /// The clusters whose prober must be asked for an observation.
    pub fn clusters_to_ask(&self) -> Vec<ClusterId> {
        let lacking =
            self.sites.iter().filter(|site| site.needs_asking && site.cluster.is_probed());
        lacking.map(|site| site.cluster.id).collect()
    }

    /// Whether waiting longer for the cluster's answer to `ask` is of no use.
    pub fn has_answered(&self, cluster: ClusterId, ask: ProbeId) -> bool {
        let site = self.names.get(&cluster).and_then(|name| self.sites.get(name));
        site.filter(|site| site.cluster.is_probed())
            .is_none_or(|site| site.word.as_ref().is_some_and(|word| word.answers >= ask))
    }

    /// Takes a report, unless it is late, repeated, or older than this leader.
    pub fn receive(&mut self, report: Report, now: Timestamp) {
        let Report { cluster, stamp, answers, made_at, health, body, checked } = report;
        let Some(name) = self.names.get(&cluster).cloned() else { return };
        let Some(site) = self.sites.get_mut(&name).filter(|site| site.cluster.is_probed()) else {
            return;
        };
        if site.word.as_ref().is_some_and(|word| stamp <= word.stamp) {
            return;
        }
        // An earlier leader may have ended a hold on seeing pods that this report lacks.
        if site.sight.is_none() && answers.epoch != self.term.epoch {
            site.needs_asking = true;
            return;
        }

        let time = made_at.min(now);
        let failure = match &body {
            ReportBody::Failed(cause) => Some(cause.clone()),
            ReportBody::Observed(_) | ReportBody::Unchanged(_) => None,
        };
        let mut results = site.word.take().and_then(|word| word.results);
        site.needs_asking = false;
        match checked {
            Some(Checked::Found { revision, checks }) => {
                results = Some(Results { stamp, revision, stop: checks.placement_stop(), checks });
            }
            Some(Checked::Unchanged(named)) => {
                site.needs_asking = results.as_ref().is_none_or(|results| results.stamp != named);
            }
            None => results = None,
        }
        site.word = Some(LastReport { stamp, answers, time, health, failure, results });
        match (body, &mut site.sight) {
            (ReportBody::Failed(_), _) => {}
            (ReportBody::Observed(observation), _) => {
                self.take_in(&name, observation, stamp, time, now)
            }
            (ReportBody::Unchanged(named), Some(sight)) if sight.stamp == named => {
                sight.time = time;
                if sight.due.is_some_and(|due| time > due) {
                    self.settle_again(&name, now);
                }
            }
            (ReportBody::Unchanged(_), _) => site.needs_asking = true,
        }
    }

    /// Offers room that has just come free to the held replicas that lost theirs.
    pub(super) fn house_unhoused(&mut self, name: &ClusterName, now: Timestamp) {
        if self.sight(name).is_some_and(|sight| sight.has_unhoused) {
            self.settle_again(name, now);
        }
    }

    fn sight(&self, name: &ClusterName) -> Option<&ObservedState> {
        self.sites.get(name)?.sight.as_ref()
    }

    pub(super) fn settle_again(&mut self, name: &ClusterName, now: Timestamp) {
        if let Some(&ObservedState { stamp, time, ref room, .. }) = self.sight(name) {
            self.take_in(name, Arc::clone(room.observation()), stamp, time, now);
        }
    }

    /// Replaces a cluster's accounts with those of `observation`, which was true at `time`.
    fn take_in(
        &mut self,
        name: &ClusterName,
        observation: Arc<Observation>,
        stamp: ReportVersion,
        time: Timestamp,
        now: Timestamp,
    ) {
        let Ok(site) = self.site(name) else { return };
        let allocations = self.allocations_on(site);
        let node_set = Arc::new(NodeSet::new(observation, &site.cluster.settings.node_templates));
        let settlement = settle(&node_set, &allocations, time);
        let (room, has_unhoused) = (settlement.room, settlement.has_unhoused);
        let mut sight = ObservedState { stamp, time, room, due: None, has_unhoused };
        for (allocation, finding) in allocations.iter().zip(settlement.findings) {
            if let Some(hold) = &finding.hold {
                sight.look_again_after(hold.expire_time);
            }
            self.follow(allocation, finding, now);
        }
        if let Some(site) = self.sites.get_mut(name) {
            site.sight = Some(sight);
        }
    }

    fn follow(&mut self, old: &Allocation, finding: Finding, now: Timestamp) {
        let state = match old.state {
            AllocationState::Reserved if finding.has_started => AllocationState::Active,
            AllocationState::Reserved if finding.hold.is_none() => AllocationState::Expired,
            AllocationState::Expired if finding.has_started && self.may_return(old) => {
                AllocationState::Active
            }
            state => state,
        };
        if (state, finding.pods, &finding.hold) == (old.state, old.observed_replicas, &old.hold) {
            return;
        }
        self.amend(old, |allocation| {
            allocation.observed_replicas = finding.pods;
            allocation.hold = finding.hold;
            if state == AllocationState::Active {
                (allocation.state, allocation.end_time) = (state, None);
                allocation.message.clear();
            } else if state != old.state {
                allocation.end(state, "no pod appeared before the hold ran out".into(), now);
            }
        });
    }
}
