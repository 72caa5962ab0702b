//! Deep checks of a cluster's health, and its readiness to upgrade.
//!
//! [`Monitor`] runs the periodic checks, whose settings and results are in [`berth_model::checks`].
//! The public modules answer on request. Each keeps its rules in plain functions, given the time.

mod addons;
mod certificates;
pub mod crashloops;
mod endpoint;
pub mod kubeadm;
pub mod members;
mod monitor;
pub mod nodes;
mod read;
pub mod upgrade;
pub mod usage;
mod version;

pub use monitor::{Monitor, Remote};
pub use version::{Minor, Target, Version};
