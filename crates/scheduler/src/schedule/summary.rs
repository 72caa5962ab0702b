//! What filtering and scoring read of a cluster, in a few cache lines.
//!
//! A decision visits every cluster, and a whole [`ClusterEntry`] is too scattered for that.

use berth_model::cluster::Weight;
use berth_model::{Bytes, Resources, Timestamp, Utilisation};

use super::filter;
use crate::cluster_entry::ClusterEntry;

/// It holds for as long as its entry does not change, whatever the time and the request.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    /// Up to then the cluster is open to placements. Otherwise the entry itself must be asked.
    open_until: Option<Timestamp>,
    suspect_before: Option<Timestamp>,
    pub(super) ready_share: f64,
    pub(super) has_usable_node: bool,
    pub(super) utilisation: Utilisation,
    pub(super) load: f64,
    pub(super) free: Resources,
    pub(super) free_storage: Option<Bytes>,
    pub(super) weight: Weight,
    pub(super) applications: u32,
}

impl Summary {
    pub(crate) fn of(entry: &ClusterEntry) -> Self {
        let Some(observed) = &entry.observed else { return Self::default() };
        let (capacity, used) = (&observed.capacity, observed.capacity.utilisation);
        // At the start of time nothing has aged, so that any failure shows.
        let is_open = filter::check_open(entry, Timestamp::default()).is_ok();
        Self {
            open_until: is_open.then(|| observed.fresh_until()),
            suspect_before: entry.suspect_before(),
            ready_share: f64::from(capacity.node_count.ready)
                / f64::from(capacity.node_count.total),
            has_usable_node: capacity.has_usable_node,
            utilisation: used,
            load: 0.35 * used.cpu
                + 0.35 * used.memory
                + 0.2 * used.pods
                + 0.1 * (f64::from(entry.applications) / 100.0).min(1.0),
            free: capacity.total_free.clone(),
            free_storage: entry.free_storage(),
            weight: entry.cluster.settings.weight,
            applications: entry.applications,
        }
    }

    pub(super) fn is_surely_open(&self, now: Timestamp) -> bool {
        self.open_until.is_some_and(|until| now <= until)
    }

    pub(super) fn is_suspect(&self, now: Timestamp) -> bool {
        self.suspect_before.is_some_and(|end| now < end)
    }
}
