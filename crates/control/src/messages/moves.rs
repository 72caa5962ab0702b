//! A placement's moves, as the API's messages and in words.

use berth_model::placement::{AbandonedMove, Departure, Part, Placement, Readiness};
use berth_model::{Timestamp, listed};
use berth_proto::{timestamp, v1};
use berth_scheduler::PlacementStatus;

use super::texts;

pub(super) fn moves(placement: &Placement) -> Vec<v1::Move> {
    let of = |part: &Part| {
        let reason = match part.departure.as_ref()? {
            Departure::Failover => v1::MoveReason::Failover,
            Departure::Drain => v1::MoveReason::Drain,
            Departure::NotAllowed(_) => v1::MoveReason::NotAllowed,
            Departure::Requested { .. } => v1::MoveReason::Requested,
        };
        let under_way = placement.move_from(part.allocation);
        Some(v1::Move {
            from_cluster: part.cluster.to_string(),
            to_clusters: under_way
                .map(|it| texts(&placement.clusters_of(it).1))
                .unwrap_or_default(),
            reason: reason.into(),
            start_time: under_way.map(|it| timestamp(it.start_time)),
            give_up_time: under_way
                .map(|it| it.give_up_time)
                .filter(|it| *it != Timestamp::NEVER)
                .map(timestamp),
        })
    };
    placement.parts.iter().filter_map(of).collect()
}

fn cause(Part { cluster, departure, .. }: &Part) -> Option<String> {
    Some(match departure.as_ref()? {
        Departure::Failover => format!("{cluster} has been unhealthy for its failover_after"),
        Departure::Drain => format!("{cluster} is being drained"),
        Departure::NotAllowed(why) => format!("its spec no longer allows {cluster} ({why})"),
        Departure::Requested { to: None, .. } => format!("it was asked to leave {cluster}"),
        Departure::Requested { to: Some(to), .. } => {
            format!("it was asked to leave {cluster} for {to}")
        }
    })
}

fn abandonment(AbandonedMove { from, to, readiness }: &AbandonedMove) -> String {
    let why = match readiness {
        Some(Readiness { ready, wanted }) => {
            format!("{ready} of {wanted} pod(s) were seen to be Ready in time")
        }
        None => "no pod was seen to become Ready before that cluster went down".into(),
    };
    format!(
        "its move from {} to {} was abandoned, and that room given back, since {why}",
        listed(from),
        listed(to)
    )
}

pub(super) fn sentences(
    PlacementStatus { placement, readiness, .. }: &PlacementStatus,
) -> Vec<String> {
    let mut all = Vec::from_iter(placement.abandoned.as_ref().map(abandonment));
    for (index, under_way) in placement.moves.iter().enumerate() {
        let (from, to) = placement.clusters_of(under_way);
        let causes = listed(under_way.from.iter().filter_map(|it| cause(placement.part(*it)?)));
        let pods = match readiness.get(index).copied().flatten() {
            Some(Readiness { ready, wanted }) => format!(" ({ready} of {wanted} are)"),
            None => String::new(),
        };
        let (from, to) = (listed(from), listed(to));
        all.push(match to.is_empty() {
            true => format!("{causes}, so it is about to drop {from}"),
            false => format!("{causes}, so it is moving to {to}, and lists {from} until the new pods are Ready{pods}"),
        });
    }
    let stuck = match placement.spec.may_move() {
        true => ", but it stays there until it has other room",
        false => ", but it has volumes: set abandon_volumes to let it move",
    };
    let waiting = listed(placement.members().filter_map(cause));
    all.extend((!waiting.is_empty()).then(|| format!("{waiting}{stuck}")));
    all
}
