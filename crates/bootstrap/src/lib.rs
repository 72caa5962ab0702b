//! Profiles, and the steps that make a cluster ready.
