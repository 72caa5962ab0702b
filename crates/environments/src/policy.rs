//! What the allocator's settings allow in the namespaces that Berth makes.

use std::collections::BTreeSet;
use std::str::FromStr;

use berth_kube::objects::diff::MASK;
use berth_kube::objects::{items, text};
use berth_model::{Invalid, listed, quote};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::stage::{kind_of, pod_spec};

/// Kubernetes lets no other class have a name that starts with `system-`.
const SYSTEM_CLASSES: [&str; 2] = ["system-cluster-critical", "system-node-critical"];

/// The Pod Security level that a namespace enforces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PodSecurity {
    /// Unrestricted, so a pod can take over its node.
    Privileged,
    /// Prevents known privilege escalations.
    #[default]
    Baseline,
    /// Pods must also give up root and their capabilities.
    Restricted,
}

/// The classes that a pod may name. By default, all but the system's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PriorityClasses(Option<BTreeSet<String>>);

impl FromStr for PriorityClasses {
    type Err = Invalid;

    fn from_str(list: &str) -> Result<Self, Invalid> {
        let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
        let read = |name: &str| berth_model::label_value(name).map(|()| name.to_owned());
        Ok(Self(Some(names.map(read).collect::<Result<_, _>>()?)))
    }
}

impl PriorityClasses {
    fn refusal(&self, class: &str) -> Option<String> {
        let rule = match &self.0 {
            None if class.starts_with("system-") => "is for the cluster's own pods".into(),
            Some(allowed) if allowed.is_empty() => "is not allowed, nor is any other".into(),
            Some(allowed) if !allowed.contains(class) => {
                format!("is not among {}", listed(allowed))
            }
            _ => return None,
        };
        Some(format!("has the priority class {}, which {rule}", quote(class)))
    }

    /// The scope of a ResourceQuota that takes in the pods of every other class. A pod that names
    /// none is given one of the cluster's `defaults`.
    pub(super) fn barred(&self, defaults: &[String]) -> Value {
        let term = |operator, values: Vec<&str>| json!({"scopeName": "PriorityClass", "operator": operator, "values": values});
        let Some(allowed) = &self.0 else { return json!([term("In", SYSTEM_CLASSES.into())]) };
        let allowed: Vec<_> = allowed.iter().chain(defaults).map(String::as_str).collect();
        let others = (!allowed.is_empty()).then(|| term("NotIn", allowed));
        others.into_iter().chain([term("Exists", Vec::new())]).collect()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Policy {
    pub pod_security: PodSecurity,
    #[serde(default)]
    pub priority_classes: PriorityClasses,
}

impl Policy {
    pub fn digest(&self) -> u64 {
        let hash = Sha256::digest(json!(self).to_string());
        u64::from_be_bytes(hash.first_chunk().copied().unwrap_or_default())
    }

    /// Whether tenants are kept from harming each other. A privileged pod can, in any case.
    pub(super) fn isolates(&self) -> bool {
        self.pod_security != PodSecurity::Privileged
    }

    /// Why a new deploy may not have an object, in words that follow its name.
    pub(super) fn violation(&self, object: &Value) -> Option<String> {
        let Some(pod) = pod_spec(object) else {
            let mut values =
                ["data", "stringData"].into_iter().flat_map(|it| object[it].as_object()).flatten();
            let problem = match kind_of(object) {
                ("", "Service")
                    if self.isolates() && items(&object["spec"]["externalIPs"]).count() > 0 =>
                {
                    "has externalIPs, with which it could take traffic that is meant for others"
                }
                ("", "Secret") if values.any(|(_, value)| value == MASK) => {
                    "has a masked value: put the real one back, or restore the revision"
                }
                _ => return None,
            };
            return Some(problem.into());
        };
        let required =
            &pod["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let reaches_out = |term: &Value| {
            items(&term["namespaces"]).count() > 0 || term["namespaceSelector"].is_object()
        };
        if self.isolates() && items(required).any(reaches_out) {
            let problem = "requires anti-affinity to other namespaces, which would keep their pods off its nodes";
            return Some(problem.into());
        }
        let class = Some(text(&pod["priorityClassName"])).filter(|class| !class.is_empty())?;
        self.priority_classes.refusal(class)
    }
}
