//! What a bootstrap installs. Operations store a profile's serde form, so a field may be added,
//! with a default, but never renamed.

mod addon;
mod load;
mod source;
mod values;

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32};
use std::time::Duration;

use berth_kube::objects::ObjectRef;
use serde::{Deserialize, Serialize};

use self::addon::Addon;
pub use self::load::Profiles;
pub use self::source::ProfileError;
pub(crate) use self::values::UserId;
use self::values::{DnsPort, Domain, HostPath, Image, Name, Resources, Size};
use crate::render::blank_objects;

/// A profile with all that it extends and its add-ons' manifests. Those may hold Secrets, so seal
/// it where it is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    name: Name,
    description: String,
    pub(crate) settings: Settings,
    pub(crate) addons: Vec<Addon>,
    pub(crate) obsolete: Vec<ObjectRef>,
}

impl Profile {
    /// Its file's name, less the extension.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn description(&self) -> &str {
        &self.description
    }

    /// Whether it gives any namespace a Pod Security label.
    pub fn sets_pod_security(&self) -> bool {
        let is_pod_security = |key: &String| key.starts_with("pod-security.kubernetes.io/");
        let mut namespaces = blank_objects(self).filter(|object| object["kind"] == "Namespace");
        namespaces.any(|namespace| {
            namespace["metadata"]["labels"]
                .as_object()
                .is_some_and(|it| it.keys().any(is_pod_security))
        })
    }

    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_secs(self.settings.timeout_seconds.get().into())
    }
}

macro_rules! sections {
    ($($name:ident { $($(#[$meta:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map of settings")]
        pub(crate) struct $name {
            $($(#[$meta])* pub(crate) $field: $type,)*
        }
    )*};
}

// profiles/default.yaml gives each its default.
sections! {
    Settings {
        timeout_seconds: NonZeroU32,
        cluster_domain: Domain,
        build: Build,
        registry: Registry,
        nodes: Nodes,
    }
    Build {
        namespace: Name,
        service_account: Name,
        pull_secret: Name,
    }
    Registry {
        name: Name,
        image: Image,
        port: NonZeroU16,
        username: Name,
        auth_secret: Name,
        claim: Name,
        storage: Size,
        storage_class: Option<Domain>,
        // A worker of 0.1.0 refuses a profile that has it.
        #[serde(default, skip_serializing_if = "UserId::is_auto")]
        run_as_user: UserId,
        resources: Resources,
        node_port: NodePort,
    }
    NodePort {
        enabled: bool,
        name: Name,
        port: NonZeroU16,
    }
    Nodes {
        namespace: Name,
        image: Image,
        selector: BTreeMap<String, String>,
        resources: Resources,
        mirror: Mirror,
        dns: Dns,
    }
    Mirror {
        enabled: bool,
        name: Name,
        runtime: Runtime,
        config_path: HostPath,
    }
    Dns {
        enabled: bool,
        name: Name,
        service: Name,
        service_namespace: Name,
        port: DnsPort,
    }
}

/// How a node is told of a mirror.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Runtime {
    Containerd,
    /// The script tells the two apart, by the unit that is running.
    #[serde(alias = "rke2")]
    K3s,
    /// Whichever of the others each node has.
    Auto,
}

impl Settings {
    pub(crate) fn registry_address(&self) -> String {
        let Self { registry, build, cluster_domain, .. } = self;
        format!("{}.{}.svc.{cluster_domain}:{}", registry.name, build.namespace, registry.port)
    }
}
