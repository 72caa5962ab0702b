//! Placements as the API's messages, with no name that the caller may not know.

use berth_model::decision::{Decision, Member, Shortfall};
use berth_model::placement::{
    Loss, LossCause, Nomination, PartState, Placement, PlacementSpec, PlacementState, Victim,
};
use berth_model::{ComponentName, listed};
use berth_proto::{duration, timestamp, v1};
use berth_scheduler::PlacementStatus;

use super::{RecordedDecision, allocation, components, moves, quantities, text, texts, unmade};
use crate::Audience;
use crate::placements::Rehearsed;

const LISTED_NODES: usize = 100;

pub(super) fn saved_room(Nomination { cluster, nodes, .. }: &Nomination) -> v1::SavedRoom {
    let listed = nodes.iter().take(LISTED_NODES);
    v1::SavedRoom {
        cluster: cluster.to_string(),
        nodes: listed
            .map(|(name, need)| v1::SavedNode {
                name: name.to_string(),
                requests: need.quantities(),
            })
            .collect(),
        node_count: nodes.len().try_into().unwrap_or(i32::MAX),
    }
}

pub(super) fn victim(Victim { placement, allocation, priority }: &Victim) -> v1::Victim {
    v1::Victim {
        tenant: text(placement.tenant.as_ref()),
        name: placement.name.to_string(),
        allocation_id: allocation.to_string(),
        priority: *priority,
    }
}

pub(super) fn chosen_clusters(decision: &Decision) -> Vec<v1::ChosenCluster> {
    let share = |(name, count): (&ComponentName, &u32)| (name.to_string(), count.cast_signed());
    let chosen = |Member { cluster, domain, replicas, allocation }: &Member| v1::ChosenCluster {
        cluster: cluster.to_string(),
        domain: text(domain.as_ref()),
        replicas: replicas.iter().map(share).collect(),
        allocation_id: text(decision.id.and(*allocation)),
    };
    decision.members.iter().map(chosen).collect()
}

pub(super) fn shortfall(Shortfall { message, domains }: &Shortfall) -> v1::Shortfall {
    v1::Shortfall { message: message.clone(), domains: domains.clone() }
}

pub fn withhold_victims(decision: &mut RecordedDecision, audience: &Audience) {
    for victim in &mut decision.victims {
        if !audience.may_know(victim.tenant.parse().ok().as_ref()) {
            *victim = v1::Victim { priority: victim.priority, ..v1::Victim::default() };
        }
    }
}

fn spec(spec: &PlacementSpec) -> v1::PlacementSpec {
    let (workload, terms) = (spec.workload(), spec.terms());
    let mut components = components(workload, None);
    // Sent back, a kind's default would be a declared volume.
    for (shown, own) in components.iter_mut().zip(workload.demand.components()) {
        if own.storage.0 > 0 && !own.has_volumes {
            shown.storage.clear();
        }
    }
    v1::PlacementSpec {
        components,
        pool: text(workload.pool.as_ref()),
        cluster_selector: workload.cluster_selector.to_string(),
        namespace: text(workload.pods.as_ref().map(|scope| &scope.namespace)),
        pod_selector: text(workload.pods.as_ref().map(|scope| &scope.selector)),
        priority: workload.priority,
        preemptible: workload.is_preemptible,
        abandon_volumes: terms.abandons_volumes,
        wait_timeout: terms.wait_timeout.map(duration),
        preferred_region: text(workload.preferred_region.as_ref()),
        exclude_clusters: texts(&workload.exclude_clusters),
        spread_group: text(workload.spread_group.as_ref()),
        strategy: workload.strategy.map_or(v1::Strategy::Unspecified, Into::into).into(),
        pod_overhead: quantities(workload.pod_overhead.as_ref()),
        strict: workload.is_strict,
        min_clusters: terms.min_clusters.try_into().unwrap_or(i32::MAX),
        max_clusters: terms.max_clusters.try_into().unwrap_or(i32::MAX),
        spread_by: text(terms.spread_by.as_ref()),
        divide: texts(&terms.divide),
        failover_after: terms.failover_after.map(duration),
        manifests: String::new(),
        count_max_replicas: false,
    }
}

fn loss(Loss { cluster, cause, .. }: &Loss, audience: &Audience) -> String {
    match cause {
        LossCause::Released => format!("its allocation on {cluster} was released"),
        LossCause::Forgotten => format!("it has lost {cluster}, and must have no pods there"),
        LossCause::Failed => format!("its allocation on {cluster} failed"),
        LossCause::Preempted { by, priority } => {
            let by = match audience.may_know(by.tenant.as_ref()) {
                true => by.to_string(),
                false => "another tenant's placement".into(),
            };
            format!(
                "it was preempted on {cluster} by {by}, of priority {priority}, and must have no pods there"
            )
        }
    }
}

