//! Tells a Berth that has forgotten a placement what its status last showed.

use std::collections::BTreeMap;

use berth_model::Quantity;
use berth_proto::v1;

use crate::object::{Quantities, State, Status};

/// For [`Status::requests`]. During a move, the old cluster may have the smaller.
pub(crate) fn largest_requests(placement: &v1::Placement) -> BTreeMap<String, Quantities> {
    let mut all = BTreeMap::<_, Quantities>::new();
    for component in placement.allocations.iter().flat_map(|it| &it.components) {
        let largest = all.entry(component.name.clone()).or_default();
        for (resource, amount) in &component.requests {
            let size = |text: &str| text.parse::<Quantity>().ok();
            if largest.get(resource).is_none_or(|it| size(it) < size(amount)) {
                largest.insert(resource.clone(), amount.clone());
            }
        }
    }
    all
}

/// `digest` is that of the request's spec. Jobs that have finished run again if that is new.
pub(crate) fn remind(request: &mut v1::ApplyPlacementRequest, status: &Status, digest: &str) {
    let finished = status.state == Some(State::Finished)
        && status.applied.as_ref().is_some_and(|it| it.digest == digest);
    let component = |(key, replicas): (&String, &String)| {
        let name = key.strip_prefix("replicas.")?;
        Some(v1::Component {
            name: name.into(),
            replicas: Some(replicas.parse().ok()?),
            requests: status.requests.get(name).cloned().unwrap_or_default(),
            ..Default::default()
        })
    };
    let share = |entry: &BTreeMap<String, String>| {
        Some(v1::CurrentShare {
            cluster: entry.get("name")?.clone(),
            components: entry.iter().filter_map(component).collect(),
            leaving: entry.get("leaving").is_some_and(|it| it == "true"),
            finished,
        })
    };
    request.current_clusters = status.names().cloned().collect();
    request.current_shares = status.clusters.iter().filter_map(share).collect();
    request.current_revision.clone_from(&status.revision);
}
