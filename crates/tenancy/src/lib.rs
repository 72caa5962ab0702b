//! Environments, and the suspension of tenants.

pub mod environment;
pub mod tenant;
