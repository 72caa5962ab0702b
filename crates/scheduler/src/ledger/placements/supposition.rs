//! Clusters as they would be if something left them, and what a waiter would need there.
//!
//! Each is a copy of the cluster's entry with other free capacity, so the real fit judges it.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_model::allocation::{Allocation, Workload};
use berth_model::decision::Rejection;
use berth_model::placement::{Placement, RoomByNode, Share};
use berth_model::{AllocationId, Resources, Timestamp};

use super::arrangement::request_for;
use super::goal::has_size;
use crate::capacity::{Capacity, Held, Reusable, needed};
use crate::cluster_entry::ClusterEntry;
use crate::ledger::ownership::OwnedPod;
use crate::ledger::settle::settle_one;
use crate::ledger::{AllocationRequest, Ledger};
use crate::schedule::{self, FilterFailure, Nominee, Nominees, Query, Scope, Summary};

/// The steps of copying one node's free capacity.
const COPYING: u64 = 4;

/// What a placement asks of one cluster: an allocation, or another size for the one that it has there.
pub(super) struct Want<'a> {
    pub(super) placement: &'a Placement,
    pub(super) scope: Scope<'a>,
    pub(super) share: Share,
    pub(super) request: AllocationRequest,
}

impl<'a> Want<'a> {
    pub(super) fn new(placement: &'a Placement, scope: Scope<'a>, share: &[u32]) -> Self {
        Self { placement, scope, share: share.to_vec(), request: request_for(placement, share) }
    }
}

/// What one allocation takes on its cluster, besides its hold.
pub(super) struct Footing {
    pub(super) allocation: Arc<Allocation>,
    pub(super) pods: Vec<(usize, Resources)>,
    groups: Vec<usize>,
}

impl Footing {
    pub(super) fn id(&self) -> AllocationId {
        self.allocation.id
    }

    pub(super) fn has_group(&self, group: usize) -> bool {
        self.groups.binary_search(&group).is_ok()
    }
}

/// A cluster's entry that is never put back. It has been observed.
#[derive(Clone)]
pub(super) struct Supposed(pub(super) ClusterEntry);

impl Supposed {
    pub(super) fn change(&mut self, change: impl FnOnce(&mut Capacity)) {
        if let Some(observed) = &mut self.0.observed {
            change(&mut observed.capacity);
        }
    }

    pub(super) fn remove<'a>(&mut self, leaving: impl Iterator<Item = &'a Footing>) {
        let mut vacated = BTreeSet::new();
        for Footing { allocation, pods, groups } in leaving {
            if allocation.state.is_live() {
                self.0.claimed_storage -= i128::from(allocation.workload.demand.storage().0);
                self.0.manifests.remove(&allocation.id);
            }
            vacated.extend(groups);
            self.change(|capacity| {
                capacity.release(allocation.id);
                pods.iter().for_each(|(node, size)| capacity.suppose_more(*node, size));
            });
        }
        self.change(|capacity| capacity.vacated.append(&mut vacated));
    }

    pub(super) fn count_as_placed(&mut self, nominees: &[Nominee<'_>]) {
        self.change(|capacity| {
            for (name, need) in nominees.iter().flat_map(|(_, nomination)| nomination.nodes.iter())
            {
                if let Some(node) = capacity.node_set.find(name) {
                    capacity.suppose_more(node, &Resources::default().less(need));
                }
            }
        });
    }
}

fn add_by_node(room: &mut RoomByNode, capacity: &Capacity, held: &[Held]) {
    for (node, amount) in held.iter().filter_map(|it| Some((it.node?, &it.amount))) {
        *room.entry(capacity.node_set[node].name.clone()).or_default() += amount;
    }
}

