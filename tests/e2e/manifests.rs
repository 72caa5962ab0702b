//! Demand from manifests.
