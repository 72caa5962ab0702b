//! Room stays promised, and the accounts follow what real controllers run.

mod adoption;
mod jobs;
mod observed;
mod promises;
pub mod rig;
mod tenants;
