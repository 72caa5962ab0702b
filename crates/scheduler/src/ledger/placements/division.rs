//! Finds the fewest clusters that have room for a placement's divided replicas, and each one's share.
//!
//! With one divided component, a division is found whenever there is one: the roomiest cluster of
//! each of the roomiest domains can take as much as any other choice.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use berth_model::placement::Share;
use berth_model::{ClusterName, Resources, Timestamp};

use super::emptying::Emptying;
use super::goal::{Goal, Seat, Slot};
use super::shares::{Sharing, greatest, kept};
use super::supposition::Want;
use crate::cluster_entry::ClusterEntry;
use crate::ledger::Ledger;
use crate::schedule::{self, Scope, Siblings};
use crate::work::WORK_LIMIT;

/// Room is saved for the least costly of the divisions over so many numbers of clusters.
const COMPARED: usize = 3;

/// What is supposed to have left the clusters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outlook {
    Now,
    Preempted,
    Emptied,
}

/// Each cluster's share in the division that came closest.
pub(super) type Closest = Vec<(ClusterName, Share)>;

#[derive(Clone)]
pub(super) enum NoDivision {
    NoRoom(Closest),
    WorkLimit,
}

pub(super) struct Division<'a> {
    ledger: &'a Ledger,
    goal: &'a Goal,
    scope: Scope<'a>,
    outlook: Outlook,
    /// The largest pods are shared out first.
    order: Vec<usize>,
    tried: RefCell<HashMap<(ClusterName, Share), bool>>,
    work_limit: u64,
    now: Timestamp,
}

/// The clusters that could be added, the roomiest first. Each is measured only once its sums put it ahead.
struct Candidates<'a> {
    division: &'a Division<'a>,
    /// Its steps, whether they are more than a bound, and its position.
    ranked: BinaryHeap<(u32, bool, Reverse<usize>)>,
    siblings: Siblings,
}

impl Iterator for Candidates<'_> {
    type Item = ClusterName;

    fn next(&mut self) -> Option<ClusterName> {
        let division = self.division;
        loop {
            let (steps, is_measured, position) = self.ranked.pop()?;
            let cluster = &division.ledger.clusters.at(position.0).cluster;
            if self.siblings.check_allowed(cluster).is_err() || steps == 0 {
                continue;
            }
            if is_measured {
                self.siblings.add(cluster);
                return Some(cluster.name.clone());
            }
            let steps =
                greatest(0, steps, |step| division.fits(&cluster.name, &division.share_at(step)));
            self.ranked.push((steps, true, position));
        }
    }
}

impl<'a> Division<'a> {
    pub(super) fn new(
        ledger: &'a Ledger,
        (goal, scope): (&'a Goal, Scope<'a>),
        outlook: Outlook,
        now: Timestamp,
    ) -> Self {
        let sizes = Vec::from_iter(goal.spec().divided().map(|it| &it.requests));
        let mut order = Vec::from_iter(0..sizes.len());
        order.sort_by_key(|it| {
            Reverse((sizes[*it].extended().count(), sizes[*it].cpu, sizes[*it].memory))
        });
        let work_limit = ledger.effort.spent() + WORK_LIMIT;
        Self { ledger, goal, scope, outlook, order, tried: RefCell::default(), work_limit, now }
    }

    fn has_run_out(&self) -> bool {
        self.ledger.effort.must_stop() || self.ledger.effort.spent() > self.work_limit
    }

    fn fits(&self, cluster: &ClusterName, share: &[u32]) -> bool {
        let Self { ledger, goal, scope, now, .. } = *self;
        let judge = || {
            let Some(entry) = ledger.clusters.get(cluster).filter(|_| !self.has_run_out()) else {
                return false;
            };
            let want = Want::new(&goal.placement, scope, share);
            match self.outlook {
                Outlook::Now => ledger.fits_now(entry, &want, now),
                Outlook::Preempted => ledger.fits_after_preemption(entry, &want, now),
                Outlook::Emptied => Emptying::of(
                    ledger,
                    entry,
                    &want,
                    &ledger.ahead_of(&goal.placement, cluster),
                    now,
                )
                .is_ok(),
            }
        };
        *self.tried.borrow_mut().entry((cluster.clone(), share.to_vec())).or_insert_with(judge)
    }

    /// At the last step a cluster has all the replicas, and before that the same part of each component's.
    fn steps(&self) -> u32 {
        self.goal.totals.iter().copied().fold(1, u32::max)
    }

    fn share_at(&self, step: u32) -> Share {
        let part = |total: &u32| {
            (u64::from(*total) * u64::from(step)).div_ceil(self.steps().into()) as u32
        };
        self.goal.totals.iter().map(part).collect()
    }

