//! One cluster's room as it was last reported, and whether a waiter may fit or surely fits there.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use berth_scheduler::{ClusterUsage, Usage};

use super::{Oracle, Promise, Request, Standing};
use crate::tests::simulation::cluster::Pod;
use crate::tests::simulation::leader::NOW;
use crate::tests::simulation::packing::{Replica, can_pack};
use crate::tests::simulation::placements::calls::Spec;
use crate::tests::simulation::size::Size;

/// Beyond this many held replicas, their arrangements take too long to list.
const MOST_ARRANGED: usize = 8;

pub struct Room {
    /// What bound pods leave on each node, which is all that kube-scheduler sees.
    pub unrequested: Vec<Size>,
    /// The replicas that have no bound pod.
    owed: Vec<Size>,
    /// Pending pods that are nobody's replica, and may or may not count.
    surplus: Vec<Size>,
    has_stranded_hold: bool,
}

/// How many replicas of `size` the nodes take.
pub fn places(size: Size, free: &[Size]) -> usize {
    free.iter().map(|it| (it.cpu / size.cpu).min(it.memory / size.memory) as usize).sum()
}

impl Room {
    /// Strangers, lost nodes or the order of pods may have left a promise with no node already. A
    /// newcomer is not to blame for that, but must still fit beside the pods that run.
    pub fn may_take(&self, size: Size, count: usize) -> bool {
        let packs = |extra| {
            let sizes = self.owed.iter().copied().chain(vec![size; extra]);
            let replicas = sizes.map(|size| Replica { size, node: None }).collect();
            can_pack(replicas, self.unrequested.clone())
        };
        if !self.has_stranded_hold && packs(0) {
            return packs(count);
        }
        places(size, &self.unrequested) >= count
    }

    /// What each way to hold the replicas leaves free. `None` if one of them strands a replica.
    pub fn arrangements(&self) -> Option<BTreeSet<Vec<Size>>> {
        let mut held = [&self.owed[..], &self.surplus].concat();
        if self.has_stranded_hold || held.len() > MOST_ARRANGED {
            return None;
        }
        held.sort();
        let mut ways = BTreeSet::from([self.unrequested.clone()]);
        for size in held {
            if ways.iter().any(|free| places(size, free) == 0) {
                return None;
            }
            let next = ways.iter().flat_map(|free| {
                (0..free.len()).filter(|node| size.fits_in(free[*node])).map(|node| {
                    let mut left = free.clone();
                    left[node] = left[node] - size;
                    left
                })
            });
            ways = next.collect();
        }
        Some(ways)
    }

    pub fn is_exact(&self) -> bool {
        self.surplus.is_empty()
    }

    fn surely_takes(&self, size: Size, count: usize) -> bool {
        self.arrangements().is_some_and(|ways| ways.iter().all(|free| places(size, free) >= count))
    }
}

impl Oracle {
    /// As it will be once the allocations that are `gone` have neither pods nor holds.
    pub(super) fn room(&self, cluster: usize, gone: &dyn Fn(&Promise) -> bool) -> Room {
        let view = &self.views[cluster];
        let mut seen = (*view.seen).clone();
        let (mut owed, mut surplus) = (Vec::new(), Vec::new());
        for promise in self.promises_on(cluster) {
            if gone(promise) {
                seen.pods.retain(|pod| pod.owner != Some(promise.owner));
                continue;
            }
            let count = |is_it: fn(&&Pod) -> bool| self.pods_of(promise).filter(is_it).count();
            let (running, pending) = (count(|it| it.is_running()), count(|it| it.node.is_none()));
            let wanted = if promise.standing == Standing::Live { promise.spec.replicas } else { 0 };
            let lacking = wanted.saturating_sub(running);
            owed.extend(vec![promise.spec.size; lacking]);
            surplus.extend(vec![promise.spec.size; pending.saturating_sub(lacking)]);
        }
        let free = |node| if seen.is_usable(node) { seen.unrequested(node) } else { Size::ZERO };
        let unrequested = (0..seen.nodes.len()).map(free).collect();
        Room { unrequested, owed, surplus, has_stranded_hold: view.has_stranded_hold }
    }

    /// The replicas that a waiter needs room for. Pods from before a shrink may serve again.
    pub(super) fn lacking(&self, request: &Request) -> usize {
        let has = |it: &Promise| {
            it.spec.replicas.max(self.pods_of(it).filter(|pod| pod.is_running()).count())
        };
        request.spec.replicas.saturating_sub(self.promise_of(request).map_or(0, has))
    }

