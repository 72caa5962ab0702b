//! Berth's promises under load, with replicas, and while its parts fail.

mod audit;
mod backing;
mod callers;
mod clusters;
mod leaders;
mod overload;
mod replicas;
pub mod rig;
mod watches;