    fn candidates(&'a self, siblings: Siblings) -> Candidates<'a> {
        let (spec, now) = (self.goal.spec(), self.now);
        let undivided = spec.workload_with(&vec![0; self.order.len()]).demand.total();
        let sizes = Vec::from_iter(spec.divided().map(|it| &it.requests));
        let bound = |entry: &ClusterEntry| {
            schedule::check_bounds(&entry.cluster, self.scope, spec.workload()).ok()?;
            siblings.check(entry, now).and(schedule::check_open(entry, now)).ok()?;
            let capacity = &entry.observed.as_ref()?.capacity;
            let room = if self.outlook == Outlook::Now {
                &capacity.total_free
            } else {
                &capacity.total_allocatable
            };
            let room: Resources = room.less(&undivided);
            // The sums leave cordoned nodes out.
            Some(greatest(0, self.steps(), |step| {
                let mut left = room.clone();
                sizes
                    .iter()
                    .zip(self.share_at(step))
                    .for_each(|(size, count)| left -= &size.times(count));
                capacity.has_cordoned_node || is_enough(&left, &sizes)
            }))
        };
        let all = self.ledger.clusters.iter().enumerate();
        let ranked =
            all.filter_map(|(position, entry)| Some((bound(entry)?, false, Reverse(position))));
        let ranked: BinaryHeap<_> = ranked.collect();
        self.ledger.effort.spend(20 * ranked.len() as u64);
        Candidates { division: self, ranked, siblings }
    }

    fn seats_with(&self, new: &[ClusterName]) -> Vec<Seat> {
        let new = new.iter().map(|it| Seat::new(it.clone(), vec![0; self.order.len()]));
        self.goal.seats.iter().cloned().chain(new).collect()
    }

    fn kept(&self, seats: &[Seat]) -> Option<Vec<Share>> {
        let is_widened =
            !self.goal.is_move() && self.goal.seats.len() < *self.goal.clusters.start();
        kept(seats, &self.goal.totals, is_widened)
    }

    fn fill(&self, seats: &[Seat], shares: &mut [Share]) -> bool {
        let fits = |seat: &Seat, share: &[u32]| {
            self.goal.leaves_alone(seat, share) || self.fits(&seat.cluster, share)
        };
        Sharing { seats, totals: &self.goal.totals, order: &self.order, fits: &fits }.fill(shares)
    }

    /// The numbers of clusters that may be added, the least first.
    fn additions(&self) -> impl Iterator<Item = usize> + use<> {
        let Goal { clusters, seats, .. } = self.goal;
        clusters.start().saturating_sub(seats.len())..=clusters.end().saturating_sub(seats.len())
    }

    /// Where each new share contains the next, the strategy can choose their clusters without spoiling it.
    fn slots(&self, shares: Vec<Share>, new: &[ClusterName]) -> Vec<Slot> {
        let mut own = shares[self.goal.seats.len()..].to_vec();
        own.sort();
        let is_nested =
            own.windows(2).all(|it| it[0].iter().zip(&it[1]).all(|(less, more)| less <= more));
        self.goal.slots(shares, new.iter().filter(|_| !is_nested).cloned())
    }

    /// Gives `take` each division that fits, over ever more clusters, for as long as it returns true.
    fn search(&'a self, mut take: impl FnMut(Vec<Slot>, usize) -> bool) -> Closest {
        let (mut candidates, mut new, mut closest) = (None, Vec::new(), Closest::new());
        for count in self.additions() {
            if count > 0 {
                let all =
                    candidates.get_or_insert_with(|| self.candidates(self.goal.siblings.clone()));
                new.extend(all.take(count - new.len()));
            }
            let seats = self.seats_with(&new);
            let Some(mut shares) = self.kept(&seats) else { break };
            let is_whole = self.fill(&seats, &mut shares);
            closest = seats.into_iter().map(|it| it.cluster).zip(shares.clone()).collect();
            if new.len() < count || (is_whole && !take(self.slots(shares, &new), count)) {
                break;
            }
        }
        closest
    }

    pub(super) fn fewest(&'a self) -> Result<Vec<Slot>, NoDivision> {
        let mut found = None;
        let closest = self.search(|slots, _| found.replace(slots).is_some());
        found.ok_or(if self.has_run_out() {
            NoDivision::WorkLimit
        } else {
            NoDivision::NoRoom(closest)
        })
    }

    /// As if room were no object, so that a try of it has the figures for a refusal.
    pub(super) fn evenly(&self) -> Option<Vec<Slot>> {
        self.additions().find_map(|count| {
            let seats = self.seats_with(&vec![ClusterName::trusted(""); count]);
            let (mut shares, totals) = (self.kept(&seats)?, &self.goal.totals);
            let sharing = Sharing { seats: &seats, totals, order: &self.order, fits: &|_, _| true };
            sharing.fill(&mut shares).then(|| self.goal.slots(shares, std::iter::empty()))
        })
    }

    /// Uses all the room that there is now, and asks for more only for the rest.
    fn thriftily(&'a self, count: usize) -> Option<Vec<Slot>> {
        let present = Division::new(self.ledger, (self.goal, self.scope), Outlook::Now, self.now);
        let mut candidates = present.candidates(self.goal.siblings.clone());
        let mut new: Vec<_> = candidates.by_ref().take(count).collect();
        new.extend(self.candidates(candidates.siblings).take(count - new.len()));
        let seats = self.seats_with(&new);
        let mut shares = self.kept(&seats).filter(|_| new.len() == count)?;
        present.fill(&seats, &mut shares);
        self.fill(&seats, &mut shares).then(|| self.goal.slots(shares, new.into_iter()))
    }
}

/// Whether what is `left` of a cluster's room is enough in each resource that pods of these sizes request.
fn is_enough(left: &Resources, sizes: &[&Resources]) -> bool {
    sizes.iter().flat_map(|it| it.amounts()).all(|(resource, _)| left.get(resource) >= 0)
}

impl Ledger {
    /// The ways to meet a goal that are worth saving room for.
    pub(super) fn layouts(
        &self,
        (goal, scope): (&Goal, Scope<'_>),
        outlook: Outlook,
        now: Timestamp,
    ) -> Vec<Vec<Slot>> {
        if !goal.spec().is_divided() {
            return vec![goal.slots_of_copies()];
        }
        let (division, mut found, mut counts) =
            (Division::new(self, (goal, scope), outlook, now), Vec::new(), 0);
        division.search(|slots, count| {
            found.extend([slots].into_iter().chain(division.thriftily(count)));
            counts += 1;
            counts < COMPARED
        });
        found
    }
}
