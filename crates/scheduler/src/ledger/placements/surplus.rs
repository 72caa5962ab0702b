//! The clusters that a placement's spec no longer asks for: which they are, and when they go.

use std::cmp::Reverse;

use berth_model::allocation::Allocation;
use berth_model::placement::{Part, Placement};
use berth_model::tenant::QuotaUse;
use berth_model::{AllocationId, ClusterName, Timestamp};

use super::goal::{Goal, Seat};
use super::shares::sum;
use crate::ledger::Ledger;
use crate::ledger::accounts::{declared_share, share};

impl Ledger {
    /// Takes out the clusters that can go without a replica moving, those that serve least first.
    pub(super) fn take_surplus(
        &self,
        placement: &Placement,
        seats: &mut Vec<Seat>,
        now: Timestamp,
    ) -> Vec<ClusterName> {
        let (spec, mut dropped) = (&placement.spec, Vec::new());
        if seats.len() <= spec.terms().min_clusters {
            return dropped;
        }
        let whole = spec.whole();
        let present = sum(seats.iter().map(|it| &it.share), whole.len());
        let is_scaled_down = present.iter().zip(&whole).any(|(has, wants)| has > wants);
        let mut order = Vec::from_iter(seats.iter().cloned().enumerate());
        order.sort_by_cached_key(|(index, seat)| {
            let own = seat
                .own
                .as_ref()
                .zip(self.clusters.get(&seat.cluster))
                .filter(|_| !spec.is_divided());
            let fits = own.is_none_or(|(own, entry)| {
                let key = (placement.key.clone(), seat.cluster.clone());
                self.effort.remember(key, || self.fits_in_place(entry, own, spec.workload(), now))
            });
            let is_ready = seat.own.as_ref().is_none_or(|it| {
                self.readiness_of(placement, it, now).is_some_and(|it| it.ready == it.wanted)
            });
            (!seat.is_closed, fits, is_ready, seat.share.iter().sum::<u32>(), Reverse(*index))
        });
        for (_, seat) in order {
            // Replicas that may be gone do not make up for those that run.
            let rest = seats.iter().filter(|it| it.cluster != seat.cluster);
            let rest = sum(
                rest.filter(|it| seat.is_closed || !it.is_closed).map(|it| &it.share),
                whole.len(),
            );
            if seats.len() > spec.terms().min_clusters
                && (seats.len() > spec.most_clusters() || (is_scaled_down && spec.may_move()))
                && rest.iter().zip(&whole).all(|(has, wants)| has >= wants)
            {
                seats.retain(|it| it.cluster != seat.cluster);
                dropped.push(seat.cluster);
            }
        }
        dropped
    }

    /// Drops a goal's surplus, but for the allocations that it returns. Those serve until the
    /// replicas that the others gain are Ready, and are not charged for those meanwhile.
    pub(super) fn shed_surplus(&mut self, goal: &Goal, now: Timestamp) -> Vec<AllocationId> {
        let (placement, wanted) = (&goal.placement, goal.spec().workload());
        let (mut growth, mut lingering) = (QuotaUse::default(), Vec::new());
        let growing =
            goal.seats.iter().filter(|_| goal.concentrates()).filter_map(|it| it.own.as_deref());
        growing.for_each(|own: &Allocation| {
            growth += &share(wanted, &wanted.demand).beyond(&declared_share(own))
        });
        for Part { allocation: id, cluster, .. } in &goal.dropped {
            let serves = goal.concentrates()
                && !self.is_failing(cluster, now)
                && !placement.is_moving_to(*id);
            if let Some(old) =
                self.allocations.live(Some(*id)).filter(|it| serves && it.observed_replicas > 0)
            {
                let covered = growth.clone().at_most(&declared_share(old));
                growth -= &covered;
                self.set_handed_over(*id, covered);
                lingering.push(*id);
                continue;
            }
            // A move that led there has that much less to wait for.
            self.edit_placement(&placement.key, now, |new| {
                new.moves.iter_mut().for_each(|it| it.to.retain(|it| it.allocation != *id));
            });
            self.drop_part(&placement.key, *id, "its placement needs fewer clusters", now);
        }
        lingering
    }
}
