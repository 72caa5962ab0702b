//! One change that a placement needs on its clusters, which is made whole or not at all.

use std::ops::RangeInclusive;
use std::sync::Arc;

use berth_model::allocation::{Allocation, AllocationState, Workload};
use berth_model::placement::{Departure, Part, PartState, Placement, PlacementSpec, Share};
use berth_model::{AllocationId, ClusterName, Timestamp};

use super::shares::sum;
use crate::cluster_entry::LastReport;
use crate::ledger::Ledger;
use crate::ledger::inheritance::with_rules_of;
use crate::schedule::Siblings;

/// A cluster that the placement is to have afterwards.
#[derive(Clone, Debug)]
pub(super) struct Seat {
    pub(super) cluster: ClusterName,
    pub(super) own: Option<Arc<Allocation>>,
    /// As it is now.
    pub(super) share: Share,
    /// Whether it is to get no more replicas, and to lose them first.
    pub(super) is_closed: bool,
    /// Whether its Jobs have finished, so that it stays as it is.
    pub(super) is_done: bool,
}

impl Seat {
    pub(super) fn new(cluster: ClusterName, share: Share) -> Self {
        Self { cluster, own: None, share, is_closed: false, is_done: false }
    }
}

/// An allocation that is to be made or resized.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Slot {
    /// `None` leaves it to the strategy.
    pub(super) cluster: Option<ClusterName>,
    pub(super) share: Share,
}

pub(super) struct Goal {
    pub(super) placement: Arc<Placement>,
    /// What a move is to replace. Empty where the goal is the spec.
    pub(super) leaving: Vec<Arc<Allocation>>,
    /// What the spec no longer asks for.
    pub(super) dropped: Vec<Part>,
    pub(super) seats: Vec<Seat>,
    /// How many it may have afterwards.
    pub(super) clusters: RangeInclusive<usize>,
    /// The replicas to share out among them.
    pub(super) totals: Share,
    pub(super) siblings: Siblings,
}

/// Whether an allocation has the size that `wanted` asks.
pub(super) fn has_size(allocation: &Allocation, wanted: &Workload) -> bool {
    let own = &allocation.workload;
    (&own.pods, &own.pod_overhead) == (&wanted.pods, &wanted.pod_overhead)
        && !own.is_observed
        && with_rules_of(&own.demand, &wanted.demand) == own.demand
}

/// One that is taken over may have let its hold run out.
fn lacks_hold(it: &Allocation) -> bool {
    !it.workload.is_of_placement
        && it.state == AllocationState::Active
        && (it.hold.is_none() && it.observed_replicas == 0 && !it.has_finished())
}

impl Goal {
    pub(super) fn spec(&self) -> &PlacementSpec {
        &self.placement.spec
    }

    pub(super) fn is_move(&self) -> bool {
        !self.leaving.is_empty()
    }

    pub(super) fn seat_on(&self, cluster: &ClusterName) -> Option<&Seat> {
        self.seats.iter().find(|it| it.cluster == *cluster)
    }

    /// Whether nothing need be done for a seat to have this share. A move resizes only to take in
    /// replicas, so that growth which does not fit cannot hold it up.
    pub(super) fn leaves_alone(&self, seat: &Seat, share: &[u32]) -> bool {
        let is_as_asked = |own: &Arc<Allocation>| {
            has_size(own, &self.spec().workload_with(share)) && !lacks_hold(own)
        };
        seat.share == share
            && (seat.is_done || self.is_move() || seat.own.as_ref().is_some_and(is_as_asked))
    }

    pub(super) fn is_met(&self) -> bool {
        let shares = self.seats.iter().map(|it| &it.share);
        (self.dropped.is_empty() && self.seats.len() >= *self.clusters.start())
            && sum(shares, self.totals.len()) == self.totals
            && self.seats.iter().all(|it| self.leaves_alone(it, &it.share))
    }

