//! How each machine API spells a node group.
//!
//! A change is written as the difference between two renderings, so a field that no rendering has
//! is never touched.

mod cluster_api;
mod machine_controller;

use std::collections::BTreeMap;

use berth_kube::objects::{DynamicObject, ObjectExt, items, text};
use berth_model::Error;
use berth_model::demand::Taint;
use berth_model::objects::group_of;
use serde_json::{Value, json};

pub(crate) use self::cluster_api::DEPLOYMENT_LABEL;
use crate::providers::count;
use crate::rules::is_in_domain;
use crate::spec::{Size, Spec};

/// A machine API, in one of its versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Kubermatic's machine-controller.
    MachineController,
    /// Cluster API before 1.11.
    ClusterApiV1beta1,
    /// Cluster API from 1.11.
    ClusterApiV1beta2,
}

impl Dialect {
    /// The group and version of its objects.
    pub fn api_version(self) -> &'static str {
        match self {
            Self::MachineController => "cluster.k8s.io/v1alpha1",
            Self::ClusterApiV1beta1 => "cluster.x-k8s.io/v1beta1",
            Self::ClusterApiV1beta2 => "cluster.x-k8s.io/v1beta2",
        }
    }

    pub(crate) fn is_cluster_api(self) -> bool {
        self != Self::MachineController
    }

    /// The annotations from which cluster-autoscaler reads the minimum and the maximum.
    fn bounds(self) -> [String; 2] {
        let group = group_of(self.api_version());
        ["min", "max"].map(|end| format!("{group}/cluster-api-autoscaler-node-group-{end}-size"))
    }

    /// Those annotations for `size`, as a merge patch.
    pub(crate) fn annotations(self, size: Size) -> Value {
        let ([min, max], spelled) = (self.bounds(), |end: Option<i32>| end.map(|n| n.to_string()));
        json!({min: spelled(size.min), max: spelled(size.max)})
    }

    /// The version in a Machine's spec, or in a template of one, with no `v`.
    fn kubelet_version(self, machine: &Value) -> &str {
        let version = match self {
            Self::MachineController => &machine["versions"]["kubelet"],
            _ => &machine["version"],
        };
        text(version).trim_start_matches('v')
    }

    /// Whether a label is hidden from callers, and not theirs to set, in this MachineDeployment.
    pub(crate) fn is_system_label(self, object: &Value, key: &str) -> bool {
        is_in_domain(key, "berth.dev")
            || (self.is_cluster_api() && cluster_api::is_system_label(object, key))
    }

    /// A MachineDeployment's settings, with any credentials that it has.
    pub(crate) fn read(self, live: &DynamicObject) -> Spec {
        let (object, bound) =
            (&live.data, |key: String| live.annotation(&key)?.trim().parse().ok());
        let [min_replicas, max_replicas] = self.bounds().map(bound);
        let mut spec = Spec {
            replicas: count(&object["spec"]["replicas"]),
            min_replicas,
            max_replicas,
            paused: object["spec"]["paused"] == true,
            ..self.read_template(&object["spec"]["template"])
        };
        spec.labels.retain(|key, _| !self.is_system_label(object, key));
        spec
    }

    /// The settings in a template of a Machine, or in a Machine itself.
    pub(crate) fn read_template(self, template: &Value) -> Spec {
        Spec {
            kubelet_version: self.kubelet_version(&template["spec"]).into(),
            taints: items(&template["spec"]["taints"]).map(taint_text).collect(),
            ..match self {
                Self::MachineController => machine_controller::read(&template["spec"]),
                _ => cluster_api::read(template),
            }
        }
    }

    /// Every field that Berth models, as `object` would have it with these settings.
    pub(crate) fn render(self, spec: &Spec, object: &Value) -> Value {
        let old = &object["spec"]["template"]["spec"];
        let taints: Vec<_> = spec.taints.iter().map(|taint| self.taint(taint, old)).collect();
        let mut template = match self {
            Self::MachineController => machine_controller::render(spec),
            _ => cluster_api::render(self, spec, old),
        };
        // Cluster API refuses an empty list.
        template["spec"]["taints"] = if taints.is_empty() { Value::Null } else { taints.into() };
        json!({
            "metadata": {"annotations": self.annotations(spec.size())},
            "spec": {"replicas": spec.replicas, "paused": spec.paused, "template": template},
        })
    }

    /// A taint that `machine` already has keeps the fields that Berth does not model.
    fn taint(self, spelled: &str, machine: &Value) -> Value {
        if let Some(kept) = items(&machine["taints"]).find(|old| taint_text(old) == spelled) {
            return kept.clone();
        }
        let Ok(Taint { key, value, effect }) = spelled.parse() else { return Value::Null };
        let propagation = self.is_cluster_api().then_some("Always");
        let fields = json!({
            "key": key, "value": or_null(&value), "effect": effect, "propagation": propagation,
        });
        let mut taint = json!({});
        json_patch::merge(&mut taint, &fields);
        taint
    }

    /// A MachineDeployment with its selector and no settings. `owner` is Cluster API's Cluster.
    pub(crate) fn skeleton(self, namespace: &str, name: &str, owner: &str) -> Value {
        let mut object = match self {
            Self::MachineController => machine_controller::skeleton(name),
            _ => cluster_api::skeleton(name, owner),
        };
        let identity = json!({
            "apiVersion": self.api_version(),
            "kind": "MachineDeployment",
            "metadata": {"namespace": namespace, "name": name},
        });
        json_patch::merge(&mut object, &identity);
        object
    }

    /// Refuses settings that this API has no place for.
    pub(crate) fn check_fields(self, spec: &Spec) -> Result<(), Error> {
        let (fields, problem) = match self {
            Self::MachineController => (cluster_api::own_fields(spec), "is only for Cluster API"),
            _ => (
                machine_controller::own_fields(spec),
                "is only for machine-controller; with Cluster API, it belongs in the templates",
            ),
        };
        match fields.into_iter().find(|(_, is_set)| *is_set) {
            Some((field, _)) => Err(Error::invalid(field, problem)),
            None => spec.cloud.check_fields(),
        }
    }

    /// Refuses a change that leaves too little to make a machine from. `old` is unset for a new group.
    pub(crate) fn check(self, old: Option<&Spec>, new: &Spec) -> Result<(), Error> {
        self.check_fields(new)?;
        match self {
            _ if old.is_some_and(|old| {
                old.cloud == new.cloud && old.operating_system == new.operating_system
            }) =>
            {
                Ok(())
            }
            Self::MachineController => machine_controller::check(old, new),
            _ => cluster_api::check(&new.cloud),
        }
    }

    pub(crate) fn warnings(self, old: &Spec, new: &Spec) -> Option<String> {
        match self {
            Self::MachineController => machine_controller::unknown_provider(old, new),
            _ => cluster_api::unsynced_labels(old, new),
        }
    }
}

fn taint_text(taint: &Value) -> String {
    let [key, value, effect] = ["key", "value", "effect"].map(|field| text(&taint[field]));
    format!("{key}{}{value}:{effect}", if value.is_empty() { "" } else { "=" })
}

fn labels_of(holder: &Value) -> BTreeMap<String, String> {
    let labels = holder["metadata"]["labels"].as_object().into_iter().flatten();
    labels.map(|(key, value)| (key.clone(), text(value).into())).collect()
}

/// Null for empty text, which is how a merge patch leaves a field out.
fn or_null(text: &str) -> Value {
    if text.is_empty() { Value::Null } else { text.into() }
}

fn required(field: &str) -> Error {
    Error::invalid(field, "is required, here or in the cluster's defaults")
}
