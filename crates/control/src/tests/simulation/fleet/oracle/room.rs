//! Counts each cluster's room and each tenant's charge, and tries every choice of clusters.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Oracle;
use crate::tests::simulation::fleet::cluster::Pod;
use crate::tests::simulation::fleet::shown::{Listing, Part};
use crate::tests::simulation::fleet::spec::Spec;

pub const MOVE_TIMEOUT: Duration = Duration::from_hours(1);

impl Oracle {
    pub(super) fn pods_of(&self, number: usize, cluster: usize) -> impl Iterator<Item = &Pod> {
        self.sites[cluster].pods.iter().filter(move |it| it.placement == number)
    }

    /// Without those that were there before its room was held.
    fn new_pods(&self, number: usize, part: &Part) -> impl Iterator<Item = &Pod> {
        let newest_earlier = self.newest_earlier_pods[&part.id];
        self.pods_of(number, part.cluster).filter(move |it| Some(it.create_time) > newest_earlier)
    }

    pub(super) fn is_ready(&self, number: usize, part: &Part) -> bool {
        missing(part, self.pods_of(number, part.cluster).filter(|it| it.is_ready)) == 0
    }

    /// The least and the most that is taken. They differ where pods of an earlier allocation are
    /// in the namespace, which may or may not stand for the new one's.
    fn taken(&self, listing: &Listing, cluster: usize) -> (usize, usize) {
        let pods = self.sites[cluster].pods.len();
        let parts = listing.iter().filter_map(|(number, it)| Some((*number, it.on(cluster)?)));
        parts.fold((pods, pods), |(least, most), (number, part)| {
            let (all, new) = (self.pods_of(number, cluster), self.new_pods(number, part));
            (least + missing(part, all), most + missing(part, new))
        })
    }

    /// The room that the placement can have for certain.
    pub(super) fn room(&self, listing: &Listing, number: usize, cluster: usize) -> usize {
        let (site, priority) = (&self.sites[cluster], self.spec(number).priority);
        let is_saved = listing.iter().any(|(other, shown)| {
            let outranks = self.records.get(other).is_none_or(|it| it.spec.priority >= priority);
            *other != number && outranks && shown.saved_on.contains(&cluster)
        });
        let free = site.cores.saturating_sub(self.taken(listing, cluster).1);
        if site.is_well() && !site.is_drained && !is_saved { free } else { 0 }
    }

    pub(super) fn check_promises(&self, earlier: &Listing) -> Result<()> {
        for (cluster, site) in self.sites.iter().enumerate() {
            let [before, after] = [earlier, &self.listing].map(|it| self.taken(it, cluster).0);
            ensure!(after <= site.cores.max(before), "room is promised twice on c{cluster}");
        }
        for (tenant, quota) in self.quotas.iter().enumerate() {
            let own = self.listing.iter().filter(|(it, _)| self.spec(**it).tenant == tenant);
            let cores: usize = own.map(|(_, it)| it.member_cores()).sum();
            ensure!(quota.is_none_or(|it| cores <= it), "t{tenant} is past its quota, at {cores}");
        }
        Ok(())
    }

    pub fn check_free(&self, cluster: usize, free: i64) -> Result<()> {
        let (least, most) = self.taken(&self.listing, cluster);
        let left = |taken| self.sites[cluster].cores.saturating_sub(taken) as i64;
        let expected = left(most)..=left(least);
        ensure!(expected.contains(&free), "c{cluster} offers {free} cores, not {expected:?}");
        Ok(())
    }

    /// The most that the tenant can be charged.
    fn charge(&self, listing: &Listing, tenant: usize) -> usize {
        let mut charge = 0;
        for (&number, shown) in listing {
            let Some(spec) = self.records.get(&number).map(|it| it.spec) else { continue };
            if spec.tenant != tenant {
                continue;
            }
            for cluster in 0..self.sites.len() {
                let pods = self.pods_of(number, cluster).count();
                let successor = shown.members().iter().map(Part::cores).min().unwrap_or(0);
                charge += match shown.on(cluster) {
                    None if spec.is_preemptible => pods,
                    None => 0,
                    Some(part) if pods > part.cores() => pods,
                    Some(part) if !shown.is_leaving(cluster) => part.cores(),
                    Some(part) if spec.is_divided => part.side,
                    Some(part) if shown.under_way().count() > 1 => part.cores(),
                    Some(part) => part.cores().saturating_sub(successor),
                };
            }
        }
        charge
    }

    pub(super) fn quota_left(&self, listing: &Listing, tenant: usize) -> usize {
        self.quotas[tenant].map_or(usize::MAX, |it| it.saturating_sub(self.charge(listing, tenant)))
    }

    pub(super) fn are_apart(&self, spec: &Spec, clusters: &[usize]) -> bool {
        let regions = BTreeSet::from_iter(clusters.iter().map(|it| self.sites[*it].traits.region));
        !spec.is_spread || regions.len() == clusters.len()
    }

    /// Every set of clusters that would meet the spec for certain, but for the quota. It has all
    /// that are kept, and others of those that are open.
    pub(super) fn choices(
        &self,
        listing: &Listing,
        number: usize,
        kept: &[Part],
        is_open: impl Fn(usize) -> bool,
    ) -> Vec<Vec<usize>> {
        let (spec, all) = (self.spec(number), 0..self.sites.len());
        let own = |cluster| kept.iter().find(|it| it.cluster == cluster);
        let share = |cluster: &usize| {
            let room = self.room(listing, number, *cluster) + own(*cluster).map_or(0, Part::cores);
            room.saturating_sub(spec.side)
        };
        let is_usable = |cluster: &usize| {
            let is_open = is_open(*cluster) && self.pods_of(number, *cluster).next().is_none();
            self.allows(&spec, *cluster)
                && (own(*cluster).is_some() || is_open)
                && share(cluster) >= if spec.is_divided { 1 } else { spec.web }
        };
        let would_do = |set: &Vec<usize>| {
            (spec.min..=spec.most()).contains(&set.len())
                && kept.iter().all(|it| set.contains(&it.cluster))
                && self.are_apart(&spec, set)
                && set.iter().all(is_usable)
                && set.iter().map(share).sum::<usize>() >= spec.web
        };
        let set = |bits: usize| all.clone().filter(|it| bits >> it & 1 == 1).collect();
        (0..1 << all.len()).map(set).filter(would_do).collect()
    }
}

fn missing<'a>(part: &Part, pods: impl Iterator<Item = &'a Pod>) -> usize {
    let mut missing = part.replicas();
    pods.for_each(|pod| missing[pod.component] = missing[pod.component].saturating_sub(1));
    missing.iter().sum()
}
