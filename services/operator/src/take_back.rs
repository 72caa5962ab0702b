//! Keeps in a status what a placement has been granted, and tells that to a Berth that has forgotten it.

use std::collections::BTreeMap;

use berth_client::{canonical, from_canonical};
use berth_proto::v1;

use crate::object::{Applied, Grant, State, Status};

/// Clusters that have the same but for their replicas share one.
pub(crate) fn grants(placement: &v1::Placement) -> Vec<Grant> {
    let mut all = Vec::<(Grant, Vec<String>)>::new();
    for cluster in &placement.clusters {
        let allocation = placement.allocations.iter().find(|it| it.cluster == *cluster);
        let under_way = placement
            .moves
            .iter()
            .find(|it| it.from_cluster == *cluster && it.start_time.is_some());
        let grant = Grant {
            clusters: Vec::new(),
            components: allocation
                .iter()
                .flat_map(|it| &it.components)
                .filter_map(|it| canonical(&v1::Component { replicas: None, ..it.clone() }).ok())
                .collect(),
            outdated: placement.outdated_clusters.contains(cluster),
            finished: allocation.is_none_or(|it| it.state() == v1::AllocationState::Released),
            leaving: under_way.map(|it| it.reason().as_str_name().into()),
        };
        match all.iter_mut().find(|(other, _)| *other == grant) {
            Some((_, clusters)) => clusters.push(cluster.clone()),
            None => all.push((grant, vec![cluster.clone()])),
        }
    }
    all.into_iter().map(|(grant, clusters)| Grant { clusters, ..grant }).collect()
}

/// `present` is the request's spec, which may be newer than all that has been granted.
pub(crate) fn remind(request: &mut v1::ApplyPlacementRequest, status: &Status, present: &Applied) {
    let last = status.applied.clone().unwrap_or_default();
    let is_new = last.demand != present.demand;
    let share = |entry: &BTreeMap<String, String>| {
        let cluster = entry.get("name")?;
        let grant = status.granted.iter().find(|it| it.clusters.contains(cluster))?;
        let counted = |it: v1::Component| {
            let replicas =
                entry.get(&format!("replicas.{}", it.name)).and_then(|it| it.parse().ok());
            v1::Component { replicas, ..it }
        };
        let leaving = grant.leaving.as_deref().and_then(v1::MoveReason::from_str_name);
        Some(v1::CurrentShare {
            cluster: cluster.clone(),
            allocation_id: entry.get("allocation").cloned().unwrap_or_default(),
            components: grant
                .components
                .iter()
                .filter_map(|it| from_canonical(it.clone()).ok())
                .map(counted)
                .collect(),
            outdated: grant.outdated || is_new,
            leaving: leaving.unwrap_or_default().into(),
            finished: grant.finished,
        })
    };
    request.current_clusters = status.names().cloned().collect();
    request.current_shares = status.clusters.iter().filter_map(share).collect();
    request.current_revision.clone_from(&status.revision);
    request.current_expired = status.state == Some(State::Expired) && last.digest == present.digest;
    request.current_lost_cluster.clone_from(&status.lost_cluster);
}
