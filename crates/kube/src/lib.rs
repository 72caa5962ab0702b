//! How Berth talks to a Kubernetes cluster: kubeconfigs, clients, a cache kept by list and watch,
//! and objects and workloads on kube's `Api`.
//!
//! No error from this crate quotes a kubeconfig, which holds secrets. Only [`objects::ObjectError`]
//! quotes a server: its reason for refusing an object, unless that object is a Secret.

mod cache;
mod call;
mod claims;
mod client;
mod cluster_objects;
mod daemon_sets;
mod dialer;
mod error;
pub mod handshake;
mod inspect;
mod jobs;
mod kubeconfig;
mod list;
mod namespace;
mod node;
pub mod objects;
mod own_cluster;
mod pod;
mod pod_rules;
pub mod rbac;
mod served_kinds;
mod slim;
pub mod system_namespaces;
mod throttling;
mod tls;
mod watch;
pub mod workloads;

pub use cache::ClusterCache;
pub use call::{Call, Reply};
pub use client::ClusterClient;
pub use dialer::Dialer;
pub use error::ClusterError;
pub use inspect::Inspection;
pub use kube::api::{ListParams, ObjectList};
pub use kubeconfig::{Kubeconfig, KubeconfigError};
pub use namespace::Annotated;
pub use own_cluster::{connect_to_own_cluster, usual_kubeconfigs};
pub use slim::{Condition, Metadata, timestamp};
