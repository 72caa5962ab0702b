//! An add-on, and how to tell whether it works.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::{ClusterName, Invalid, Namespace, quote};

const MAX_TARGET_BYTES: usize = 1024;

macro_rules! dns_labels {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[derive(derive_more::Display)]
        pub struct $name(String);

        impl FromStr for $name {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                dns_label(text).map(Self)
            }
        }
    )*};
}

dns_labels! {
    /// An add-on's name within its cluster.
    AddonName;
    /// What an add-on is for, such as `ingress` or `storage`.
    AddonCategory;
}

fn dns_label(text: &str) -> Result<String, Invalid> {
    text.parse::<ClusterName>().map(|_| text.into())
}

/// Something that runs in a cluster for its applications' sake.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addon {
    pub name: AddonName,
    pub category: Option<AddonCategory>,
    /// Whether placements stop while it is down.
    pub required: bool,
    /// What shows that it works, if anything does.
    pub target: Option<AddonTarget>,
}

/// What shows that an add-on works. It is written `KIND/NAMESPACE/NAME` for a workload, and
/// `service/NAMESPACE/[https:]NAME[:PORT]/PATH` for a Service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AddonTarget {
    /// A path that must answer.
    Service(ServicePath),
    /// A workload that must be available.
    Workload(WorkloadRef),
}

/// A path on a Service. Only parsing makes one, so it cannot lead out of that Service's proxy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServicePath {
    namespace: Namespace,
    service: String,
    path: String,
}

impl ServicePath {
    pub fn namespace(&self) -> &Namespace {
        &self.namespace
    }

    /// The Service as the proxy names it: `NAME`, `NAME:PORT` or `https:NAME:PORT`.
    pub fn service(&self) -> &str {
        &self.service
    }

    /// The path and query, which start with `/`.
    pub fn path(&self) -> &str {
        &self.path
    }

    fn parse(namespace: Namespace, rest: &str) -> Result<Self, Invalid> {
        let (service, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (scheme, name, port) = match service.split(':').collect::<Vec<_>>()[..] {
            [name] => (None, name, ""),
            [scheme @ ("http" | "https"), name] => (Some(scheme), name, ""),
            [name, port] => (None, name, port),
            [scheme @ ("http" | "https"), name, port] => (Some(scheme), name, port),
            _ => return Err(Invalid(format!("{} is not [https:]NAME[:PORT]", quote(service)))),
        };
        dns_label(name)?;
        if !port.is_empty() {
            dns_label(port)?;
        }
        // The proxy reads two parts as a name and a port, so a scheme needs all three.
        let service = scheme.map_or(service.into(), |scheme| format!("{scheme}:{name}:{port}"));

        let (route, query) = path.split_once('?').unwrap_or((path, ""));
        let holds_only = |text: &str, marks: &str| {
            text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        let is_plain = holds_only(route, "/-._~:@,=+")
            && holds_only(query, "/-._~:@,=+&%")
            && route.split('/').all(|segment| !matches!(segment, "." | ".."));
        if !is_plain {
            return Err(Invalid(format!(
                "{} is not a plain path: it may have no space, '#', '..', or '%' outside its query",
                quote(path)
            )));
        }
        Ok(Self { namespace, service, path: format!("/{path}") })
    }
}

/// The kinds of workload that can be checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkloadRef {
    kind: WorkloadKind,
    namespace: Namespace,
    name: String,
}

impl WorkloadRef {
    /// Checks the name, which goes into a URL.
    pub fn new(kind: WorkloadKind, namespace: Namespace, name: &str) -> Result<Self, Invalid> {
        name.split('.').try_for_each(|label| dns_label(label).map(drop)).map_err(|_| {
            Invalid(format!("{} is not a workload's name: DNS labels joined by '.'", quote(name)))
        })?;
        Ok(Self { kind, namespace, name: name.into() })
    }

    pub fn kind(&self) -> WorkloadKind {
        self.kind
    }

    pub fn namespace(&self) -> &Namespace {
        &self.namespace
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

impl FromStr for AddonTarget {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.len() > MAX_TARGET_BYTES {
            return Err(Invalid(format!("is longer than {MAX_TARGET_BYTES} bytes")));
        }
        let malformed = || {
            Invalid(format!(
                "{} is not a check: write service/NAMESPACE/NAME:PORT/PATH, or deployment, \
                 statefulset or daemonset, then /NAMESPACE/NAME",
                quote(text)
            ))
        };
        let parts: Vec<_> = text.splitn(3, '/').collect();
        match parts[..] {
            [_, "", _] | [_, _, ""] => Err(malformed()),
            [kind, namespace, rest] if kind.eq_ignore_ascii_case("service") => {
                ServicePath::parse(namespace.parse()?, rest).map(Self::Service)
            }
            [kind, namespace, name] => {
                let kind = kind.parse().map_err(|_| malformed())?;
                WorkloadRef::new(kind, namespace.parse()?, name).map(Self::Workload)
            }
            _ => Err(malformed()),
        }
    }
}

impl fmt::Display for AddonTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Service(ServicePath { namespace, service, path }) => {
                write!(f, "service/{namespace}/{service}{path}")
            }
            Self::Workload(WorkloadRef { kind, namespace, name }) => {
                write!(f, "{kind}/{namespace}/{name}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_shown_in_a_form_that_parses_to_it_again() {
        for (text, shown) in [
            ("Deployment/kube-system/coredns", "deployment/kube-system/coredns"),
            ("daemonset/a/csi.example.com", "daemonset/a/csi.example.com"),
            ("service/a/web", "service/a/web/"),
            ("service/a/web:9090/-/ready?x=a%20b", "service/a/web:9090/-/ready?x=a%20b"),
            ("service/a/https:web/livez", "service/a/https:web:/livez"),
            ("service/a/https:web:metrics/livez", "service/a/https:web:metrics/livez"),
        ] {
            let target: AddonTarget = text.parse().unwrap();
            assert_eq!(target.to_string(), shown);
            assert_eq!(shown.parse(), Ok(target));
        }
    }

    #[test]
    fn a_target_cannot_name_any_other_path_of_the_api() {
        for bad in [
            "",
            "coredns",
            "pod/a/b",
            "deployment//b",
            "deployment/a/..",
            "deployment/a/b/scale",
            "deployment/a/b?watch=1",
            "service/../b",
            "service/a/ftp:web:21/",
            "service/a/web/../../secrets",
            "service/a/web/%2e%2e/secrets",
            "service/a/web/a b",
            &format!("service/a/web/{}", "x".repeat(1024)),
        ] {
            assert!(bad.parse::<AddonTarget>().is_err(), "{bad}");
        }
    }
}
