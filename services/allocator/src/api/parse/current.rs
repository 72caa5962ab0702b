//! What an `ApplyPlacementRequest` says that its placement has already.

use berth_model::demand::{Demand, MAX_REPLICAS};
use berth_model::placement::{Departure, MAX_CLUSTERS};
use berth_model::{AtField, Error, check_count};
use berth_proto::v1;
use berth_scheduler::{Current, CurrentShare};

use super::demand::of_components;
use super::{optional, variant, within};

/// An allocation's components leave out an amount of zero, which here must not become a default.
fn granted(given: &[v1::Component]) -> Result<Demand, Error> {
    let mut stated = given.to_vec();
    for component in &mut stated {
        for resource in ["cpu", "memory"] {
            component.requests.entry(resource.into()).or_insert_with(|| "0".into());
        }
    }
    // Resolving them has left each daemon uncounted.
    let demand = of_components(stated, &mut Vec::new())?;
    let count =
        |index: usize| u32::try_from(given[index].replicas()).unwrap_or(0).min(MAX_REPLICAS);
    Ok(demand
        .changed(|index, it| it.replicas = if it.is_daemon { count(index) } else { it.replicas }))
}

fn fill_in(share: &mut CurrentShare, given: &v1::CurrentShare) -> Result<(), Error> {
    share.allocation = optional(&given.allocation_id, "allocation_id")?;
    share.granted =
        (!given.components.is_empty()).then(|| granted(&given.components)).transpose()?;
    (share.is_outdated, share.has_finished) = (given.outdated, given.finished);
    share.departure = match variant(given.leaving, "leaving")? {
        v1::MoveReason::Unspecified => None,
        v1::MoveReason::Failover => Some(Departure::Failover),
        v1::MoveReason::Drain => Some(Departure::Drain),
        v1::MoveReason::NotAllowed => {
            Some(Departure::NotAllowed("its spec has ruled it out".into()))
        }
        v1::MoveReason::Requested => {
            Some(Departure::Requested { to: None, knows_of_outage: false })
        }
    };
    Ok(())
}

pub(super) fn current(request: &v1::ApplyPlacementRequest) -> Result<Option<Current>, Error> {
    // During a move, it lists the old ones too.
    check_count(request.current_clusters.len(), 2 * MAX_CLUSTERS).at("current_clusters")?;
    check_count(request.current_shares.len(), 2 * MAX_CLUSTERS).at("current_shares")?;
    let mut shares = Vec::<CurrentShare>::new();
    for (index, name) in request.current_clusters.iter().enumerate() {
        let cluster = name.parse().at(format_args!("current_clusters[{index}]"))?;
        if shares.iter().all(|it| it.cluster != cluster) {
            shares.push(CurrentShare::on(cluster));
        }
    }
    for (index, given) in request.current_shares.iter().enumerate() {
        let share = shares.iter_mut().find(|it| it.cluster.as_str() == given.cluster);
        let filled = share
            .ok_or("is none of current_clusters")
            .at("cluster")
            .and_then(|it| fill_in(it, given));
        filled.map_err(|error| within(&format!("current_shares[{index}]"), error))?;
    }
    let revision = optional(&request.current_revision, "current_revision")?;
    let lost_cluster = optional(&request.current_lost_cluster, "current_lost_cluster")?;
    let is_given = revision.is_some() || !shares.is_empty();
    Ok(is_given.then_some(Current {
        revision,
        shares,
        lost_cluster,
        has_expired: request.current_expired,
        is_a_tenants: request.as_tenant,
    }))
}
