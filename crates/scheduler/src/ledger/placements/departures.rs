//! Works out which of its clusters a placement is to leave, and which it may go back to.

use std::cmp::Reverse;
use std::sync::Arc;

use berth_model::Timestamp;
use berth_model::health::HealthStatus;
use berth_model::placement::{
    Departure, FormerCluster, Part, PartState, Placement, PlacementKey, Waiting,
};

use crate::ledger::Ledger;
use crate::schedule::{self, Scope, Siblings};

impl Ledger {
    /// Why the spec does not allow a part's cluster, whatever its others are.
    fn misplacement(&self, placement: &Placement, part: &Part) -> Option<String> {
        let (wanted, cluster) = (placement.spec.workload(), self.cluster(&part.cluster).ok()?);
        let pool = wanted.pool.as_ref().and_then(|name| self.pool(name).ok());
        let scope = pool.map_or(Scope::Fleet, Scope::Pool);
        schedule::check_bounds(cluster, scope, wanted).err().map(|it| it.to_string())
    }

    fn is_being_drained(&self, part: &Part) -> bool {
        part.is_drained && self.cluster(&part.cluster).is_ok_and(|it| !it.is_active())
    }

    /// An operator's word goes before a failover, since no brake applies to it.
    fn own_departure(
        &self,
        placement: &Placement,
        part: &Part,
        now: Timestamp,
    ) -> Option<Departure> {
        let entry = self.clusters.get(&part.cluster)?;
        let has_failed = |after| match entry.health_status(now) {
            HealthStatus::Healthy | HealthStatus::Degraded => false,
            _ if part.departure == Some(Departure::Failover) => true,
            status => status == HealthStatus::Unhealthy && entry.outage.has_lasted(after, now),
        };
        let after = placement.spec.terms().failover_after.filter(|_| part.is_live());
        let failover = after.is_some_and(has_failed).then_some(Departure::Failover);
        match &part.departure {
            // A wait for one cluster must not keep it on another that has died since.
            Some(Departure::Requested { to: Some(_), knows_of_outage: false })
                if failover.is_some() =>
            {
                failover
            }
            Some(requested @ Departure::Requested { to, .. })
                if to.iter().all(|it| self.clusters.contains(it)) =>
            {
                Some(requested.clone())
            }
            _ if self.is_being_drained(part) => Some(Departure::Drain),
            _ => self.misplacement(placement, part).map(Departure::NotAllowed).or(failover),
        }
    }

    /// One for each part. That of a part which a move is leaving stays, whatever has happened since.
    fn departures(&self, placement: &Placement, now: Timestamp) -> Vec<Option<Departure>> {
        let (spec, mut staying) = (&placement.spec, Vec::new());
        let mut siblings =
            Siblings { spread_by: spec.terms().spread_by.clone(), ..Siblings::default() };
        let mut departure = |(index, part): (usize, &Part)| {
            if placement.move_from(part.allocation).is_some() {
                return part.departure.clone();
            }
            let cluster = self.cluster(&part.cluster).ok()?;
            let clash = || {
                siblings.check_domain(cluster).err().map(|it| Departure::NotAllowed(it.to_string()))
            };
            let found = match part.state {
                PartState::Finished => None,
                _ => self.own_departure(placement, part, now).or_else(clash),
            };
            if found.is_none() && (spec.is_divided() || siblings.spread_by.is_some()) {
                siblings.add(cluster);
                staying.push(index);
            }
            found
        };
        let mut all: Vec<_> = placement.parts.iter().enumerate().map(&mut departure).collect();
        // A copy too many is only dropped, but replicas must have other room first.
        if spec.is_divided() && staying.len() > spec.most_clusters() {
            staying.sort_by_cached_key(|it| {
                let part = &placement.parts[*it];
                let replicas =
                    self.allocations.get(part.allocation).map(|it| it.workload.demand.replicas());
                (
                    part.is_live(),
                    part.departure.is_some(),
                    !self.is_reachable(&part.cluster, now),
                    Reverse(replicas),
                )
            });
            let surplus =
                staying[spec.most_clusters()..].iter().filter(|it| placement.parts[**it].is_live());
            surplus.for_each(|it| all[*it] = Some(Departure::surplus(spec)));
        }
        all
    }

    pub(super) fn has_left_pods(&self, former: &FormerCluster) -> bool {
        former
            .allocation
            .and_then(|id| self.allocations.get(id))
            .is_some_and(|it| it.observed_replicas > 0)
    }

    /// A cluster must stay up for as long as it may be down, or one that flaps would get it back each time.
    fn may_go_back(&self, placement: &Placement, former: &FormerCluster, now: Timestamp) -> bool {
        let Some(entry) = self.clusters.get(&former.cluster) else { return true };
        let after = placement.spec.terms().failover_after.filter(|_| former.has_failed);
        !self.has_left_pods(former)
            && former.retry_time.is_none_or(|time| time <= now)
            && after.is_none_or(|after| entry.outage.has_been_over_for(after, now))
    }

    pub(super) fn has_news_of_departures(&self, placement: &Placement, now: Timestamp) -> bool {
        !self.departures(placement, now).iter().eq(placement.parts.iter().map(|it| &it.departure))
            || placement.parts.iter().any(|it| it.is_drained && !self.is_being_drained(it))
            || placement.former.iter().any(|it| self.may_go_back(placement, it, now))
    }

    /// Brings a placement's record up to date, and has it wait if it is to leave a cluster.
    pub(super) fn note_departures(&mut self, key: &PlacementKey, now: Timestamp) {
        let Some(old) = self.placements.get(key).filter(|it| self.has_news_of_departures(it, now))
        else {
            return;
        };
        let (old, mut former) = (Arc::clone(old), old.former.clone());
        let noted = |(part, departure): (&Part, _)| Part {
            departure,
            is_drained: self.is_being_drained(part),
            ..part.clone()
        };
        let mut parts = Vec::from_iter(old.parts.iter().zip(self.departures(&old, now)).map(noted));
        // Jobs that have yet to run again have nothing to move.
        parts.retain(|it| it.is_live() || it.departure.is_none());
        former.retain(|it| !self.may_go_back(&old, it, now));
        self.edit_placement(key, now, |new| {
            (new.parts, new.former) = (parts, former);
            if new.parts != old.parts {
                new.forget_nominations();
                wait_to_leave(new, now);
            }
        });
    }
}

/// It waits with its own age, as after any loss.
pub(super) fn wait_to_leave(placement: &mut Placement, now: Timestamp) {
    if placement.departing().next().is_some() {
        placement.waiting.get_or_insert_with(|| Waiting::new(placement.ticket, now));
    }
}
