//! The ledger, driven through its public calls with made-up clusters and time.
#![cfg(test)]

mod adoption;
mod backlog;
mod budgets;
mod clusters;
mod drift;
mod fleet;
mod grace;
mod growth;
mod holds;
mod interleavings;
mod jobs;
mod large;
mod lifecycle;
mod metering;
mod moves;
mod observed;
mod outside;
mod overlaps;
mod pause;
mod placement;
mod placements;
mod plans;
mod properties;
mod reports;
mod resize;
mod rules;
mod savepoints;
mod shorthand;
mod strangers;
mod tenant_pools;
mod tenants;
mod what_if;
mod whole_cluster;
mod work_limit;
mod world;
