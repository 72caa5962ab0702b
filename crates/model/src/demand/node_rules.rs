//! Which nodes a pod may run on: taints, node selectors and required node affinity.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use crate::name::{label_key, label_value};
use crate::observation::Node;
use crate::{Invalid, Labels, NodeName, Operator, Requirement, quote};

/// What a taint does to pods that do not tolerate it, spelled as in a pod spec.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, EnumString, IntoStaticStr,
)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: TaintEffect,
}

impl FromStr for Taint {
    type Err = Invalid;

    /// Reads a taint as `kubectl taint` takes it.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parts =
            text.rsplit_once(':').and_then(|(rest, effect)| Some((rest, effect.parse().ok()?)));
        let (rest, effect) = parts.ok_or_else(|| {
            Invalid(format!(
                "{} is not key=value:effect, with NoSchedule, PreferNoSchedule or NoExecute",
                quote(text)
            ))
        })?;
        let (key, value) = rest.split_once('=').unwrap_or((rest, ""));
        label_key(key)?;
        label_value(value)?;
        Ok(Self { key: key.into(), value: value.into(), effect })
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { key, value, .. }, effect) = (self, <&str>::from(self.effect));
        write!(f, "{key}{}{value}:{effect}", if value.is_empty() { "" } else { "=" })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Toleration {
    /// `None` matches every key.
    pub key: Option<String>,
    /// `None` matches every value, as the operator `Exists` does.
    pub value: Option<String>,
    /// `None` matches every effect.
    pub effect: Option<TaintEffect>,
}

impl Toleration {
    /// Reads the four fields of a pod spec's toleration, by the API server's rules.
    pub fn parse(key: &str, operator: &str, value: &str, effect: &str) -> Result<Self, Invalid> {
        let refuse = |problem: &str| Err(Invalid(problem.into()));
        let value = match operator {
            "Exists" if value.is_empty() => None,
            "Exists" => return refuse("the operator Exists takes no value"),
            "" | "Equal" if key.is_empty() => {
                return refuse("an empty key needs the operator Exists");
            }
            "" | "Equal" => label_value(value).map(|()| Some(value.into()))?,
            _ => {
                return refuse(&format!("the operator {} is not Equal or Exists", quote(operator)));
            }
        };
        let effect = match (effect, effect.parse()) {
            ("", _) => None,
            (_, Ok(effect)) => Some(effect),
            (_, Err(_)) => {
                let known = "NoSchedule, PreferNoSchedule or NoExecute";
                return refuse(&format!("the effect {} is not {known}", quote(effect)));
            }
        };
        let key = if key.is_empty() { None } else { label_key(key).map(|()| Some(key.into()))? };
        Ok(Self { key, value, effect })
    }

    /// Admission gives these to nearly every pod, and they concern only nodes that give no room.
    pub fn is_usual(&self) -> bool {
        let key = self.key.as_ref().and_then(|key| key.strip_prefix("node.kubernetes.io/"));
        self.effect == Some(TaintEffect::NoExecute)
            && matches!(key, Some("not-ready" | "unreachable"))
    }

    fn tolerates(&self, key: &str, value: &str, effect: TaintEffect) -> bool {
        self.key.as_ref().is_none_or(|own| own == key)
            && self.value.as_ref().is_none_or(|own| own == value)
            && self.effect.is_none_or(|own| own == effect)
    }
}

/// One alternative of a required node affinity. An empty one matches no node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeTerm {
    /// Conditions on the node's labels.
    #[serde(alias = "matchExpressions")]
    pub labels: Vec<Requirement>,
    /// Conditions on the node's name.
    #[serde(alias = "matchFields")]
    pub names: Vec<Requirement>,
}

