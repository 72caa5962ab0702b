//! A tenant: its quota, whether it is suspended, and how a cluster takes part in suspensions.

mod quota;
mod usage;

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use self::quota::Quota;
pub use self::usage::{Allowance, QuotaUse};
use crate::name::label_key;
use crate::{ClusterName, Invalid, Namespace, PoolName, StorageUser, TenantName, Timestamp, quote};

/// On a namespace, names the tenant that owns it.
pub const TENANT_LABEL: &str = "berth.dev/tenant";
/// The ResourceQuota of zero that marks a namespace as suspended, and keeps new pods out of it.
pub const SUSPENSION_QUOTA: &str = "berth-suspended";

/// A tenant needs no registration: one that was never changed is [`Tenant::new`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tenant {
    pub name: TenantName,
    /// Its limits across the fleet.
    pub quota: Quota,
    /// The only pools that it may use; none means any. They are stored beside the record, which
    /// 0.1.0 rewrites whole.
    #[serde(skip)]
    pub pools: BTreeSet<PoolName>,
    /// Stored likewise.
    #[serde(skip)]
    pub queueing: Queueing,
    /// Its object storage user, where that has another name than the tenant.
    pub storage_user: Option<StorageUser>,
    /// As last requested; clusters in `lagging` have yet to follow.
    pub is_suspended: bool,
    /// Whether that was a resume which is to go ahead where there is no room.
    pub is_forced: bool,
    /// Rises whenever the clusters have something new to carry out.
    pub generation: u64,
    /// The clusters that have not carried out this generation.
    pub lagging: BTreeSet<ClusterName>,
    /// When it was suspended, while it is.
    pub suspend_time: Option<Timestamp>,
    /// Counts changes to its settings.
    pub revision: u64,
}

/// How a tenant's placements fare in the queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Queueing {
    /// The highest that its own tokens may ask for.
    pub max_priority: i32,
    /// Its weight; `None` is 1.
    pub share: Option<NonZeroU32>,
    /// No room is saved for it before then, since some was saved in vain.
    pub backoff_end: Option<Timestamp>,
}

impl Tenant {
    /// An active tenant with no limits.
    pub fn new(name: TenantName) -> Self {
        Self {
            name,
            quota: Quota::default(),
            pools: BTreeSet::new(),
            queueing: Queueing::default(),
            storage_user: None,
            is_suspended: false,
            is_forced: false,
            generation: 0,
            lagging: BTreeSet::new(),
            suspend_time: None,
            revision: 0,
        }
    }

    /// Changes whenever its settings do.
    pub fn etag(&self) -> String {
        self.revision.to_string()
    }

    pub fn may_use(&self, pool: &PoolName) -> bool {
        self.pools.is_empty() || self.pools.contains(pool)
    }

    /// The user that a suspension disables.
    pub fn user(&self) -> StorageUser {
        self.storage_user.clone().unwrap_or_else(|| StorageUser::trusted(self.name.as_str()))
    }
}

/// Changes to a [`Tenant`]. `None` leaves a field as it is.
#[derive(Clone, Debug, Default)]
pub struct TenantPatch {
    pub quota: Option<Quota>,
    pub pools: Option<BTreeSet<PoolName>>,
    pub storage_user: Option<Option<StorageUser>>,
    pub max_priority: Option<i32>,
    pub share: Option<Option<NonZeroU32>>,
}

/// A cluster's MinIO, whose users are disabled with their tenants.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectStorage {
    /// Where Berth reaches it.
    pub endpoint: StorageEndpoint,
    /// The Secret in that cluster which holds an administrator's keys.
    pub admin_secret: SecretName,
}

/// An `http` or `https` URL with nothing after its host and port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
pub struct StorageEndpoint(String);

impl FromStr for StorageEndpoint {
    type Err = Invalid;

