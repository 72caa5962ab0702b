//! Names, each checked once against the rule for its kind.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Invalid, quote};

macro_rules! names {
    ($($(#[$doc:meta])* $name:ident: $rule:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[derive(derive_more::Display)]
        pub struct $name(Arc<str>);

        impl $name {
            /// Takes a name that was checked elsewhere: by an API server, or before it was stored.
            pub fn trusted(name: impl Into<Arc<str>>) -> Self {
                Self(name.into())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::borrow::Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                if text.is_empty() {
                    return Err(Invalid("is required".into()));
                }
                $rule(text).map(|()| Self(text.into()))
            }
        }
    )*};
}

names! {
    /// A registered cluster's name, which never changes.
    ClusterName: dns_label;
    PoolName: dns_label;
    /// A kind of node that a cluster can add.
    TemplateName: dns_label;
    /// An environment's name within its tenant.
    EnvironmentName: dns_label;
    Namespace: dns_label;
    NodeName: one_line;
    /// A customer or team. It must be usable as a label's value.
    TenantName: label_value;
    /// A part of an application. It must be usable as a label's value.
    ComponentName: label_value;
    Region: label_value;
    Provider: label_value;
    /// An application's name within its tenant.
    ApplicationName: one_line;
    /// Allocations of one tenant that must not share a cluster.
    SpreadGroup: one_line;
    /// A user of a cluster's object storage.
    StorageUser: one_line;
    /// A caller's key for making a retry safe.
    RequestId: one_line;
    /// A resource that a container can request.
    ResourceName: resource_name;
}

impl ComponentName {
    /// A name like `wanted` that is not among the `taken`, to which it is added.
    pub fn unique(wanted: &str, taken: &mut BTreeSet<String>) -> Self {
        let stem = wanted[..wanted.floor_char_boundary(56)].trim_end_matches(['-', '.']);
        let stem = if stem.parse::<Self>().is_ok() { stem } else { "pods" };
        let numbered = (2..).map(|number| format!("{stem}-{number}"));
        let mut names = [stem.to_owned()].into_iter().chain(numbered);
        Self::trusted(names.find(|name| taken.insert(name.clone())).unwrap_or_default())
    }
}

fn is_word(text: &str, letter: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    let is_edge = |byte: &u8| letter(byte) || byte.is_ascii_digit();
    bytes.len() <= 63
        && bytes.first().is_some_and(is_edge)
        && bytes.last().is_some_and(is_edge)
        && bytes.iter().all(|byte| is_edge(byte) || inner.contains(byte))
}

fn require(holds: bool, text: &str, rule: &str) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid(format!("{} {rule}", quote(text)))) }
}

fn dns_label(text: &str) -> Result<(), Invalid> {
    require(
        is_word(text, u8::is_ascii_lowercase, b"-"),
        text,
        "is not a DNS label: at most 63 lower-case letters, digits and inner '-'",
    )
}

pub fn label_value(text: &str) -> Result<(), Invalid> {
    require(
        text.is_empty() || is_word(text, u8::is_ascii_alphabetic, b"-_."),
        text,
        "is not a label value: at most 63 letters, digits and inner '-', '_' or '.'",
    )
}

pub fn label_key(text: &str) -> Result<(), Invalid> {
    let is_domain = |prefix: &str| {
        prefix.len() <= 253 && prefix.split('.').all(|p| is_word(p, u8::is_ascii_lowercase, b"-"))
    };
    let is_name = |name| is_word(name, u8::is_ascii_alphabetic, b"-_.");
    require(
        text.split_once('/').map_or_else(|| is_name(text), |(p, n)| is_domain(p) && is_name(n)),
        text,
        "is not a label key: an optional domain and '/', then at most 63 letters, digits and \
         inner '-', '_' or '.'",
    )
}

fn one_line(text: &str) -> Result<(), Invalid> {
    require(text.len() <= 253, text, "is longer than 253 bytes")?;
    require(!text.chars().any(char::is_control), text, "holds a control character")
}

fn resource_name(text: &str) -> Result<(), Invalid> {
    let is_known = matches!(text, "cpu" | "memory" | "ephemeral-storage")
        || text.starts_with("hugepages-")
        || text.contains('/');
    require(
        is_known && label_key(text).is_ok(),
        text,
        "is not a container resource: use cpu, memory, ephemeral-storage, hugepages-<size> or a \
         name with a domain, such as nvidia.com/gpu",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_name_is_a_dns_label() {
        for good in ["a", "eu-1", "0x", &"a".repeat(63)] {
            assert!(good.parse::<ClusterName>().is_ok(), "{good}");
        }
        for bad in ["", "EU", "-a", "a-", "a.b", "a b", "é", &"a".repeat(64)] {
            assert!(bad.parse::<ClusterName>().is_err(), "{bad}");
        }
    }

    #[test]
    fn an_application_name_is_any_one_line() {
        assert!("Bob's shop; DROP TABLE".parse::<ApplicationName>().is_ok());
        let error = "a\0b".parse::<ApplicationName>().unwrap_err();
        assert_eq!(error.0, r#""a\0b" holds a control character"#);
    }

    #[test]
    fn a_resource_is_standard_or_has_a_domain() {
        for good in ["cpu", "hugepages-2Mi", "nvidia.com/gpu"] {
            assert!(good.parse::<ResourceName>().is_ok(), "{good}");
        }
        for bad in ["CPU", "gpu", "pods", "storage", "/gpu", "a/b/c"] {
            assert!(bad.parse::<ResourceName>().is_err(), "{bad}");
        }
    }
}
