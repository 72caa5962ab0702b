//! What a cluster adds to its pods and its nodes, and which kinds it serves.

use serde::{Deserialize, Serialize};

use super::{Amounts, Plain};
use crate::demand::{NodeRules, Toleration};
use crate::observation::PodRules;
use crate::{Labels, Resources};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RuntimeClass {
    overhead: Overhead,
    scheduling: Scheduling,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Overhead {
    pod_fixed: Amounts,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Scheduling {
    node_selector: Labels,
    tolerations: Vec<TolerationSpec>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct TolerationSpec {
    key: String,
    operator: String,
    value: String,
    effect: String,
}

impl RuntimeClass {
    pub fn overhead(&self) -> &Amounts {
        &self.overhead.pod_fixed
    }

    pub fn node_selector(&self) -> &Labels {
        &self.scheduling.node_selector
    }

    pub fn tolerations(&self) -> impl Iterator<Item = Toleration> {
        let given = self.scheduling.tolerations.iter();
        given.filter_map(|it| Toleration::parse(&it.key, &it.operator, &it.value, &it.effect).ok())
    }
}

impl Plain for RuntimeClass {}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PriorityClass {
    pub value: i32,
    pub global_default: bool,
    preemption_policy: String,
}

impl PriorityClass {
    pub fn may_preempt(&self) -> bool {
        self.preemption_policy != "Never"
    }
}

impl Plain for PriorityClass {}

/// The pod that a DaemonSet would put on a new node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DaemonSet {
    pub labels: Labels,
    pub requests: Resources,
    pub rules: NodeRules,
    pub pod_rules: PodRules,
}

/// The kinds of one API version, as one text: a cluster has hundreds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServedKinds(Option<Box<str>>);

impl ServedKinds {
    /// Of an extension server that is not answering.
    pub const UNKNOWN: Self = Self(None);

    pub fn new<'a>(kinds: impl IntoIterator<Item = &'a str>) -> Self {
        Self(Some(Vec::from_iter(kinds).join(",").into()))
    }

    /// `None` if that is not known.
    pub fn has(&self, kind: &str) -> Option<bool> {
        Some(self.0.as_ref()?.split(',').any(|served| served == kind))
    }
}