    /// Whether nothing but room can keep the waiter from the cluster.
    pub(super) fn is_surely_eligible(&self, request: &Request, cluster: usize) -> bool {
        let is_leaving = |it: &Promise| {
            matches!(it.standing, Standing::Preempted { .. })
                && it.name == request.number
                && self.pods_of(it).count() > 0
        };
        self.views[cluster].is_fresh()
            && self.views[cluster].seen.usable_nodes().count() > 0
            && request.spec.allows(cluster)
            && !self.tenants[request.spec.tenant].is_suspended
            && self.is_surely_within_quota(request)
            && match self.promise_of(request) {
                Some(promise) => promise.cluster == cluster && promise.standing == Standing::Live,
                None => !self.promises_on(cluster).any(is_leaving),
            }
    }

    /// The nominees on the cluster that may go before `request`.
    pub(super) fn rivals(&self, request: &Request, cluster: usize) -> Vec<&Request> {
        let own = request.nomination().filter(|it| it.saved.cluster == cluster);
        let is_rival = |other: &&Request| {
            let Some(theirs) = other.nomination().filter(|it| it.saved.cluster == cluster) else {
                return false;
            };
            let is_later = own.is_some_and(|own| own.made.end() < theirs.made.start());
            other.number != request.number
                && (other.spec.priority, !is_later) >= (request.spec.priority, true)
        };
        self.waiters().filter(is_rival).collect()
    }

    /// Saved room cannot be in its way if none of its pods could land on a nominated node.
    fn is_clear_of_saved_room(&self, request: &Request, cluster: usize, room: &Room) -> bool {
        let rivals = self.rivals(request, cluster);
        let mut nodes = rivals.iter().flat_map(|it| it.nomination().unwrap().saved.nodes.keys());
        nodes.all(|node| !request.spec.size.fits_in(room.unrequested[*node]))
            && !self.awaits_a_nominees_pods(request, cluster)
    }

    pub(super) fn awaits_a_nominees_pods(&self, request: &Request, cluster: usize) -> bool {
        self.promises_on(cluster).any(|it| {
            it.guarded_until.is_some_and(|end| NOW.get() <= end)
                && it.standing == Standing::Live
                && self.requests[&it.name].spec.priority >= request.spec.priority
                && self.pods_of(it).filter(|pod| pod.is_running()).count() < it.spec.replicas
        })
    }

    pub(super) fn surely_fits(
        &self,
        request: &Request,
        cluster: usize,
        gone: &dyn Fn(&Promise) -> bool,
    ) -> bool {
        if !self.is_surely_eligible(request, cluster) {
            return false;
        }
        let (room, Spec { size, replicas, .. }) = (self.room(cluster, gone), request.spec);
        let has = self.promise_of(request).map_or(0, |it| it.spec.replicas);
        self.is_clear_of_saved_room(request, cluster, &room)
            && room.surely_takes(size, replicas.saturating_sub(has))
    }

    /// At rest the holds' nodes are known from the usage. Growth is never refused for saved room.
    pub(super) fn fits_at_rest(&self, request: &Request, cluster: usize) -> bool {
        let (room, Spec { size, replicas, .. }) = (self.room(cluster, &|_| false), request.spec);
        let count =
            replicas.saturating_sub(self.promise_of(request).map_or(0, |it| it.spec.replicas));
        let offered = self.views[cluster].offered.as_ref();
        self.is_surely_eligible(request, cluster)
            && (request.promise.is_some() || self.is_clear_of_saved_room(request, cluster, &room))
            && (room.surely_takes(size, count)
                || offered.is_some_and(|it| places(size, it) >= count))
    }

    pub fn check_usage(&mut self, cluster: usize, usage: &ClusterUsage) -> Result<()> {
        let has_stranded_hold = usage.nodes.iter().any(|entry| {
            let Usage { allocatable, requested, held, .. } = &entry.usage;
            let room = if entry.node.is_usable() { Size::of(allocatable) } else { Size::ZERO };
            !Size::of(held).fits_in(room - Size::of(requested))
        });
        let room = self.room(cluster, &|_| false);
        let (unrequested, owed): (Size, Size) =
            (room.unrequested.iter().copied().sum(), room.owed.iter().copied().sum());
        let (free, held) = (Size::of(&usage.total.free), Size::of(&usage.total.held));
        ensure!(
            free.fits_in(unrequested - owed),
            "cluster {cluster} offers {free:?}, but pods leave {unrequested:?}, and {owed:?} is promised"
        );
        ensure!(
            held.fits_in(owed),
            "cluster {cluster} holds {held:?}, and only {owed:?} is promised"
        );
        let usable = usage.nodes.iter().filter(|it| it.node.is_usable());
        let offered: Vec<_> = usable.map(|it| Size::of(&it.usage.free)).collect();
        let view = &mut self.views[cluster];
        let is_plain = !has_stranded_hold && offered.iter().copied().sum::<Size>() == free;
        (view.has_stranded_hold, view.offered) = (has_stranded_hold, is_plain.then_some(offered));
        Ok(())
    }
}
