//! Reads Kubernetes manifests, and the demand that they make.
//!
//! [`objects`] reads text as `kubectl apply -f` does, and a [`Reader`] adds up what those objects ask
//! of a cluster. Neither does any I/O.

mod autoscalers;
mod brought;
mod catalog;
mod claims;
mod demand;
mod digest;
mod drafts;
mod error;
mod field;
mod json;
mod kinds;
mod node;
mod node_rules;
mod object;
mod peers;
mod pod;
mod requests;
mod scalar;
mod security;
mod syntax;
mod warnings;
mod workload;
mod yaml;

pub use autoscalers::{Autoscaled, Scale, autoscaled};
pub use demand::{Reader, Reading};
pub use drafts::{Draft, Drafts, Offspring, PodDraft};
pub use error::ManifestError;
pub use kinds::Kinds;
use object::Source;
pub use object::{MAX_BYTES, Object, objects};
