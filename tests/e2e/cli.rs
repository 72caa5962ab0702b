//! What the command line prints, and how it ends.
//!
//! After a change to the output, `INSTA_UPDATE=always ./dev test --test e2e cli::` rewrites the
//! snapshots.

mod allocations;
mod capacity;
mod clusters;
mod doctor;
mod help;
mod operations;
mod placements;
mod service_account;
pub mod terminal;
mod watches;
