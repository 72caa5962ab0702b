//! The fields of machine-controller's machine templates.

use berth_kube::objects::{items, text};
use berth_model::{Error, quote};
use serde_json::{Value, json};

use super::{labels_of, or_null, required};
use crate::spec::{Cloud, Spec};

/// Selects the machines of a group that Berth made, and marks their nodes.
const GROUP_LABEL: &str = "berth.dev/node-group";

pub(super) fn read(machine: &Value) -> Spec {
    let provider = &machine["providerSpec"]["value"];
    let fields = |name: &str| provider[name].as_object().cloned().unwrap_or_default();
    let mut cloud = Cloud {
        provider: text(&provider["cloudProvider"]).into(),
        settings: fields("cloudProviderSpec"),
        ..Cloud::default()
    };
    cloud.lift();
    Spec {
        labels: labels_of(machine),
        operating_system: text(&provider["operatingSystem"]).into(),
        operating_system_settings: fields("operatingSystemSpec"),
        ssh_public_keys: items(&provider["sshPublicKeys"]).map(|key| text(key).into()).collect(),
        cloud,
        ..Spec::default()
    }
}

pub(super) fn render(spec: &Spec) -> Value {
    json!({"spec": {
        "metadata": {"labels": spec.labels},
        "versions": {"kubelet": or_null(&spec.kubelet_version)},
        "providerSpec": {"value": {
            "cloudProvider": spec.cloud.provider,
            "cloudProviderSpec": spec.cloud.lowered(),
            "operatingSystem": spec.operating_system,
            "operatingSystemSpec": spec.operating_system_settings,
            "sshPublicKeys": spec.ssh_public_keys,
        }},
    }})
}

pub(super) fn skeleton(name: &str) -> Value {
    let labels = json!({GROUP_LABEL: name});
    json!({"spec": {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"metadata": {"labels": labels}}},
    }})
}

/// The fields that only this API has, and whether each is set.
pub(super) fn own_fields(spec: &Spec) -> Vec<(&'static str, bool)> {
    vec![
        ("operatingSystem", !spec.operating_system.is_empty()),
        ("operatingSystemSettings", !spec.operating_system_settings.is_empty()),
        ("sshPublicKeys", !spec.ssh_public_keys.is_empty()),
        ("cloud.provider", !spec.cloud.provider.is_empty()),
        ("cloud.instanceType", !spec.cloud.instance_type.is_empty()),
        ("cloud.diskSizeGb", spec.cloud.disk_size_gb.is_some()),
        ("cloud.settings", !spec.cloud.settings.is_empty()),
    ]
}

pub(super) fn check(old: Option<&Spec>, new: &Spec) -> Result<(), Error> {
    let provider = &new.cloud.provider;
    if old.is_some_and(|old| !old.cloud.provider.is_empty() && old.cloud.provider != *provider) {
        Err(Error::invalid("cloud.provider", "cannot change: make a new group in the other cloud"))
    } else if provider.is_empty() {
        Err(required("cloud.provider"))
    } else if new.operating_system.is_empty() {
        Err(required("operatingSystem"))
    } else if new.cloud.lacks_instance_type()
        && old.is_none_or(|it| !it.cloud.lacks_instance_type())
    {
        Err(required("cloud.instanceType"))
    } else {
        Ok(())
    }
}

/// A newer machine-controller may have providers that Berth does not know, so this is no error.
pub(super) fn unknown_provider(old: &Spec, new: &Spec) -> Option<String> {
    let is_new = old.cloud.provider != new.cloud.provider;
    (is_new && !new.cloud.has_known_provider()).then(|| {
        let provider = quote(&new.cloud.provider);
        format!("Berth does not know the provider {provider}, and has not checked its settings")
    })
}
