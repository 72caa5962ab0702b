//! What a decision says of a placement's clusters as a set.

use std::collections::BTreeMap;

use crate::{AllocationId, ClusterName, ComponentName};

/// One of a placement's clusters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub cluster: ClusterName,
    /// Its value of the label that the placement is spread by.
    pub domain: Option<String>,
    /// Of each divided component.
    pub replicas: BTreeMap<ComponentName, u32>,
    /// `None` in a refusal.
    pub allocation: Option<AllocationId>,
}

/// Why no set of clusters would do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortfall {
    pub message: String,
    /// Those in which a cluster could have been used, and none had room.
    pub domains: Vec<String>,
}
