//! Shares out replicas among given clusters: evenly, and moving none that can stay.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use berth_model::placement::Share;

use super::goal::Seat;

/// `width` is the number of divided components.
pub(super) fn sum<'a>(shares: impl Iterator<Item = &'a Share>, width: usize) -> Share {
    shares
        .fold(vec![0; width], |total, share| total.iter().zip(share).map(|(a, b)| a + b).collect())
}

/// The greatest number in `low..=high` that `holds`, given that `low` does. `high` is tried first.
pub(super) fn greatest(mut low: u32, mut high: u32, holds: impl Fn(u32) -> bool) -> u32 {
    let mut next = high;
    while low < high {
        if holds(next) {
            low = next;
        } else {
            high = next - 1;
        }
        next = low.midpoint(high + 1);
    }
    low
}

/// Gives each of `more` to whichever has least, and is below its cap.
fn level(counts: &[u32], caps: &[u32], more: u32) -> Vec<u32> {
    let mut counts = counts.to_vec();
    let open = (0..counts.len()).filter(|it| counts[*it] < caps[*it]);
    let mut open: BinaryHeap<_> = open.map(|it| Reverse((counts[it], it))).collect();
    for _ in 0..more {
        let Some(Reverse((_, seat))) = open.pop() else { break };
        counts[seat] += 1;
        open.extend((counts[seat] < caps[seat]).then_some(Reverse((counts[seat], seat))));
    }
    counts
}

/// What each seat keeps, with at least one of each component and no more than `totals` in all. Where
/// that takes replicas away, `starts_afresh` takes all that it can, so that the rest come out even.
pub(super) fn kept(seats: &[Seat], totals: &[u32], starts_afresh: bool) -> Option<Vec<Share>> {
    let within = |(has, total): (&u32, &u32)| (*has).max(1).min(*total);
    let mut shares: Vec<Share> =
        seats.iter().map(|it| it.share.iter().zip(totals).map(within).collect()).collect();
    for (component, total) in totals.iter().enumerate() {
        let excess = |shares: &[Share]| {
            shares.iter().map(|it| it[component]).sum::<u32>().saturating_sub(*total)
        };
        if starts_afresh && excess(&shares) > 0 {
            let open = shares.iter_mut().zip(seats).filter(|(_, seat)| !seat.is_closed);
            open.for_each(|(share, _)| share[component] = 1);
        }
        let rank = |seat: usize, count: u32| {
            (count > 1 && !seats[seat].is_done).then_some((seats[seat].is_closed, count, seat))
        };
        let mut givers: BinaryHeap<_> =
            (0..seats.len()).filter_map(|it| rank(it, shares[it][component])).collect();
        for _ in 0..excess(&shares) {
            let (_, count, seat) = givers.pop()?;
            shares[seat][component] = count - 1;
            givers.extend(rank(seat, count - 1));
        }
    }
    Some(shares)
}

pub(super) struct Sharing<'a> {
    pub(super) seats: &'a [Seat],
    pub(super) totals: &'a [u32],
    /// The components, in the order in which they get room.
    pub(super) order: &'a [usize],
    pub(super) fits: &'a dyn Fn(&Seat, &[u32]) -> bool,
}

impl Sharing<'_> {
    /// The most of one component, up to `high`, that a seat can have beside the rest of a `share` that fits.
    fn most(&self, seat: usize, share: &Share, component: usize, high: u32) -> u32 {
        greatest(share[component], high, |count| {
            let mut share = share.clone();
            share[component] = count;
            (self.fits)(&self.seats[seat], &share)
        })
    }

    /// Adds to `shares` as much as fits. Returns whether they then have the totals.
    pub(super) fn fill(&self, shares: &mut [Share]) -> bool {
        let mut is_open: Vec<_> = self.seats.iter().map(|it| !it.is_closed).collect();
        let mut is_whole = true;
        for (seat, share) in shares.iter_mut().enumerate() {
            if (self.fits)(&self.seats[seat], share) {
                continue;
            }
            let wanted =
                std::mem::replace(share, self.totals.iter().map(|it| 1.min(*it)).collect());
            if !(self.fits)(&self.seats[seat], share) {
                (is_open[seat], is_whole) = (false, false);
                continue;
            }
            for &component in self.order {
                share[component] = self.most(seat, share, component, wanted[component]);
            }
        }
        for &component in self.order {
            is_whole &= self.fill_one(shares, &is_open, component);
        }
        is_whole
    }

    /// Only a seat that an even share does not fit is searched for its limit.
    fn fill_one(&self, shares: &mut [Share], is_open: &[bool], component: usize) -> bool {
        let (counts, total) =
            (Vec::from_iter(shares.iter().map(|it| it[component])), self.totals[component]);
        let more = total.saturating_sub(counts.iter().sum());
        let mut caps: Vec<_> = counts
            .iter()
            .zip(is_open)
            .map(|(count, is_open)| if *is_open { total } else { *count })
            .collect();
        loop {
            let (even, mut all_fit) = (level(&counts, &caps, more), true);
            for (seat, share) in shares.iter_mut().enumerate() {
                share[component] = self.most(seat, share, component, even[seat]);
                if share[component] < even[seat] {
                    (caps[seat], all_fit) = (share[component], false);
                }
            }
            if all_fit {
                return even.iter().sum::<u32>() == total;
            }
        }
    }
}
