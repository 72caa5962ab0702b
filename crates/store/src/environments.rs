//! Environments and their revisions.
