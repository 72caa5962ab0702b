//! Node groups and the life cycle.
