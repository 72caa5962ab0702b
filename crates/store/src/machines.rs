//! Clusters' machine settings.
