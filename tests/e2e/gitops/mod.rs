//! The operator and the deploy tools, on real API servers.

mod argo;
mod objects;
mod outages;
pub mod rig;
mod schema;