impl NodeTerm {
    pub(crate) fn matches(&self, node: &Node) -> bool {
        !(self.labels.is_empty() && self.names.is_empty())
            && self.labels.iter().all(|rule| rule.admits(node.labels.get(&rule.key)))
            && self.names.iter().all(|rule| rule.admits(Some(node.name.as_str())))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeRules {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub node_selector: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    /// If there are any, one must match.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub affinity: Vec<NodeTerm>,
}

/// Why a pod may not run on a node, however empty it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle<'a> {
    NotReady,
    Cordoned,
    Selector,
    /// The taint's key.
    Taint(&'a str),
}

impl NodeRules {
    pub fn is_empty(&self) -> bool {
        self.node_selector.is_empty() && self.tolerations.is_empty() && self.affinity.is_empty()
    }

    pub fn obstacle<'a>(&self, node: &'a Node) -> Option<Obstacle<'a>> {
        if !node.ready {
            return Some(Obstacle::NotReady);
        }
        if node.cordoned && !self.tolerates_cordon() {
            return Some(Obstacle::Cordoned);
        }
        if !self.selects(node) {
            return Some(Obstacle::Selector);
        }
        self.untolerated_taint(node).map(|taint| Obstacle::Taint(&taint.key))
    }

    pub fn selects(&self, node: &Node) -> bool {
        self.node_selector.are_among(&node.labels)
            && (self.affinity.is_empty() || self.affinity.iter().any(|term| term.matches(node)))
    }

    /// The first taint that the pod does not tolerate.
    pub fn untolerated_taint<'a>(&self, node: &'a Node) -> Option<&'a Taint> {
        self.untolerated_taints(node).next()
    }

    pub fn untolerated_taints<'a>(&self, node: &'a Node) -> impl Iterator<Item = &'a Taint> {
        node.taints.iter().filter(|Taint { key, value, effect }| {
            *effect != TaintEffect::PreferNoSchedule
                && !self.tolerations.iter().any(|it| it.tolerates(key, value, *effect))
        })
    }

    pub fn tolerates_cordon(&self) -> bool {
        let cordon = "node.kubernetes.io/unschedulable";
        self.tolerations.iter().any(|it| it.tolerates(cordon, "", TaintEffect::NoSchedule))
    }

    pub fn tolerate(&mut self, toleration: Toleration) {
        if !self.tolerations.contains(&toleration) {
            self.tolerations.push(toleration);
        }
    }

    /// Adds what the DaemonSet controller gives each of its pods.
    pub fn tolerate_as_daemon(&mut self, uses_host_network: bool) {
        use TaintEffect::{NoExecute, NoSchedule};
        let always = [
            ("not-ready", NoExecute),
            ("unreachable", NoExecute),
            ("disk-pressure", NoSchedule),
            ("memory-pressure", NoSchedule),
            ("pid-pressure", NoSchedule),
            ("unschedulable", NoSchedule),
        ];
        let network = uses_host_network.then_some(("network-unavailable", NoSchedule));
        for (taint, effect) in always.into_iter().chain(network) {
            let key = Some(format!("node.kubernetes.io/{taint}"));
            self.tolerate(Toleration { key, value: None, effect: Some(effect) });
        }
    }

    /// Whether it surely selects every node that `other` does.
    pub fn is_as_wide_as(&self, other: &Self) -> bool {
        self.node_selector.are_among(&other.node_selector)
            && (self.affinity.is_empty() || self.affinity == other.affinity)
    }

    /// The only node that it can select, where it names one as a DaemonSet's pod does.
    pub fn pinned_node(&self) -> Option<NodeName> {
        let [term] = &self.affinity[..] else { return None };
        let names_one =
            |rule: &&Requirement| rule.operator == Operator::In && rule.values.len() == 1;
        term.names.iter().find(names_one).map(|rule| NodeName::trusted(rule.values[0].as_str()))
    }

    /// Without the affinity by which a DaemonSet's controller ties each pod to its node.
    #[must_use]
    pub fn unpinned(&self) -> Self {
        Self { affinity: Vec::new(), ..self.clone() }
    }
}
