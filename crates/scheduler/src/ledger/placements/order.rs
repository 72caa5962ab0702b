//! The queue's order: priority, then the tenant with the least of the fleet for its weight, then age.

use std::collections::HashMap;
use std::num::NonZeroU32;

use berth_model::placement::Placement;
use berth_model::tenant::Queueing;
use berth_model::{Resources, TenantName, Ticket};

use super::Tenancy;
use super::index::{Line, QueueKey, Waiter, queue_key};
use crate::ledger::Ledger;

/// A tenant's dominant share over its weight, as the bits of a float that is not negative, which
/// order as the float does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Share(u64);

impl Ledger {
    pub(super) fn queueing(&self, tenant: Option<&TenantName>) -> Queueing {
        tenant.and_then(|name| self.tenants.get(name)).map(|it| it.queueing).unwrap_or_default()
    }

    pub(in crate::ledger) fn fleet_size(&self) -> Resources {
        self.clusters
            .iter()
            .filter_map(|it| it.observed.as_ref())
            .map(|it| &it.capacity.total_allocatable)
            .sum()
    }

    pub(super) fn share_of(&self, tenant: &Tenancy, fleet: &Resources) -> Share {
        let account = tenant.as_ref().and_then(|name| self.accounts.get(name));
        let weight = self.queueing(tenant.as_ref()).share.map_or(1, NonZeroU32::get);
        Share(
            (account.map_or(0.0, |it| it.used.dominant_share(fleet)) / f64::from(weight)).to_bits(),
        )
    }

    /// `waiters` are in the order of their keys.
    pub(super) fn in_order<'a>(
        &self,
        waiters: impl Iterator<Item = (&'a QueueKey, &'a Waiter)>,
    ) -> Vec<&'a Waiter> {
        let (fleet, mut shares) = (self.fleet_size(), HashMap::new());
        let ranked = waiters.map(|((Line { priority, tenant }, ticket), waiter)| {
            let share = *shares.entry(tenant).or_insert_with(|| self.share_of(tenant, &fleet));
            ((*priority, share, *ticket), waiter)
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, waiter)| waiter).collect()
    }

    /// From 1. It takes a look at each line, and at the waiters of those that only age tells apart.
    pub(super) fn position(&self, placement: &Placement) -> Option<usize> {
        use std::cmp::Ordering::{Equal, Greater, Less};
        let ((own, ticket), fleet) = (queue_key(placement)?, self.fleet_size());
        let share = self.share_of(&own.tenant, &fleet);
        let lines =
            self.placements.lines.iter().take_while(|(line, _)| line.priority <= own.priority);
        let ahead = lines.map(|(line, count)| {
            match line
                .priority
                .cmp(&own.priority)
                .then_with(|| self.share_of(&line.tenant, &fleet).cmp(&share))
            {
                Less => *count,
                Greater => 0,
                // A placement is most often asked about when it is among the youngest.
                Equal => {
                    count
                        - self
                            .placements
                            .queue
                            .range((line.clone(), ticket)..=(line.clone(), Ticket::LAST))
                            .count()
                }
            }
        });
        Some(ahead.sum::<usize>() + 1)
    }
}
