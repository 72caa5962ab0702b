//! Draining and deleting a cluster, which both find its allocations a place elsewhere.

use berth_model::decision::Decision;
use berth_model::{AtField, ClusterName, Error};
use berth_proto::v1;
use berth_scheduler::Reassignment;
use berth_store::OperationFilter;

use super::decisions::DecisionLog;
use super::layer::Caller;
use super::{Api, parse, render};
use crate::leader::Desk;

fn reassignment(moved: &Reassignment) -> v1::Reassignment {
    let Reassignment { old, replacement, decision } = moved;
    let earlier = replacement.as_ref().map(|replacement| replacement.decision);
    let outcome = decision.as_ref().map_or(v1::Outcome::Placed, |decision| decision.outcome.into());
    v1::Reassignment {
        allocation: Some(render::allocation(old)),
        replacement: replacement.as_deref().map(render::allocation),
        decision_id: render::text(decision.as_ref().map_or(earlier, |decision| decision.id)),
        outcome: outcome.into(),
        message: render::text(decision.as_ref().and_then(Decision::refusal)),
    }
}

/// What was made in a trial is shown without its ids.
fn foreseen(mut moved: Reassignment) -> v1::Reassignment {
    let Some(decision) = &mut moved.decision else { return reassignment(&moved) };
    decision.id = None;
    let replacement = render::prospect(decision);
    let mut shown = v1::Reassignment { replacement, ..reassignment(&moved) };
    shown.allocation.iter_mut().for_each(|old| old.replaced_by.clear());
    shown
}

fn record(
    log: &DecisionLog,
    desk: &mut Desk,
    moved: &[Reassignment],
    caller: Caller,
) -> Vec<v1::Reassignment> {
    for decision in moved.iter().filter_map(|moved| moved.decision.as_ref()) {
        log.record(desk, decision, caller);
    }
    moved.iter().map(reassignment).collect()
}

impl Api {
    pub(super) async fn drain(
        &self,
        request: v1::DrainClusterRequest,
        caller: Caller,
    ) -> Result<v1::DrainClusterResponse, Error> {
        let ticket = parse::ticket("DrainCluster", &request.request_id, &request)?;
        let name: ClusterName = request.name.parse().at("name")?;
        let ttl = parse::hold_ttl(request.hold_ttl)?.unwrap_or_default();
        let environments = self.environments_on(name.clone()).await?;
        if request.dry_run {
            let plan = move |desk: &mut Desk, now| {
                desk.ledger.trial(|ledger| ledger.drain_cluster(&name, ttl, now))
            };
            let reassignments = self.leader.place(plan).await?.into_iter().map(foreseen).collect();
            return Ok(v1::DrainClusterResponse { reassignments, environments });
        }
        let log = self.decisions.clone();
        let drain = move |desk: &mut Desk, now| {
            desk.once(ticket, now, |desk| {
                let moved = desk.ledger.drain_cluster(&name, ttl, now)?;
                let reassignments = record(&log, desk, &moved, caller);
                Ok(v1::DrainClusterResponse { reassignments, environments })
            })
        };
        let reply = self.leader.place(drain).await?;
        tracing::info!(cluster = %request.name, allocations = reply.reassignments.len(), "drained");
        Ok(reply)
    }

    pub(super) async fn delete(
        &self,
        request: v1::DeleteClusterRequest,
        caller: Caller,
    ) -> Result<v1::DeleteClusterResponse, Error> {
        let ticket = parse::ticket("DeleteCluster", &request.request_id, &request)?;
        let (name, log): (ClusterName, _) =
            (request.name.parse().at("name")?, self.decisions.clone());
        let filter = OperationFilter { cluster: Some(name.clone()), ..OperationFilter::default() };
        let cancel = self.store.cancel_operations(&filter);
        let delete = move |desk: &mut Desk, now| {
            desk.once(ticket, now, |desk| {
                let moved =
                    desk.ledger.delete_cluster(&name, &request.etag, request.reassign, now)?;
                desk.write(cancel);
                Ok(v1::DeleteClusterResponse { reassignments: record(&log, desk, &moved, caller) })
            })
        };
        let reply = self.leader.place(delete).await?;
        tracing::info!(cluster = %request.name, allocations = reply.reassignments.len(), "deleted");
        Ok(reply)
    }
}
