//! The decision log: writing to it from the decision loop, and reading it back.

use berth_model::allocation::Allocation;
use berth_model::decision::{Action, Decision, Outcome};
use berth_model::{DecisionId, Error, Reason};
use berth_proto::v1;
use berth_store::DecisionRecord;
use opentelemetry::KeyValue;
use opentelemetry::metrics::Counter;
use prost::Message;

use super::layer::Caller;
use super::paging::Page;
use super::status::Refusal;
use super::{Api, parse, render};
use crate::leader::Desk;

#[derive(Clone)]
pub(super) struct DecisionLog {
    decisions: Counter<u64>,
    refusals: Counter<u64>,
    placements: Counter<u64>,
}

/// Where no cluster was passed over, there was none.
fn reason_label(reason: v1::RejectionReason) -> KeyValue {
    KeyValue::new(
        "reason",
        match reason {
            v1::RejectionReason::Unspecified => "NO_CLUSTER",
            reason => reason.as_str_name().trim_start_matches("REJECTION_REASON_"),
        },
    )
}

impl DecisionLog {
    pub(super) fn new() -> Self {
        let meter = opentelemetry::global::meter("berth");
        let counter = |name, text| meter.u64_counter(name).with_description(text).build();
        let refusals = counter("berth.refusals", "Refusals, by the closest cluster's reason");
        // A series that begins at one would hide the first refusal of its kind from a rate.
        for reason in (0..=u8::MAX.into()).filter_map(|number: i32| number.try_into().ok()) {
            refusals.add(0, &[reason_label(reason)]);
        }
        Self {
            decisions: counter(
                "berth.decisions",
                "Placements and refusals, by outcome and strategy",
            ),
            refusals,
            placements: counter("berth.cluster.placements", "Allocations placed on a cluster"),
        }
    }

    fn count(&self, decision: &Decision, message: &v1::Decision) {
        let outcome = KeyValue::new("outcome", <&str>::from(decision.outcome));
        self.decisions
            .add(1, &[outcome, KeyValue::new("strategy", <&str>::from(decision.strategy))]);
        if decision.outcome != Outcome::Placed {
            let closest = message.rejections.first().map(v1::Rejection::reason);
            self.refusals.add(1, &[reason_label(closest.unwrap_or_default())]);
        } else if let (Action::Place, Some(cluster)) = (decision.action, decision.cluster()) {
            self.placements.add(1, &[KeyValue::new("cluster", cluster.as_str().to_owned())]);
        }
    }

    /// Adds a decision to the next commit, and returns it as it will be read back.
    pub(super) fn record(
        &self,
        desk: &mut Desk,
        decision: &Decision,
        caller: Caller,
    ) -> v1::Decision {
        let message = render::decision(decision, caller);
        if let Some(id) = decision.id {
            desk.store_decision(DecisionRecord::new(id, decision, message.encode_to_vec()));
            self.count(decision, &message);
        }
        message
    }
}

fn decode(body: &[u8]) -> Result<v1::Decision, Error> {
    v1::Decision::decode(body).map_err(|error| {
        Error::new(Reason::Internal, format!("a stored decision cannot be read: {error}"))
    })
}

impl Api {
    pub(super) async fn stored_decision(&self, id: DecisionId) -> Result<v1::Decision, Refusal> {
        let missing = || Error::new(Reason::DecisionNotFound, format!("there is no decision {id}"));
        Ok(decode(&self.store.decision(id).await?.ok_or_else(missing)?)?)
    }

    /// A live allocation can outlast the decision that placed it, of which only the id is then left.
    pub(super) async fn decision_behind(
        &self,
        allocation: &Allocation,
    ) -> Result<v1::Decision, Refusal> {
        let mut decision =
            decode(&self.store.decision(allocation.decision).await?.unwrap_or_default())?;
        decision.id = allocation.decision.to_string();
        Ok(decision)
    }

    pub(super) async fn stored_decisions(
        &self,
        request: v1::ListDecisionsRequest,
    ) -> Result<v1::ListDecisionsResponse, Refusal> {
        let filter =
            parse::filter(&request.cluster, &request.pool, &request.tenant, &request.application)?;
        let outcome = parse::variant::<v1::Outcome>(request.outcome, "outcome")?.known();
        let query = v1::ListDecisionsRequest { page_size: 0, page_token: String::new(), ..request };
        let page = Page::parse(request.page_size, &request.page_token, &query)?;

        let bodies = self.store.decisions(&filter, outcome, page.after, page.limit()).await?;
        let decisions = bodies.iter().map(|body| decode(body)).collect::<Result<Vec<_>, _>>()?;
        let (decisions, next_page_token) = page.fill(decisions, |decision| decision.id.clone());
        Ok(v1::ListDecisionsResponse { decisions, next_page_token })
    }
}