    /// The text is never quoted, since a URL may have been pasted with its password.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let url = text.trim().trim_end_matches('/').to_ascii_lowercase();
        let address = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://"));
        let address = address.ok_or(Invalid("must start with https:// or http://".into()))?;
        let (host, port) = match address.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
            _ => (address, None),
        };
        let is_host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(numbers) => numbers.parse::<std::net::Ipv6Addr>().is_ok(),
            None => is_subdomain(&host.replace('_', "-")),
        };
        let is_port = |port: &str| !port.starts_with('+') && port.parse::<u16>().is_ok();
        if !is_host || !port.is_none_or(is_port) {
            let problem = "must be a host and an optional port, with no user, password or path";
            return Err(Invalid(problem.into()));
        }
        Ok(Self(url))
    }
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|label| label.parse::<Namespace>().is_ok())
}

/// A Secret, written as `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[display("{namespace}/{name}")]
pub struct SecretName {
    pub namespace: Namespace,
    pub name: String,
}

impl FromStr for SecretName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parts = text.split_once('/').filter(|(_, name)| is_subdomain(name));
        let parse = |(namespace, name): (&str, &str)| {
            Some(Self { namespace: namespace.parse().ok()?, name: name.into() })
        };
        parts.and_then(parse).ok_or(Invalid("must name a Secret as namespace/name".into()))
    }
}

/// The key of the annotation by which a namespace is suspended and resumed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AnnotationKey(String);

impl AnnotationKey {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// What a namespace's name starts with, before that of its storage user.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub struct NamespacePrefix(String);

impl NamespacePrefix {
    /// The storage user of a namespace that has no tenant.
    pub fn user_of(prefix: Option<&Self>, namespace: &Namespace) -> StorageUser {
        let rest = prefix.and_then(|it| namespace.as_str().strip_prefix(&it.0));
        StorageUser::trusted(rest.filter(|rest| !rest.is_empty()).unwrap_or(namespace.as_str()))
    }
}

impl FromStr for NamespacePrefix {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let problem = || Invalid(format!("no namespace's name can start with {}", quote(text)));
        format!("{text}a").parse::<Namespace>().map(|_| Self(text.into())).map_err(|_| problem())
    }
}

impl Default for AnnotationKey {
    fn default() -> Self {
        Self("berth.dev/status".into())
    }
}

impl FromStr for AnnotationKey {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        label_key(text)?;
        // Berth overwrites the values that it does not know.
        let domain = text.split_once('/').map_or("", |(domain, _)| domain);
        let is_under = |parent: &str| format!(".{domain}").ends_with(parent);
        if is_under(".kubernetes.io") || is_under(".k8s.io") {
            return Err(Invalid(format!("{} is reserved for Kubernetes", quote(text))));
        }
        Ok(Self(text.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_is_a_host_and_a_port_and_is_never_quoted() {
        for (given, kept) in [
            (" HTTPS://S3.example.com/\r\n", "https://s3.example.com"),
            ("http://10.0.0.1:9000", "http://10.0.0.1:9000"),
            ("http://[fd00::1]", "http://[fd00::1]"),
            ("http://[fd00::1]:9000", "http://[fd00::1]:9000"),
        ] {
            assert_eq!(given.parse::<StorageEndpoint>().unwrap().to_string(), kept);
        }
        for bad in [
            "s3cret:9000",
            "https://",
            "https://me:s3cret@s3",
            "http://s3/s3cret",
            "http://s3:70000",
        ] {
            assert!(!bad.parse::<StorageEndpoint>().unwrap_err().0.contains("s3cret"), "{bad}");
        }
    }

    #[test]
    fn an_annotation_key_is_not_one_of_kubernetes() {
        assert!("debt.example.com/status".parse::<AnnotationKey>().is_ok());
        for bad in ["", "a b", "kubernetes.io/description", "kubectl.kubernetes.io/x", "k8s.io/x"] {
            assert!(bad.parse::<AnnotationKey>().is_err(), "{bad}");
        }
    }
}
