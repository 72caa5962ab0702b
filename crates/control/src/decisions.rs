//! The decision log: concluding a decision, counting it, and reading it back.

use std::sync::Arc;
use std::time::Duration;

use berth_model::allocation::Allocation;
use berth_model::decision::{Action, Decision, Outcome, RejectionReason};
use berth_model::pool::Strategy;
use berth_model::{AllocationId, ClusterName, DecisionId, Error, Reason};
use berth_scheduler::Scheduled;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Histogram};

use crate::allocate::Placed;
use crate::leader::LeaderState;
use crate::messages::{self, RecordedDecision};
use crate::{Audience, Control, Result};

/// In seconds, up to a day.
const WAIT_BUCKETS: [f64; 10] =
    [1.0, 10.0, 60.0, 300.0, 900.0, 1800.0, 3600.0, 10_800.0, 21_600.0, 86_400.0];

/// What the metrics need of a decision, once its step has ended.
pub(crate) struct Tally {
    outcome: Outcome,
    strategy: Strategy,
    closest: Option<RejectionReason>,
    placed_on: Option<ClusterName>,
    victims: usize,
}

impl Tally {
    pub(crate) fn of(decision: &Decision) -> Self {
        Self {
            outcome: decision.outcome,
            strategy: decision.strategy,
            closest: decision.rejections.first().map(|rejection| rejection.reason),
            placed_on: decision.cluster().filter(|_| decision.action == Action::Place).cloned(),
            victims: decision.victims.len(),
        }
    }

    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self.outcome, Outcome::Refused | Outcome::Unavailable)
    }
}

pub(crate) struct DecisionMetrics {
    decisions: Counter<u64>,
    refusals: Counter<u64>,
    placements: Counter<u64>,
    preemptions: Counter<u64>,
    waits: Histogram<f64>,
}

impl DecisionMetrics {
    pub(crate) fn new() -> Self {
        let meter = opentelemetry::global::meter("berth");
        let counter = |name, text| meter.u64_counter(name).with_description(text).build();
        let decisions =
            counter("berth.decisions", "Placements and refusals, by outcome and strategy");
        let refusals = counter("berth.refusals", "Refusals, by the closest cluster's reason");
        let placements = counter("berth.cluster.placements", "Allocations placed on a cluster");
        // A series that begins at one would hide the first refusal of its kind from a rate.
        for reason in messages::rejection_reasons() {
            refusals.add(0, &[KeyValue::new("reason", messages::reason_name(reason))]);
        }
        let preemptions =
            counter("berth.preemptions", "Placements that lost a cluster to a higher priority");
        preemptions.add(0, &[]);
        let waits = (meter.f64_histogram("berth.queue.wait").with_unit("s"))
            .with_description("How long placements waited until they were admitted")
            .with_boundaries(WAIT_BUCKETS.into())
            .build();
        Self { decisions, refusals, placements, preemptions, waits }
    }

    pub(crate) fn count_wait(&self, waited: Duration) {
        self.waits.record(waited.as_secs_f64(), &[]);
    }

    pub(crate) fn count(&self, tally: Tally) {
        let outcome = KeyValue::new("outcome", <&str>::from(tally.outcome));
        self.decisions.add(1, &[outcome, KeyValue::new("strategy", <&str>::from(tally.strategy))]);
        if tally.is_refusal() {
            self.refusals.add(1, &[KeyValue::new("reason", messages::reason_name(tally.closest))]);
        } else if let Some(cluster) = tally.placed_on {
            self.placements.add(1, &[KeyValue::new("cluster", cluster.as_str().to_owned())]);
        } else if tally.victims > 0 {
            self.preemptions.add(tally.victims as u64, &[]);
        }
    }
}

impl LeaderState {
    /// Records a decision, and fails if it is a refusal.
    pub(crate) fn conclude(&mut self, scheduled: Scheduled, audience: &Audience) -> Result<Placed> {
        let Scheduled { mut decision, allocation, .. } = scheduled;
        let recorded = Box::new(self.record(&decision));
        decision.name_waiters(|tenant| audience.may_know(tenant));
        let refusal = || decision.refusal().unwrap_or(Error::new(Reason::Internal, "no outcome"));
        Ok(Placed { allocation: allocation.ok_or_else(refusal)?, decision: recorded })
    }
}

impl Control {
    pub async fn decision(&self, id: DecisionId) -> Result<RecordedDecision> {
        let missing = || Error::new(Reason::DecisionNotFound, format!("there is no decision {id}"));
        messages::decode(&self.store.decision(id).await?.ok_or_else(missing)?, "decision")
    }

    /// Adds what has since become of their allocations.
    pub async fn bring_up_to_date(&self, decisions: &mut [RecordedDecision]) -> Result<()> {
        let allocation = |it: &RecordedDecision| it.allocation_id.parse::<AllocationId>().ok();
        let ids: Vec<_> = decisions.iter().filter_map(allocation).collect();
        let aftermaths = self.store.aftermaths(&ids).await?;
        for decision in decisions {
            if let Some(aftermath) = allocation(decision).and_then(|id| aftermaths.get(&id)) {
                messages::add_aftermath(decision, aftermath);
            }
        }
        Ok(())
    }

    /// A live allocation can outlast the decision that placed it, of which only the id is then left.
    pub async fn with_decision(&self, allocation: Arc<Allocation>) -> Result<Placed> {
        let stored = self.store.decision(allocation.decision).await?.unwrap_or_default();
        let id = allocation.decision.to_string();
        let decision = Box::new(RecordedDecision { id, ..messages::decode(&stored, "decision")? });
        Ok(Placed { allocation, decision })
    }
}
