//! Every cluster's site, in order of name, with its summary for placement.

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::cluster_entry::ClusterEntry;
use crate::schedule::Summary;
use berth_model::ClusterName;

/// The only way to change a site drops its summary, so none is ever out of date.
#[derive(Clone, Debug)]
pub(super) struct ClusterIndex {
    sites: Vec<ClusterEntry>,
    /// Parallel to the sites, and made when first needed.
    summaries: Vec<OnceLock<Summary>>,
    places: HashMap<ClusterName, usize>,
}

impl ClusterIndex {
    pub(super) fn contains(&self, name: &ClusterName) -> bool {
        self.places.contains_key(name)
    }

    pub(super) fn get(&self, name: &ClusterName) -> Option<&ClusterEntry> {
        Some(&self.sites[*self.places.get(name)?])
    }

    pub(super) fn get_mut(&mut self, name: &ClusterName) -> Option<&mut ClusterEntry> {
        let place = *self.places.get(name)?;
        self.summaries[place].take();
        Some(&mut self.sites[place])
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &ClusterEntry> {
        self.sites.iter()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &ClusterName> {
        self.iter().map(|site| &site.cluster.name)
    }

    pub(super) fn summarised(&self) -> impl ExactSizeIterator<Item = (&ClusterEntry, &Summary)> {
        let both = self.sites.iter().zip(&self.summaries);
        both.map(|(site, summary)| (site, summary.get_or_init(|| Summary::of(site))))
    }

    /// No other site may have its name.
    pub(super) fn insert(&mut self, site: ClusterEntry) {
        let place = self.sites.partition_point(|other| other.cluster.name < site.cluster.name);
        self.places.values_mut().filter(|later| **later >= place).for_each(|later| *later += 1);
        self.places.insert(site.cluster.name.clone(), place);
        self.sites.insert(place, site);
        self.summaries.insert(place, OnceLock::new());
    }

    pub(super) fn remove(&mut self, name: &ClusterName) -> Option<ClusterEntry> {
        let place = self.places.remove(name)?;
        self.places.values_mut().filter(|later| **later > place).for_each(|later| *later -= 1);
        self.summaries.remove(place);
        Some(self.sites.remove(place))
    }
}

impl FromIterator<ClusterEntry> for ClusterIndex {
    fn from_iter<I: IntoIterator<Item = ClusterEntry>>(sites: I) -> Self {
        let mut sites: Vec<ClusterEntry> = sites.into_iter().collect();
        sites.sort_by_cached_key(|site| site.cluster.name.clone());
        let places = sites.iter().map(|site| site.cluster.name.clone()).zip(0..).collect();
        Self { summaries: vec![OnceLock::new(); sites.len()], sites, places }
    }
}
