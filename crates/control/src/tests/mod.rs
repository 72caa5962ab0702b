//! The use cases and controllers on a real leader and an embedded database, with no cluster. Time
//! stands still unless a test moves it.

mod allocations;
mod capacity;
mod clusters;
mod controllers;
mod environments;
mod history;
mod leader;
mod operations;
mod placements;
mod rig;
mod simulation;
mod tokens;
mod usage;
