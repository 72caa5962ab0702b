//! A pod's hard rules about other pods, with their selectors as the pod has them, and what else
//! few pods have.

use serde::{Deserialize, Serialize};

use crate::demand::Spread;
use crate::objects::Lookup;
use crate::{Labels, Requirement, Selector};

/// A StatefulSet gives each of its pods its own value of these: its name, and its ordinal.
pub const NUMBERING_LABELS: [&str; 2] =
    ["statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index"];

/// What placement needs to know of some running pods, and most have none of.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct PodTraits {
    #[serde(skip_serializing_if = "PodRules::is_empty")]
    pub rules: PodRules,
    /// The names of the PersistentVolumeClaims that it mounts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub device_claims: Vec<DeviceClaim>,
    /// Its priority, if that is negative.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub low_priority: Option<i32>,
    /// Whether the scheduler has found no node for it, and has blamed lack of room on none.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_stuck: bool,
}

/// One of a pod's `resourceClaims`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceClaim {
    /// A ResourceClaim, which several pods may share.
    Named(String),
    /// Each pod gets a claim of its own. `made` is its name, once it has one.
    FromTemplate { template: String, made: Option<String> },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct PodRules {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub affinity: Vec<AffinityTerm>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub anti_affinity: Vec<AffinityTerm>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub spread: Vec<SpreadConstraint>,
    /// By number.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub host_ports: Vec<HostPort>,
}

impl PodRules {
    pub const NONE: &Self = &Self {
        affinity: Vec::new(),
        anti_affinity: Vec::new(),
        spread: Vec::new(),
        host_ports: Vec::new(),
    };

    pub fn is_empty(&self) -> bool {
        self == Self::NONE
    }

    /// Those of its affinity and of its anti-affinity.
    pub fn terms(&self) -> impl Iterator<Item = &AffinityTerm> {
        self.affinity.iter().chain(&self.anti_affinity)
    }

    pub fn selectors(&self) -> impl Iterator<Item = &Vec<Requirement>> {
        self.terms().flat_map(|it| &it.selector).chain(self.spread.iter().map(|it| &it.selector))
    }

    /// The labels that it selects pods by.
    pub fn selected_keys(&self) -> impl Iterator<Item = &str> {
        self.selectors().flatten().map(|rule| rule.key.as_str())
    }

    /// Whether its anti-affinity may select a pod that has no labels.
    pub fn repels_unlabelled(&self) -> bool {
        let mut selectors = self.anti_affinity.iter().filter_map(|term| term.selector.as_ref());
        selectors.any(|selector| selector.iter().all(|rule| rule.admits(None)))
    }

    /// Whether any of its rules may select a pod that has no labels.
    pub fn selects_unlabelled(&self) -> bool {
        self.selectors().any(|selector| selector.iter().all(|rule| rule.admits(None)))
    }

    /// A host port that both want, so that they cannot share a node.
    pub fn port_shared_with(&self, other: &Self) -> Option<u32> {
        let is_wanted = |ours: &&HostPort| {
            let first = other.host_ports.partition_point(|port| port.number < ours.number);
            let same = other.host_ports[first..].iter().take_while(|it| it.number == ours.number);
            same.filter(|theirs| theirs.protocol == ours.protocol).any(|theirs| {
                ours.address.as_ref().zip(theirs.address.as_ref()).is_none_or(|(a, b)| a == b)
            })
        };
        self.host_ports.iter().find(is_wanted).map(|port| port.number)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HostPort {
    pub number: u32,
    protocol: String,
    /// `None` is every address.
    address: Option<String>,
}

impl HostPort {
    /// `protocol` and `address` are as in a pod spec, and may be empty.
    pub fn new(number: u32, protocol: &str, address: &str) -> Self {
        Self {
            number,
            protocol: if protocol.is_empty() { "TCP" } else { protocol }.into(),
            address: (!matches!(address, "" | "0.0.0.0")).then(|| address.into()),
        }
    }
}

/// What a selector sees of a pod.
#[derive(Clone, Copy)]
pub struct PodIdentity<'a> {
    /// `None` is wherever it is going to be applied, which may be any.
    pub namespace: Option<&'a str>,
    pub labels: &'a Labels,
    /// It also has the labels that this insists on.
    pub selected_by: Option<&'a Selector>,
}

impl<'a> PodIdentity<'a> {
    pub fn label(&self, key: &str) -> Option<&'a str> {
        let implied = || self.selected_by?.equalities().find(|(own, _)| *own == key);
        self.labels.get(key).or_else(|| Some(implied()?.1))
    }

    /// A key may come twice.
    pub fn all_labels(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        self.labels.iter().chain(self.selected_by.into_iter().flat_map(Selector::equalities))
    }

    pub fn matches(&self, selector: &[Requirement]) -> bool {
        selector.iter().all(|rule| rule.admits(self.label(&rule.key)))
    }

    pub fn may_be_in(&self, namespace: Option<&str>) -> bool {
        self.namespace.zip(namespace).is_none_or(|(ours, other)| ours == other)
    }
}

/// A term of a required pod affinity or anti-affinity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct AffinityTerm {
    pub topology_key: String,
    /// `None` selects no pod.
    pub selector: Option<Vec<Requirement>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<Vec<Requirement>>,
}

impl AffinityTerm {
    /// Whether it looks only in its own pod's namespace.
    pub fn is_local(&self) -> bool {
        self.namespaces.is_empty() && self.namespace_selector.is_none()
    }

    /// `home` is its own pod's namespace.
    pub fn selects(&self, home: Option<&str>, pod: PodIdentity<'_>, lookup: &Lookup<'_>) -> bool {
        let covers = |namespace: &str| {
            let selector = self.namespace_selector.as_deref();
            self.namespaces.iter().any(|name| name == namespace)
                || selector.is_some_and(|selector| lookup.namespace_matches(namespace, selector))
        };
        self.selector.as_ref().is_some_and(|selector| pod.matches(selector))
            && if self.is_local() { pod.may_be_in(home) } else { pod.namespace.is_none_or(covers) }
    }
}

/// A topology spread constraint with `whenUnsatisfiable: DoNotSchedule`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SpreadConstraint {
    pub selector: Vec<Requirement>,
    /// It names no components.
    pub rule: Spread,
}

impl SpreadConstraint {
    /// Here, unlike in an affinity, kube-scheduler counts no pod for an empty selector.
    pub fn counts(&self, home: Option<&str>, pod: PodIdentity<'_>) -> bool {
        !self.selector.is_empty() && pod.may_be_in(home) && pod.matches(&self.selector)
    }
}
