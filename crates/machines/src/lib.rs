//! Node groups, and a cluster's life cycle.
