//! The ledger, driven through its public calls with made-up clusters and time.
#![cfg(test)]

mod adoption;
mod clusters;
mod fleet;
mod growth;
mod holds;
mod lifecycle;
mod moves;
mod pause;
mod placement;
mod plans;
mod properties;
mod reports;
mod resize;
mod rules;
mod savepoints;
mod shorthand;
mod tenants;
mod world;
