//! Every cluster's site, in order of name, with its summary for placement.

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::cluster_entry::ClusterEntry;
use crate::schedule::Summary;
use berth_model::ClusterName;

/// The only way to change a site drops its summary, so none is ever out of date.
#[derive(Clone, Debug)]
pub(super) struct ClusterIndex {
    entries: Vec<ClusterEntry>,
    /// Parallel to the sites, and made when first needed.
    summaries: Vec<OnceLock<Summary>>,
    positions: HashMap<ClusterName, usize>,
}

impl ClusterIndex {
    pub(super) fn contains(&self, name: &ClusterName) -> bool {
        self.positions.contains_key(name)
    }

    pub(super) fn get(&self, name: &ClusterName) -> Option<&ClusterEntry> {
        Some(&self.clusters[*self.positions.get(name)?])
    }

    pub(super) fn get_mut(&mut self, name: &ClusterName) -> Option<&mut ClusterEntry> {
        let position = *self.positions.get(name)?;
        self.summaries[position].take();
        Some(&mut self.clusters[position])
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &ClusterEntry> {
        self.clusters.iter()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &ClusterName> {
        self.iter().map(|entry| &entry.cluster.name)
    }

    pub(super) fn summarised(&self) -> impl ExactSizeIterator<Item = (&ClusterEntry, &Summary)> {
        let both = self.clusters.iter().zip(&self.summaries);
        both.map(|(entry, summary)| (entry, summary.get_or_init(|| Summary::of(entry))))
    }

    /// No other site may have its name.
    pub(super) fn insert(&mut self, entry: ClusterEntry) {
        let position =
            self.clusters.partition_point(|other| other.cluster.name < entry.cluster.name);
        self.positions
            .values_mut()
            .filter(|later| **later >= position)
            .for_each(|later| *later += 1);
        self.positions.insert(entry.cluster.name.clone(), position);
        self.clusters.insert(position, entry);
        self.summaries.insert(position, OnceLock::new());
    }

    pub(super) fn remove(&mut self, name: &ClusterName) -> Option<ClusterEntry> {
        let position = self.positions.remove(name)?;
        self.positions
            .values_mut()
            .filter(|later| **later > position)
            .for_each(|later| *later -= 1);
        self.summaries.remove(position);
        Some(self.clusters.remove(position))
    }
}

impl FromIterator<ClusterEntry> for ClusterIndex {
    fn from_iter<I: IntoIterator<Item = ClusterEntry>>(entries: I) -> Self {
        let mut entries: Vec<ClusterEntry> = entries.into_iter().collect();
        entries.sort_by_cached_key(|entry| entry.cluster.name.clone());
        let positions = entries.iter().map(|entry| entry.cluster.name.clone()).zip(0..).collect();
        Self { summaries: vec![OnceLock::new(); entries.len()], entries, positions }
    }
}
