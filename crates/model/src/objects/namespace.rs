//! What a namespace demands of its pods: its node selector, LimitRanges and ResourceQuotas.

use serde::{Deserialize, Serialize};

use super::lookup::NAME_LABEL;
use super::{Amounts, Metadata, Plain};
use crate::environment::OWNER_LABEL;
use crate::tenant::{SUSPENSION_QUOTA, TENANT_LABEL};
use crate::{Labels, Operator};

/// A namespace that has none of these is left out, as if it did not exist yet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NamespaceSettings {
    /// Without the one that repeats its name.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// What the PodNodeSelector plugin adds to its pods.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub node_selector: Labels,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_terminating: bool,
}

impl NamespaceSettings {
    pub fn is_made_by_berth(&self) -> bool {
        self.labels.get(OWNER_LABEL).is_some()
    }

    pub fn tenant(&self) -> Option<&str> {
        self.labels.get(TENANT_LABEL)
    }
}

impl Plain for NamespaceSettings {
    fn with_metadata(self, metadata: Metadata) -> Option<Self> {
        let mut labels = metadata.labels.to_map();
        labels.remove(NAME_LABEL);
        let pairs = metadata.annotations.node_selector.split(',');
        let pairs = pairs.filter_map(|pair| pair.split_once('='));
        let pairs = pairs.map(|(key, value)| (key.trim().into(), value.trim().into()));
        let settings = Self {
            labels: Labels::trusted(labels),
            node_selector: Labels::trusted(pairs.collect()),
            is_terminating: metadata.deletion_timestamp.is_some(),
        };
        (settings != Self::default()).then_some(settings)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LimitRange {
    spec: LimitRangeSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct LimitRangeSpec {
    limits: Vec<Limits>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Limits {
    r#type: String,
    pub min: Amounts,
    pub max: Amounts,
    /// The default limits.
    pub default: Amounts,
    pub default_request: Amounts,
    pub max_limit_request_ratio: Amounts,
}

impl LimitRange {
    /// Its limits for a `Container`, a `Pod` or a `PersistentVolumeClaim`.
    pub fn on(&self, kind: &'static str) -> impl Iterator<Item = &Limits> {
        self.spec.limits.iter().filter(move |limits| limits.r#type == kind)
    }
}

impl Plain for LimitRange {
    /// An API server fills in the same defaults, which a manifest does not have yet.
    fn with_metadata(mut self, _: Metadata) -> Option<Self> {
        let fill = |open: &mut Amounts, from: &Amounts| {
            from.iter().for_each(|(name, amount)| _ = open.entry(name.clone()).or_insert(*amount));
        };
        for limits in self.spec.limits.iter_mut().filter(|limits| limits.r#type == "Container") {
            fill(&mut limits.default, &limits.max);
            fill(&mut limits.default_request, &limits.default);
            fill(&mut limits.default_request, &limits.min);
        }
        Some(self)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResourceQuota {
    spec: QuotaSpec,
    status: QuotaStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QuotaSpec {
    hard: Amounts,
    scopes: Vec<QuotaScope>,
    scope_selector: ScopeSelector,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeSelector {
    match_expressions: Vec<ScopeRequirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScopeRequirement {
    pub scope_name: QuotaScope,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QuotaScope {
    Terminating,
    NotTerminating,
    BestEffort,
    NotBestEffort,
    PriorityClass,
    CrossNamespacePodAffinity,
    /// One that selects no pods.
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct QuotaStatus {
    used: Amounts,
}

impl ResourceQuota {
    pub fn hard(&self) -> &Amounts {
        &self.spec.hard
    }

    pub fn used(&self) -> &Amounts {
        &self.status.used
    }

    /// It counts only what meets all of these.
    pub fn scopes(&self) -> &[ScopeRequirement] {
        &self.spec.scope_selector.match_expressions
    }
}

impl Plain for ResourceQuota {
    fn unused(self) -> Self {
        Self { status: QuotaStatus::default(), ..self }
    }

    fn with_metadata(mut self, metadata: Metadata) -> Option<Self> {
        let QuotaSpec { scopes, scope_selector, .. } = &mut self.spec;
        let exists = |scope_name| ScopeRequirement {
            scope_name,
            operator: Operator::Exists,
            values: Vec::new(),
        };
        scope_selector.match_expressions.extend(scopes.drain(..).map(exists));
        // A suspension's quota is lifted only after the resume that it would forbid.
        (metadata.name != SUSPENSION_QUOTA).then_some(self)
    }
}
