//! Every cluster's entry, sorted by name, with the summary that filtering and scoring read.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use berth_model::{ClusterId, ClusterName};

use crate::cluster_entry::ClusterEntry;
use crate::schedule::Summary;

/// The only way to change an entry drops its summary, so none is ever out of date.
#[derive(Debug, Default)]
pub(super) struct ClusterIndex {
    /// One that a snapshot shares is copied when it changes.
    entries: Vec<Arc<ClusterEntry>>,
    /// Parallel to the entries, and made when first needed.
    summaries: Vec<OnceLock<Summary>>,
    positions: Arc<HashMap<ClusterName, usize>>,
    names: Arc<HashMap<ClusterId, ClusterName>>,
}

impl ClusterIndex {
    pub(super) fn snapshot(&self) -> Self {
        Self {
            entries: self.entries.clone(),
            summaries: self.entries.iter().map(|_| OnceLock::new()).collect(),
            positions: Arc::clone(&self.positions),
            names: Arc::clone(&self.names),
        }
    }

    pub(super) fn contains(&self, name: &ClusterName) -> bool {
        self.positions.contains_key(name)
    }

    pub(super) fn get(&self, name: &ClusterName) -> Option<&ClusterEntry> {
        Some(&self.entries[self.position(name)?])
    }

    pub(super) fn by_id(&self, id: ClusterId) -> Option<&ClusterEntry> {
        self.get(self.names.get(&id)?)
    }

    /// Valid until a cluster is inserted or removed, and again once that has been undone.
    pub(super) fn position(&self, name: &ClusterName) -> Option<usize> {
        self.positions.get(name).copied()
    }

    pub(super) fn at(&self, position: usize) -> &ClusterEntry {
        &self.entries[position]
    }

    pub(super) fn at_mut(&mut self, position: usize) -> &mut ClusterEntry {
        self.summaries[position].take();
        Arc::make_mut(&mut self.entries[position])
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &ClusterEntry> {
        self.entries.iter().map(|entry| &**entry)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &ClusterName> {
        self.iter().map(|entry| &entry.cluster.name)
    }

    pub(super) fn summarised(&self) -> impl ExactSizeIterator<Item = (&ClusterEntry, &Summary)> {
        let both = self.entries.iter().zip(&self.summaries);
        both.map(|(entry, summary)| (&**entry, summary.get_or_init(|| Summary::of(entry))))
    }

    pub(super) fn with_summary(&self, name: &ClusterName) -> Option<(&ClusterEntry, &Summary)> {
        Some(self.summarised_at(self.position(name)?))
    }

    pub(super) fn summarised_at(&self, position: usize) -> (&ClusterEntry, &Summary) {
        let entry = self.at(position);
        (entry, self.summaries[position].get_or_init(|| Summary::of(entry)))
    }

    /// No other entry may have its name. It takes time for each entry that sorts after it.
    pub(super) fn insert(&mut self, entry: ClusterEntry) {
        let position =
            self.entries.partition_point(|other| other.cluster.name < entry.cluster.name);
        Arc::make_mut(&mut self.names).insert(entry.cluster.id, entry.cluster.name.clone());
        self.entries.insert(position, Arc::new(entry));
        self.summaries.insert(position, OnceLock::new());
        self.renumber_from(position);
    }

    pub(super) fn remove(&mut self, name: &ClusterName) -> Option<ClusterEntry> {
        let position = Arc::make_mut(&mut self.positions).remove(name)?;
        let entry = self.entries.remove(position);
        Arc::make_mut(&mut self.names).remove(&entry.cluster.id);
        self.summaries.remove(position);
        self.renumber_from(position);
        Some(Arc::unwrap_or_clone(entry))
    }

    fn renumber_from(&mut self, first: usize) {
        let names = self.entries[first..].iter().map(|entry| entry.cluster.name.clone());
        Arc::make_mut(&mut self.positions).extend(names.zip(first..));
    }
}
