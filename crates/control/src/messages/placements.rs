//! Placements as the API's messages, with no name that the caller may not know.

use berth_model::placement::{
    Loss, LossCause, Nomination, PartState, Placement, PlacementSpec, PlacementState, Victim,
};
use berth_proto::{duration, timestamp, v1};
use berth_scheduler::PlacementStatus;

use super::{RecordedDecision, allocation, components, quantities, text, texts};
use crate::Audience;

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

pub fn withhold_victims(decision: &mut RecordedDecision, audience: &Audience) {
    for victim in &mut decision.victims {
        if !audience.may_know(victim.tenant.parse().ok().as_ref()) {
            *victim = v1::Victim { priority: victim.priority, ..v1::Victim::default() };
        }
    }
}

fn spec(spec: &PlacementSpec) -> v1::PlacementSpec {
    let (workload, terms) = (spec.workload(), spec.terms());
    v1::PlacementSpec {
        components: components(workload, None),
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
        manifests: String::new(),
        count_max_replicas: false,
    }
}

fn loss(Loss { cluster, cause, .. }: &Loss, audience: &Audience) -> String {
    match cause {
        LossCause::Released => format!("its allocation on {cluster} was released"),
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

fn message(
    PlacementStatus { placement, obstacle, .. }: &PlacementStatus,
    audience: &Audience,
) -> String {
    let (Placement { waiting, has_given_up, misplacement, .. }, own) =
        (&**placement, placement.live_part());
    match placement.state() {
        PlacementState::Deleted | PlacementState::Placed => return String::new(),
        PlacementState::Finished => {
            return "its Jobs have succeeded or failed, and it holds no room".into();
        }
        _ => {}
    }
    let mut parts = Vec::from_iter(placement.loss.as_ref().map(|it| loss(it, audience)));
    if let Some(own) = own {
        let cluster = &own.cluster;
        parts.extend(
            (own.state == PartState::Paused)
                .then(|| format!("its allocation on {cluster} is paused")),
        );
        parts.extend(misplacement.as_ref().map(|why| {
            format!("its spec no longer allows {cluster} ({why}): release its allocation to have it placed again")
        }));
        parts.extend(
            (waiting.is_some() || *has_given_up)
                .then(|| format!("it keeps its old size on {cluster}")),
        );
    }
    parts.extend(match (obstacle, waiting) {
        (Some(obstacle), _) => Some(obstacle.message.clone()),
        (None, Some(waiting)) if waiting.refusal.is_empty() => Some("it waits in the queue".into()),
        (None, Some(waiting)) => Some(format!("it waits in the queue, which it joined because {}", waiting.refusal)),
        (None, None) => has_given_up.then(|| {
            let or_else = if own.is_some() { "" } else { ", or delete it and apply it again" };
            format!("it gave up at its wait timeout: to try again, change its spec or that timeout{or_else}")
        }),
    });
    parts.join("; ")
}

pub fn placement(status: &PlacementStatus, audience: &Audience) -> v1::Placement {
    let PlacementStatus { placement, allocations, position, obstacle } = status;
    // A victim's latest decision is that of the placement which preempted it.
    let is_own = |it: &Loss| match &it.cause {
        LossCause::Preempted { by, .. } => {
            audience.may_know(by.tenant.as_ref()) || placement.nomination().is_some()
        }
        LossCause::Released | LossCause::Failed => true,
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
        saved_room: placement.nomination().map(saved_room),
        decision_id: text(placement.decision.filter(|_| placement.loss.iter().all(is_own))),
        create_time: Some(timestamp(placement.create_time)),
        update_time: Some(timestamp(placement.update_time)),
    }
}
