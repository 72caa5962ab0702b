//! Deep checks of a cluster's health, and its readiness to upgrade.
