//! What only manifests, or running pods, say of a component's pods.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{PodSize, Verified};
use crate::objects::{Amounts, Claim, ClusterObjects};
use crate::observation::{DeviceClaim, PodRules};
use crate::{Labels, Resources};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodTemplate {
    /// `None` is the request's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// With those that its controller adds.
    pub labels: Labels,
    #[serde(skip_serializing_if = "PodRules::is_empty")]
    pub rules: PodRules,
    pub resources: PodResources,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime_class: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class: Option<String>,
    /// Whether it has `activeDeadlineSeconds`, which a quota's scope may ask.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_deadline: bool,
    /// Whether it has a preferred affinity or spread, which may take it to any node that it fits.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_preferences: bool,
    /// The names of the claims that all its replicas mount.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<String>,
    /// Each replica gets a claim from each of these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub claim_templates: Vec<ClaimTemplate>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub device_claims: Vec<DeviceClaim>,
    /// A digest that leaves out what an API server fills in, unlike its component's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    /// Of a workload whose rollout has a surge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<Portion>,
    /// How few pods its autoscaler may leave, where more than that are counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub least_replicas: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scaling: Option<Scaling>,
    /// Known only from manifests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub breaches: Option<SecurityBreaches>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verified: Option<Verified>,
}

/// How far an autoscaler may take a workload, where that is beyond what is counted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scaling {
    /// As `Kind/name`.
    pub workload: String,
    pub most: u32,
}

/// Some of a workload's replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Portion {
    Count(u32),
    Percent(u32),
}

impl Portion {
    pub fn rounded_down(self, replicas: u32) -> u32 {
        self.of(replicas, 0)
    }

    pub fn rounded_up(self, replicas: u32) -> u32 {
        self.of(replicas, 99)
    }

    fn of(self, replicas: u32, rounding: u64) -> u32 {
        let count = match self {
            Self::Count(count) => count.into(),
            Self::Percent(percent) => (u64::from(replicas) * u64::from(percent) + rounding) / 100,
        };
        u32::try_from(count).map_or(replicas, |count| count.min(replicas))
    }
}

/// The first way in which a pod breaks each Pod Security level, in words that follow its name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SecurityBreaches {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restricted: Option<String>,
}

impl PodTemplate {
    pub fn has_volumes(&self) -> bool {
        !(self.claims.is_empty() && self.claim_templates.is_empty())
    }

    /// Whether, size apart, it can run wherever `other` does.
    pub fn needs_the_same_as(&self, other: &Self) -> bool {
        let stems =
            |pod: &Self| Vec::from_iter(pod.claim_templates.iter().map(|it| it.stem.clone()));
        (&self.rules, &self.claims, &self.device_claims, stems(self))
            == (&other.rules, &other.claims, &other.device_claims, stems(other))
            && (&self.runtime_class, &self.priority_class)
                == (&other.runtime_class, &other.priority_class)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClaimTemplate {
    /// A StatefulSet's claims are named `<stem>-<ordinal>`, from this ordinal on, and may exist
    /// already. `None` for an ephemeral volume.
    pub stem: Option<(String, u32)>,
    pub claim: Claim,
}

impl ClaimTemplate {
    /// `replica` counts from zero.
    pub fn name_for(&self, replica: u32) -> Option<String> {
        let (stem, first) = self.stem.as_ref()?;
        Some(format!("{stem}-{}", first.saturating_add(replica)))
    }

    /// The stem and the ordinal, if a StatefulSet could have given a claim this name.
    pub fn split_name(name: &str) -> Option<(&str, u32)> {
        let (stem, digits) = name.rsplit_once('-')?;
        let ordinal: u32 = digits.parse().ok()?;
        (ordinal.to_string() == digits).then_some((stem, ordinal))
    }

    /// Whether one of so many replicas gets a claim of this name.
    pub fn makes(&self, name: &str, replicas: u32) -> bool {
        self.stem.as_ref().zip(Self::split_name(name)).is_some_and(|((own, first), (stem, at))| {
            own == stem && (*first..first.saturating_add(replicas)).contains(&at)
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requirements {
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    pub requests: Amounts,
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    pub limits: Amounts,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Container {
    /// A limit with no request has been copied to it.
    #[serde(flatten)]
    pub resources: Requirements,
    /// Whether it is an init container that ends before the next starts.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_init: bool,
}

/// A pod's requests and limits, container by container, to which a LimitRange adds its defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodResources {
    /// In the order in which they start. There are none where they are not known.
    pub containers: Vec<Container>,
    /// The pod's own `resources`.
    #[serde(flatten)]
    pub whole: Requirements,
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    pub overhead: Amounts,
}

impl PodResources {
    /// What the pod takes on its node, its pod slot included.
    pub fn requests(&self) -> Resources {
        let mut total = self.peak(|it| &it.requests);
        // A pod's limit stands in for its request only where no container has one. Huge pages
        // cannot be overcommitted, so their limit always does.
        for (name, limit) in &self.whole.limits {
            let is_named =
                self.containers.iter().any(|it| it.resources.requests.contains_key(name));
            if !is_named || name.starts_with("hugepages-") {
                total.set_named(name, *limit);
            }
        }
        self.whole.requests.iter().for_each(|(name, amount)| total.set_named(name, *amount));
        total += &Resources::of(&self.overhead);
        total.pods = 1;
        total
    }

    pub fn limits(&self) -> Resources {
        let mut total = self.peak(|it| &it.limits);
        self.whole.limits.iter().for_each(|(name, amount)| total.set_named(name, *amount));
        let mut overhead = self.overhead.clone();
        overhead.retain(|name, _| total.get_named(name) > 0);
        total += &Resources::of(&overhead);
        total
    }

    fn peak(&self, amounts: fn(&Requirements) -> &Amounts) -> Resources {
        let mut size = PodSize::default();
        for Container { resources, is_init } in &self.containers {
            match Resources::of(amounts(resources)) {
                amounts if *is_init => size.add_init(amounts),
                amounts => size.add_lasting(&amounts),
            }
        }
        size.peak()
    }
}

/// What a request's manifests have besides pod templates.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Brought {
    pub objects: ClusterObjects,
    /// The API version and name of each kind that a cluster may lack, and whose CRD is not brought.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub kinds: BTreeSet<(String, String)>,
    /// How many objects there are, by namespace (empty for the request's) and by a quota's name for them.
    pub counts: BTreeMap<String, BTreeMap<String, u32>>,
}