    /// Whether it drops copies, and gives more replicas to those that stay.
    pub(super) fn concentrates(&self) -> bool {
        let wanted = self.spec().workload().demand.replicas();
        let grows = |seat: &Seat| {
            seat.own.as_ref().is_some_and(|it| it.workload.demand.replicas() < wanted)
        };
        !self.dropped.is_empty() && !self.spec().is_divided() && self.seats.iter().any(grows)
    }

    /// Whether these slots would take replicas from one cluster for another, and so from their data.
    pub(super) fn strands_volumes(&self, slots: &[Slot]) -> bool {
        let shifts = |component: usize| {
            let had = |slot: &Slot| {
                slot.cluster
                    .as_ref()
                    .and_then(|it| self.seat_on(it))
                    .map_or(0, |it| it.share[component])
            };
            slots.iter().any(|it| it.share[component] < had(it))
                && slots.iter().any(|it| it.share[component] > had(it))
        };
        !self.spec().may_move() && (self.concentrates() || (0..self.totals.len()).any(shifts))
    }

    /// What must be done for these shares: the seats' own, and then those of `new` clusters.
    pub(super) fn slots(
        &self,
        shares: Vec<Share>,
        mut new: impl Iterator<Item = ClusterName>,
    ) -> Vec<Slot> {
        let slot = |(index, share): (usize, Share)| match self.seats.get(index) {
            Some(seat) if self.leaves_alone(seat, &share) => None,
            Some(seat) => Some(Slot { cluster: Some(seat.cluster.clone()), share }),
            None => Some(Slot { cluster: new.next(), share }),
        };
        let mut slots: Vec<_> = shares.into_iter().enumerate().filter_map(slot).collect();
        // What shrinks frees quota for the rest, and the largest new share has the least choice.
        slots.sort_by_key(|Slot { cluster, share }| {
            let pods = i64::from(share.iter().sum::<u32>());
            match cluster.as_ref().and_then(|it| self.seat_on(it)) {
                Some(seat) => (false, pods - i64::from(seat.share.iter().sum::<u32>())),
                None => (true, -pods),
            }
        });
        slots
    }

    /// For a placement that divides nothing.
    pub(super) fn slots_of_copies(&self) -> Vec<Slot> {
        let count = self.seats.len().max(*self.clusters.start());
        self.slots(vec![Share::new(); count], std::iter::empty())
    }
}

impl Ledger {
    pub(super) fn is_failing(&self, cluster: &ClusterName, now: Timestamp) -> bool {
        let last = self.clusters.get(cluster).and_then(|it| it.recent_report(now));
        !self.is_answering(cluster, now) || last.is_some_and(LastReport::is_bad)
    }

    fn seat(&self, placement: &Placement, part: &Part, now: Timestamp) -> Seat {
        let (spec, allocation) = (&placement.spec, self.allocations.get(part.allocation));
        let share =
            allocation.map_or_else(|| spec.least_share(), |it| spec.share_in(&it.workload.demand));
        let is_done = part.state == PartState::Finished;
        Seat {
            cluster: part.cluster.clone(),
            own: allocation.filter(|_| part.is_live()).cloned(),
            share,
            is_closed: is_done || part.departure.is_some() || self.is_failing(&part.cluster, now),
            is_done,
        }
    }

    fn siblings(&self, placement: &Placement, seats: &[Seat], is_move: bool) -> Siblings {
        let spread_by = placement.spec.terms().spread_by.clone();
        let mut siblings = Siblings { spread_by, needs_health: is_move, ..Siblings::default() };
        for former in &placement.former {
            let why = match former.retry_time {
                _ if self.has_left_pods(former) => {
                    "the placement has left it, and its pods there have not gone"
                }
                _ if !is_move => continue,
                Some(_) => "the pods of an earlier move did not become Ready there",
                None if former.has_failed => {
                    "the placement has failed over from it, and it has not been healthy for as long since"
                }
                None => continue,
            };
            siblings.left.insert(former.cluster.clone(), why);
        }
        for part in &placement.parts {
            siblings.barred.insert(part.cluster.clone(), "the placement is leaving it");
        }
        seats
            .iter()
            .filter_map(|it| self.cluster(&it.cluster).ok())
            .for_each(|it| siblings.add(it));
        siblings
    }

