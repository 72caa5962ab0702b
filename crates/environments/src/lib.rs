//! Environments: a tenant's manifests, deployed in a namespace of their own.
//!
//! Manifests are applied as that namespace's identity. Berth's own user makes the namespace, and
//! watches, stops and removes what runs there.

mod confinement;
mod correction;
mod deployer;
mod input;
mod jobs;
mod managed_namespace;
mod manifests;
mod naming;
mod permissions;
mod quota;
mod ready;
mod stage;

mod workloads;

pub use berth_kube::system_namespaces::is_reserved;

pub use self::input::{EnvironmentInput, KINDS};
pub use self::jobs::perform;
pub use self::managed_namespace::{ManagedNamespace, PodSecurity, Token};
pub use self::manifests::Manifests;
pub use self::naming::{namespace_for, namespace_of};
pub use self::quota::Quota;
