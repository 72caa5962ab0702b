//! Reads Kubernetes manifests, and the demand that they make.
//!
//! [`objects`] reads text as `kubectl apply -f` does, and [`demand`] adds up what those objects ask
//! of a cluster. Neither does any I/O.

mod brought;
mod catalog;
mod claims;
mod demand;
mod digest;
mod error;
mod field;
mod json;
mod node_rules;
mod object;
mod peers;
mod pod;
mod requests;
mod scalar;
mod syntax;
mod warnings;
mod workload;
mod yaml;

pub use demand::demand;
pub use error::ManifestError;
pub use object::{MAX_BYTES, Object, objects};