fn message(status: &PlacementStatus, audience: &Audience) -> String {
    let PlacementStatus { placement, obstacle, is_short, is_unconfirmed, .. } = status;
    let Placement { waiting, has_given_up, .. } = &**placement;
    match placement.state() {
        PlacementState::Deleted => return String::new(),
        PlacementState::Finished => {
            return "its Jobs have succeeded or failed, and it holds no room".into();
        }
        _ => {}
    }
    let on = |state| {
        let parts = placement.members().filter(|it| it.state == state);
        Some(listed(parts.map(|it| &it.cluster))).filter(|it| !it.is_empty())
    };
    let mut parts = Vec::from_iter(placement.loss.as_ref().map(|it| loss(it, audience)));
    parts.extend(
        on(PartState::Paused).map(|clusters| format!("its allocation on {clusters} is paused")),
    );
    parts.extend(moves::sentences(status));
    let kept = on(PartState::Running)
        .or(on(PartState::Paused))
        .filter(|_| *is_short && placement.loss.is_none());
    parts.extend(kept.map(|clusters| format!("it keeps its old size on {clusters}")));
    parts.extend(match (obstacle, waiting) {
        (Some(obstacle), _) => Some(obstacle.message.clone()),
        (None, Some(waiting)) if waiting.refusal.is_empty() => Some("it waits in the queue".into()),
        (None, Some(waiting)) => Some(format!("it waits in the queue, which it joined because {}", waiting.refusal)),
        (None, None) => has_given_up.then(|| {
            let or_else = if placement.is_live() { "" } else { ", or delete it and apply it again" };
            format!("it gave up at its wait timeout: to try again, change its spec or that timeout{or_else}")
        }),
    });
    if *is_unconfirmed && obstacle.is_none() {
        parts.push("its operator has not confirmed it to the present leader".into());
    }
    parts.join("; ")
}

pub fn placement(status: &PlacementStatus, audience: &Audience) -> v1::Placement {
    let PlacementStatus { placement, allocations, position, obstacle, .. } = status;
    // A victim's latest decision is that of the placement which preempted it.
    let is_own = |it: &Loss| match &it.cause {
        LossCause::Preempted { by, .. } => {
            audience.may_know(by.tenant.as_ref()) || !placement.nominations().is_empty()
        }
        LossCause::Released | LossCause::Failed | LossCause::Forgotten => true,
    };
    v1::Placement {
        tenant: text(placement.key.tenant.as_ref()),
        name: placement.key.name.to_string(),
        state: v1::PlacementState::from(placement.state()).into(),
        clusters: texts(placement.parts.iter().map(|part| &part.cluster)),
        allocations: allocations.iter().map(|it| allocation(it)).collect(),
        message: message(status, audience),
        queue_position: position.and_then(|it| it.try_into().ok()).unwrap_or(0),
        spec: Some(spec(&placement.spec)),
        owner: placement.owner.clone(),
        generation: placement.generation,
        wait_reason: obstacle
            .as_ref()
            .map_or(v1::WaitReason::Unspecified, |it| it.reason.into())
            .into(),
        queue_time: placement.waiting.as_ref().map(|it| timestamp(it.since)),
        give_up_time: placement.give_up_time().map(timestamp),
        saved_room: placement.nominations().iter().map(saved_room).collect(),
        decision_id: text(placement.decision.filter(|_| placement.loss.iter().all(is_own))),
        create_time: Some(timestamp(placement.create_time)),
        update_time: Some(timestamp(placement.update_time)),
        moves: moves::moves(placement),
        revision: placement.revision().to_string(),
        outdated_clusters: texts(status.outdated_clusters()),
        lost_cluster: text(placement.loss.as_ref().map(|it| &it.cluster)),
    }
}

/// It shows no id of anything that does not exist.
pub fn rehearsed_placement(
    Rehearsed { status, made, .. }: &Rehearsed,
    audience: &Audience,
) -> v1::Placement {
    let mut shown = placement(status, audience);
    (shown.decision_id, shown.revision) = Default::default();
    for (shown, own) in shown.allocations.iter_mut().zip(&status.allocations) {
        if made.contains(&own.id) {
            *shown = unmade(own);
        } else if own.replaced_by.is_some_and(|it| made.contains(&it)) {
            shown.replaced_by.clear();
        }
    }
    shown
}
