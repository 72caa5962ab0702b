//! Scores the clusters that passed the filters, from their sums alone.

use std::cmp::Ordering;

use super::{Fit, Request};
use crate::room::Room;
use crate::site::Site;
use crate::{Candidate, Strategy, Timestamp};

/// A cluster in the running. The better one compares greater.
pub(super) struct Contender<'a> {
    pub(super) site: &'a Site,
    pub(super) room: &'a Room,
    /// Ranks behind all others, whatever its score.
    pub(super) is_suspect: bool,
    /// Set once it is found to need more nodes, which ranks it behind those that may have room now.
    pub(super) scale_up: Option<Box<Fit>>,
    score: f64,
    /// Breaks a tie ahead of the load.
    precedence: i32,
    load: f64,
}

/// `admitted` is in order of name.
pub(super) fn score<'a>(
    admitted: &[(&'a Site, &'a Room)],
    request: &Request<'_>,
) -> Vec<Contender<'a>> {
    let next_in_turn = admitted.partition_point(|(site, _)| request.rotation.has_passed(site));
    let contender = |(index, &(site, room)): (usize, &(&'a Site, &'a Room))| {
        let settings = &site.cluster.settings;
        let utilisation = room.utilisation;
        let (weight, apps) = (f64::from(settings.weight.get()), f64::from(site.applications));
        let load = 0.35 * utilisation.cpu
            + 0.35 * utilisation.memory
            + 0.2 * utilisation.pods
            + 0.1 * (apps / 100.0).min(1.0);
        let crowd = 0.75 * apps.min(100.0);
        let roominess = roominess(site, room, request);

        let mut precedence = 0;
        let score = match request.strategy {
            Strategy::WeightedResource => 100.0 * weight + 100.0 * roominess - crowd,
            Strategy::LeastLoaded => 1000.0 + 200.0 * roominess - 100.0 * load - crowd,
            Strategy::RegionBased => {
                let preferred = &request.workload.preferred_region;
                let bonus =
                    if preferred.is_some() && *preferred == settings.region { 250.0 } else { 0.0 };
                bonus + 50.0 * weight + 150.0 * roominess - crowd
            }
            Strategy::LeastApps => roominess - apps,
            Strategy::BinPack => load,
            Strategy::RoundRobin => {
                let turns_to_wait = (index + admitted.len() - next_in_turn) % admitted.len();
                (admitted.len() - turns_to_wait) as f64
            }
            Strategy::WeightedRoundRobin => {
                // Were load to order clusters of unequal weight, the cycle would differ from one
                // round to the next, and six calls in a row could miss 3:2:1.
                precedence = settings.weight.get();
                request.rotation.claim(site)
            }
        };
        let is_suspect = site.is_suspect(request.now);
        Contender { site, room, is_suspect, scale_up: None, score, precedence, load }
    };
    admitted.iter().enumerate().map(contender).collect()
}

/// From 0 to 1: how many times over, up to ten, the request would fit.
fn roominess(site: &Site, room: &Room, request: &Request<'_>) -> f64 {
    let ratio = |free: Option<i64>, needed: i64| match (free, needed) {
        (_, 0) => 1.0,
        (None, _) => 0.7,
        (Some(free), _) => (free as f64 / needed as f64).min(10.0) / 10.0,
    };
    let (free, needed) = (&room.total_free, &request.total);
    0.35 * ratio(Some(free.cpu.0), needed.cpu.0)
        + 0.35 * ratio(Some(free.memory.0), needed.memory.0)
        + 0.1 * ratio(site.free_storage().map(|free| free.0), request.storage.0)
        + 0.2 * ratio(Some(free.pods), needed.pods)
}

impl Contender<'_> {
    pub(super) fn candidate(&self, now: Timestamp) -> Candidate {
        self.site.candidate(self.score, self.scale_up.is_some(), now)
    }
}

impl Ord for Contender<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.is_suspect.cmp(&self.is_suspect))
            .then_with(|| other.scale_up.is_some().cmp(&self.scale_up.is_some()))
            .then_with(|| self.score.total_cmp(&other.score))
            .then_with(|| self.precedence.cmp(&other.precedence))
            .then_with(|| other.load.total_cmp(&self.load))
            .then_with(|| other.site.cluster.name.cmp(&self.site.cluster.name))
    }
}

impl PartialOrd for Contender<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Contender<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Contender<'_> {}
