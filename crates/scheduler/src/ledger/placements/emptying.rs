//! Finds the nodes with the least left to free for a waiter.
//!
//! Every node is supposed to gain the same amount, up to what it has when it is empty. The least
//! amount at which the waiter fits picks out the nodes.

use berth_model::decision::Rejection;
use berth_model::placement::RoomByNode;
use berth_model::{Resources, Timestamp, Utilisation};

use super::supposition::{Supposed, Want};
use crate::capacity::Capacity;
use crate::cluster_entry::ClusterEntry;
use crate::ledger::Ledger;
use crate::schedule::{self, Nominee};

/// At this step each node gains the waiter's whole demand. At the next, it is empty.
const STEPS: u32 = 1024;

/// One cluster, as more and more leaves it.
pub(super) struct Emptying<'a> {
    ledger: &'a Ledger,
    want: &'a Want<'a>,
    start: Supposed,
    /// What each node has free once all that can leave has left.
    most: Vec<Resources>,
    now: Timestamp,
}

impl<'a> Emptying<'a> {
    /// Those `ahead` count as placed. The error is why the waiter would not fit even in the end.
    pub(super) fn of(
        ledger: &'a Ledger,
        entry: &ClusterEntry,
        want: &'a Want<'a>,
        ahead: &[Nominee<'_>],
        now: Timestamp,
    ) -> Result<Self, Rejection> {
        let capacity = schedule::fresh_capacity(entry, now).map_err(|it| it.against(entry))?;
        let (node_set, groups) = (&capacity.node_set, &capacity.observation().pod_groups);
        let own = ledger
            .allocation_on(want.placement, &entry.cluster.name)
            .map(|it| ledger.footing(entry, it));
        let mut most: Vec<_> = node_set.iter().map(|node| node.allocatable.clone()).collect();
        let daemons =
            node_set.index.daemons.iter().filter(|it| own.iter().all(|own| !own.has_group(**it)));
        for group in daemons.map(|place| &groups[*place]) {
            group
                .pods
                .iter()
                .filter_map(|pod| pod.node)
                .for_each(|node| most[node] -= &group.requests);
        }
        own.iter().flat_map(|own| &own.pods).for_each(|(node, size)| most[*node] -= size);
        let held =
            own.iter().filter_map(|own| capacity.holds.get(&own.id())).flat_map(|it| &it.held);
        held.filter_map(|it| Some((it.node?, &it.amount)))
            .for_each(|(node, amount)| most[node] -= amount);
        for (name, need) in ahead.iter().flat_map(|(_, nomination)| nomination.nodes.iter()) {
            node_set.find(name).into_iter().for_each(|node| most[node] -= need);
        }

        let mut start = Supposed(entry.clone());
        start.count_as_placed(ahead);
        start.0.claimed_storage =
            own.iter().map(|it| i128::from(it.allocation.workload.demand.storage().0)).sum();
        let mut emptying = Self { ledger, want, start, most, now };
        if emptying.at(STEPS + 1).is_ok() {
            return Ok(emptying);
        }
        // What stands in its way may be the others' devices, ports or rules.
        let stays =
            |group: &usize| groups[*group].is_daemon || own.iter().any(|it| it.has_group(*group));
        emptying.start.change(|supposed| {
            supposed.vacated = (0..groups.len()).filter(|it| !stays(it)).collect();
            supposed.forget_holds_but(own.as_ref().map(|it| it.id()));
        });
        ledger.effort.spend((groups.len() + capacity.holds.len()) as u64);
        emptying.at(STEPS + 1).map(|_| emptying)
    }

    fn with(&self, gain: impl Fn(&Capacity, usize) -> Resources) -> Result<RoomByNode, Rejection> {
        let mut supposed = self.start.clone();
        supposed.change(|capacity| {
            for node in 0..capacity.free.len() {
                let gain =
                    gain(capacity, node).at_most(&self.most[node].less(&capacity.free[node]));
                capacity.free[node] += &gain.at_least_zero();
            }
            // The thresholds are met by keeping newcomers out, whichever nodes are nominated.
            (capacity.total_free, capacity.utilisation) =
                (capacity.total_allocatable.clone(), Utilisation::default());
        });
        self.ledger.room_needed(&supposed, self.want, &[], self.now)
    }

    fn at(&self, step: u32) -> Result<RoomByNode, Rejection> {
        if step > STEPS {
            return self.with(|capacity, node| self.most[node].less(&capacity.free[node]));
        }
        let (total, mut gain) = (self.want.request.workload.demand.total(), Resources::default());
        for (resource, amount) in total.amounts() {
            gain.put(resource, (amount as f64 * f64::from(step) / f64::from(STEPS)) as i64);
        }
        self.with(|_, _| gain.clone())
    }

    /// The least step below `bound` at which it fits, and where.
    pub(super) fn least(&self, bound: Option<u32>) -> Option<(u32, RoomByNode)> {
        let (mut low, mut high) = (0, bound.map_or(Some(STEPS + 1), |it| it.checked_sub(1))?);
        let mut best = self.at(high).ok()?;
        while low < high {
            let step = low.midpoint(high);
            match self.at(step) {
                Ok(nodes) => (high, best) = (step, nodes),
                Err(_) => low = step + 1,
            }
        }
        Some((high, best))
    }

    /// Whether it would fit once only these nodes had that room.
    pub(super) fn fits_on(&self, nodes: &RoomByNode) -> bool {
        let lack = |capacity: &Capacity, node: usize| {
            nodes
                .get(&capacity.node_set[node].name)
                .map(|need| need.less(&capacity.free[node]))
                .unwrap_or_default()
        };
        self.with(lack).is_ok()
    }
}