    /// The size and the number of clusters that the spec asks for.
    pub(super) fn spec_goal(&self, placement: &Arc<Placement>, now: Timestamp) -> Goal {
        let spec = &placement.spec;
        let mut seats: Vec<_> =
            placement.members().map(|it| self.seat(placement, it, now)).collect();
        let dropped = self.take_surplus(placement, &mut seats, now);
        Goal {
            placement: Arc::clone(placement),
            leaving: Vec::new(),
            dropped: dropped.iter().filter_map(|it| placement.part_on(it)).cloned().collect(),
            clusters: spec.terms().min_clusters..=spec.most_clusters(),
            totals: spec.whole(),
            siblings: self.siblings(placement, &seats, false),
            seats,
        }
    }

    pub(super) fn has_size_of_spec(&self, placement: &Arc<Placement>, now: Timestamp) -> bool {
        self.spec_goal(placement, now).is_met()
    }

    /// Other room for what these allocations have.
    pub(super) fn move_goal(
        &self,
        placement: &Arc<Placement>,
        from: &[AllocationId],
        now: Timestamp,
    ) -> Goal {
        let spec = &placement.spec;
        let (leaving, staying): (Vec<_>, Vec<_>) =
            placement.members().partition(|it| from.contains(&it.allocation));
        let mut seats: Vec<_> = staying.iter().map(|it| self.seat(placement, it, now)).collect();
        let all: Vec<_> =
            placement.members().map(|it| self.seat(placement, it, now).share).collect();
        let mut siblings = self.siblings(placement, &seats, true);
        if let [Part { departure: Some(Departure::Requested { to: Some(to), .. }), .. }] =
            leaving[..]
        {
            siblings.only = Some(("the move is to go to", to.clone()));
            siblings.left.clear();
        }
        for seat in &mut seats {
            let has_failed = placement.former.iter().any(|it| it.cluster == seat.cluster);
            seat.is_closed |= has_failed || seat.own.is_none() || siblings.only.is_some();
        }

        let least =
            if spec.is_divided() { all.len().min(spec.terms().min_clusters) } else { all.len() };
        let totals = sum(all.iter(), spec.whole().len()).into_iter().zip(spec.whole());
        let totals: Share =
            totals.map(|(has, wants)| has.max(all.len() as u32).min(wants)).collect();
        let fewest = totals.iter().map(|it| *it as usize).filter(|it| *it > 0).min();
        Goal {
            placement: Arc::clone(placement),
            leaving: leaving
                .iter()
                .filter_map(|it| self.allocations.live(Some(it.allocation)))
                .cloned()
                .collect(),
            dropped: Vec::new(),
            clusters: least..=fewest.map_or(least, |it| it.min(spec.most_clusters())),
            totals,
            siblings,
            seats,
        }
    }

    /// What a waiter could use more room for, the most urgent first.
    pub(super) fn unmet_goals<'a>(
        &'a self,
        placement: &'a Arc<Placement>,
        now: Timestamp,
    ) -> impl Iterator<Item = Goal> + use<'a> {
        let can_start = move |part: &&Part| {
            !placement.is_moving_to(part.allocation)
                && self.pause_of(placement, part, now).is_none()
        };
        let moves = placement.departing().filter(can_start);
        let spec = std::iter::once_with(move || self.spec_goal(placement, now));
        let spec = spec.filter(|it| !placement.has_given_up && !it.is_met());
        moves.map(move |part| self.move_goal(placement, &[part.allocation], now)).chain(spec)
    }
}
