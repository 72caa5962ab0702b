//! The ledger, driven through its public calls with made-up clusters and time.
#![cfg(test)]

mod clusters;
mod fleet;
mod holds;
mod lifecycle;
mod placement;
mod properties;
mod reports;
