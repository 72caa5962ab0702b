//! TLS, tokens, roles and the audit log.

mod certificates;
mod command_line;
mod replicas;
pub mod rig;
mod roles;
mod scopes;
