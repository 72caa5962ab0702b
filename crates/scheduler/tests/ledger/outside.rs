//! Runs fits and settlements outside the ledger, as a leader does on a large cluster, and brings
//! each back whenever the test says.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_model::allocation::Workload;
use berth_model::observation::{Outline, ReportBody, ReportVersion};
use berth_model::*;
use berth_scheduler::{Deferral, Ledger, Preparation, Resize, Scheduled, Settled, Wait};

use crate::fleet::*;

type Step = Box<dyn Fn(&mut Ledger, Timestamp) -> Result<Scheduled, Error>>;

/// A call, between its attempts.
pub struct Call {
    step: Step,
    preparation: Preparation,
    wait: Option<Wait>,
    pub deferrals: Vec<Deferral>,
}

impl Call {
    fn new(step: Step) -> Self {
        Self { step, preparation: Preparation::default(), wait: None, deferrals: Vec::new() }
    }

    pub fn allocate(workload: Workload) -> Self {
        let workload = Arc::new(workload);
        Self::new(Box::new(move |ledger, now| ledger.allocate(Arc::clone(&workload).into(), now)))
    }

    pub fn resize(id: AllocationId, resize: Resize) -> Self {
        Self::new(Box::new(move |ledger, now| ledger.resize(id, resize.clone(), false, now)))
    }

    /// `None` if it needs another. It takes a turn at its second conflict.
    pub fn attempt(&mut self, fleet: &mut Fleet) -> Option<Result<Scheduled, Error>> {
        let (Fleet { ledger, now, .. }, preparation) = (fleet, &mut self.preparation);
        if self.wait.as_ref().is_some_and(|wait| !ledger.is_over(wait)) {
            return None;
        }
        let outcome = ledger.attempt(preparation.clone(), |ledger| (self.step)(ledger, *now));
        assert_eq!(ledger.audit(), [""; 0]);
        (preparation.rehearsal, preparation.turn) = (None, None);
        let deferral = match outcome {
            Ok(result) => return Some(result),
            Err(deferral) => deferral,
        };
        self.wait = match &deferral {
            Deferral::Wait(wait) => Some(wait.clone()),
            Deferral::Conflict(cluster) if self.deferrals.contains(&deferral) => {
                ledger.take_turn(cluster).map(|turn| preparation.turn = Some(turn)).err()
            }
            _ => None,
        };
        preparation.has_waited_for_room |= matches!(self.wait, Some(Wait::Room { .. }));
        if self.wait.is_none() {
            preparation.rehearsal =
                ledger.snapshot().rehearse(None, |it| (self.step)(it, *now)).map(Arc::new);
        }
        self.deferrals.push(deferral);
        None
    }
}

/// The settlements that are under way, and a prober that sends changes.
#[derive(Default)]
pub struct Outside {
    pub settled: Vec<Settled>,
    sent: BTreeMap<String, (ReportVersion, Outline)>,
}

impl Outside {
    /// From now on the ledger has no time for a fit or a settlement of its own.
    pub fn of(fleet: &mut Fleet) -> Self {
        let mut outside = Self::default();
        fleet.restart_with(0);
        outside.observe_all(fleet);
        outside
    }

    pub fn report(&mut self, fleet: &mut Fleet, cluster: &str) {
        let report = self.next_report(fleet, cluster);
        fleet.deliver(report);
        self.begin(fleet);
    }

    pub fn next_report(&mut self, fleet: &mut Fleet, cluster: &str) -> observation::Report {
        let (id, seen) =
            (fleet.ledger.cluster(&name(cluster)).unwrap().id, &fleet.clusters[cluster]);
        let is_asked = fleet.ledger.clusters_to_observe().contains(&id);
        let (body, outline) = match self.sent.remove(cluster).filter(|_| !is_asked) {
            Some((base, outline)) => {
                let (changes, outline) = outline.changes_to(seen);
                (ReportBody::Changed(base, changes.into()), outline)
            }
            None => (ReportBody::Observed(seen.clone().into()), Outline::of(seen)),
        };
        let report = fleet.report(cluster, body);
        self.sent.insert(cluster.into(), (report.version, outline));
        report
    }

    pub fn begin(&mut self, fleet: &mut Fleet) {
        self.settled
            .extend(fleet.ledger.take_settlements(fleet.now).into_iter().map(|it| it.run()));
    }

    pub fn finish(&mut self, fleet: &mut Fleet, which: usize) {
        fleet.ledger.finish_settlement(self.settled.remove(which), fleet.now);
        assert_eq!(fleet.ledger.audit(), [""; 0]);
        self.begin(fleet);
    }

    /// Returns how many there were.
    pub fn finish_all(&mut self, fleet: &mut Fleet) -> usize {
        self.begin(fleet);
        let is_done = |_: &usize| {
            self.settled.is_empty() || {
                self.finish(fleet, 0);
                false
            }
        };
        (0..50).find(is_done).expect("the settlements have no end")
    }

    pub fn observe_all(&mut self, fleet: &mut Fleet) {
        fleet.clusters.clone().keys().for_each(|cluster| self.report(fleet, cluster));
        self.finish_all(fleet);
    }

    /// With nothing else going on.
    pub fn complete(&mut self, fleet: &mut Fleet, call: &mut Call) -> Scheduled {
        let attempt = |_| {
            let result = call.attempt(fleet);
            self.finish_all(fleet);
            result
        };
        (0..10).find_map(attempt).expect("the call has no end").unwrap()
    }

    pub fn allocate(&mut self, fleet: &mut Fleet, workload: Workload) -> Option<AllocationId> {
        self.complete(fleet, &mut Call::allocate(workload)).decision.allocation
    }
}
