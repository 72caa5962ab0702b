//! What a hold remembers of a resize, to tell the allocation's old pods from its new ones.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::Resources;

/// Old pods are told by their size where that changes, and else by their age.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rollout {
    /// Components that only a new pod can be a replica of, though old ones have their size.
    pub restarted: BTreeSet<usize>,
    /// The sizes that the changed components were declared with.
    pub declared_sizes: Vec<Resources>,
    /// The sizes that their pods really had.
    pub seen_sizes: Vec<Resources>,
    /// The size of each old pod that still runs when the last new one starts.
    pub lingering: Vec<Resources>,
}

impl Rollout {
    /// Whether a pod that is `distance` from its nearest component has one of the old sizes.
    pub(crate) fn is_old_size(&self, size: &Resources, distance: u64) -> bool {
        distance > 0
            && (self.seen_sizes.contains(size)
                || self.declared_sizes.iter().any(|old| old.distance(size) < distance))
    }
}
