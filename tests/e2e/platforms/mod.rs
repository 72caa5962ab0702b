//! What other people's clusters and clients do differently.

mod autopilot;
mod certificates;
mod clients;
mod rancher;