impl Ledger {
    pub(super) fn footing(&self, entry: &ClusterEntry, allocation: &Arc<Allocation>) -> Footing {
        let (mut pods, mut groups, owned) =
            (Vec::new(), Vec::new(), self.pods_of(allocation, entry));
        self.effort.spend(100 + COPYING * owned.len() as u64);
        for (group, own) in OwnedPod::by_group(&owned) {
            // Those of an allocation that has ended count as free already.
            let is_placeholder = group.traits.as_ref().is_some_and(|it| it.low_priority.is_some());
            if is_placeholder && !allocation.state.is_live() {
                continue;
            }
            let pending = own.iter().filter(|it| it.pod.node.is_none()).count();
            let expected =
                entry.observed.iter().flat_map(|it| it.capacity.expected_nodes(own[0].place));
            let nodes = own.iter().filter_map(|it| it.pod.node).chain(expected.take(pending));
            pods.extend(nodes.map(|node| (node, group.requests.clone())));
            groups.push(own[0].place);
        }
        Footing { allocation: Arc::clone(allocation), pods, groups }
    }

    /// The tenant's quota is not looked at.
    pub(super) fn fits_now(&self, entry: &ClusterEntry, want: &Want<'_>, now: Timestamp) -> bool {
        let Want { placement, scope, request, .. } = want;
        if let Some(own) = self.allocation_on(placement, &entry.cluster.name) {
            return self.fits_in_place(entry, own, &request.workload, now);
        }
        let work = self.effort.begin_work();
        let query = Query { is_terse: true, ..self.query(request, *scope, &work, now) };
        let verdict = schedule::place([(entry, &Summary::of(entry))].into_iter(), &query);
        self.effort.end_work(&work);
        verdict.fit.is_some()
    }

    pub(super) fn fits_in_place(
        &self,
        entry: &ClusterEntry,
        own: &Allocation,
        wanted: &Workload,
        now: Timestamp,
    ) -> bool {
        has_size(own, wanted) || self.resized_on(entry, own, wanted, now).is_ok()
    }

    /// What must be free on each node for a placement to be admitted on a cluster that is as
    /// `supposed`. It keeps out of the room of those `ahead`.
    pub(super) fn room_needed(
        &self,
        Supposed(entry): &Supposed,
        Want { placement, scope, request, .. }: &Want<'_>,
        ahead: &[Nominee<'_>],
        now: Timestamp,
    ) -> Result<RoomByNode, Rejection> {
        let capacity = schedule::fresh_capacity(entry, now).map_err(|it| it.against(entry))?;
        self.effort.spend(COPYING * capacity.free.len() as u64);
        let unexplained = || FilterFailure::WorkLimit.against(entry);
        let mut room = RoomByNode::new();
        if let Some(old) = self.allocation_on(placement, &entry.cluster.name) {
            let next = self.resized_on(entry, old, &request.workload, now);
            let next =
                next.map_err(|mut rejections| rejections.pop().unwrap_or_else(unexplained))?;
            let pods = self.pods_of(old, entry);
            let (_, holding) = settle_one(capacity, &next, (&pods, &[]), now, self.config.grace);
            holding.iter().for_each(|it| add_by_node(&mut room, capacity, &it.held));
            let mut had = RoomByNode::new();
            capacity
                .holds
                .get(&old.id)
                .iter()
                .for_each(|it| add_by_node(&mut had, capacity, &it.held));
            room.retain(|name, need| {
                *need = need.less(had.get(name).unwrap_or(&Resources::default())).at_least_zero();
                *need != Resources::default()
            });
            return Ok(room);
        }

        let (work, nobody) = (self.effort.begin_work(), Nominees::default());
        let query =
            Query { nominees: &nobody, is_terse: true, ..self.query(request, *scope, &work, now) };
        let mut verdict = schedule::place([(entry, &Summary::of(entry))].into_iter(), &query);
        let found = verdict
            .fit
            .ok_or_else(|| verdict.rejections.pop().unwrap_or_else(unexplained))
            .and_then(|fit| {
                let demand = fit.admitted.as_ref().unwrap_or(&request.workload.demand);
                schedule::check_saved_room(entry, &query, (ahead, &[]), (demand, &fit.assignments))
                    .map_err(|it| it.against(entry))?;
                let held = needed(
                    &capacity.node_set,
                    demand.components(),
                    &fit.assignments,
                    Reusable::new(),
                );
                add_by_node(&mut room, capacity, &held);
                Ok(room)
            });
        self.effort.end_work(&work);
        found
    }
}
