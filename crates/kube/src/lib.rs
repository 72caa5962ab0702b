//! How Berth reads a Kubernetes cluster: kubeconfigs, clients, and a mirror kept by list and watch.
//!
//! No error from this crate quotes a kubeconfig or a server's reply, since either may hold a secret.

mod call;
mod client;
pub mod client_certificate;
mod dialer;
pub mod dynamic;
mod error;
pub mod handshake;
mod inspect;
mod kubeconfig;
mod mirror;
mod namespace;
mod node;
mod object;
mod pod;
pub mod rbac;
mod system_trust;
mod watch;

pub use call::{Call, Reply};
pub use client::ClusterClient;
pub use dialer::Dialer;
pub use error::ClusterError;
pub use inspect::Inspection;
pub use kubeconfig::{Kubeconfig, KubeconfigError};
pub use mirror::Mirror;
pub use namespace::Annotated;
pub use object::{Metadata, Owner};
