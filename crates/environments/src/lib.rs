//! Environments: a tenant's manifests, deployed in a namespace of their own.
//!
//! Manifests are applied as that namespace's identity. Berth's own user makes the namespace and its
//! roles, and watches, stops and removes what runs there.

mod confinement;
mod correction;
mod deployer;
mod growth;
mod hooks;
mod input;
mod jobs;
mod limits;
mod managed_namespace;
mod manifests;
mod naming;
mod permissions;
mod plan;
mod policy;
mod quota;
mod ready;
mod relocation;
mod roles;
mod scaling;
mod stage;
mod vacate;
mod workloads;

pub use berth_kube::system_namespaces::{is_infrastructure, is_reserved};

pub use self::hooks::Occasion;
pub use self::input::EnvironmentInput;
pub use self::jobs::perform;
pub use self::limits::Limits;
pub use self::managed_namespace::{ManagedNamespace, Token};
pub use self::manifests::Manifests;
pub use self::naming::{default_namespaces, destined_for, namespace_for};
pub use self::plan::{Planned, masked_list};
pub use self::policy::{PodSecurity, Policy, PriorityClasses};
