//! Bootstraps, and the operations that they run as.
