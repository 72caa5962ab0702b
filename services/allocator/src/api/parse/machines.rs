//! Node groups, and the patches that change them.

use berth_machines::{Cloud, Fields, Patch, Spec, Template};
use berth_model::{AtField, Error};
use berth_proto::{struct_to_json, v1};
use prost::Message;
use prost_types::Struct;

/// Well under what an API server takes in one object.
const MAX_BYTES: usize = 256 << 10;

fn check_size(message: &impl Message, field: &str) -> Result<(), Error> {
    match message.encoded_len() {
        ..=MAX_BYTES => Ok(()),
        bytes => {
            Err(Error::invalid(field, format!("is {bytes} bytes long; the limit is {MAX_BYTES}")))
        }
    }
}

fn fields(message: Option<Struct>, field: &str) -> Result<Fields, Error> {
    struct_to_json(message.unwrap_or_default()).at(field)
}

pub(crate) fn patch(message: Option<Struct>) -> Result<Patch, Error> {
    message.iter().try_for_each(|message| check_size(message, "patch"))?;
    Patch::new(fields(message, "patch")?)
}

pub(crate) fn node_group(group: v1::NodeGroup) -> Result<Spec, Error> {
    check_size(&group, "node_group")?;
    let cloud = group.cloud.unwrap_or_default();
    let template =
        |v1::TemplateReference { api_group, kind, name }| Template { api_group, kind, name };
    Ok(Spec {
        replicas: group.replicas,
        min_replicas: group.min_replicas,
        max_replicas: group.max_replicas,
        paused: group.paused,
        kubelet_version: group.kubelet_version,
        labels: group.labels,
        taints: group.taints,
        operating_system: group.operating_system,
        operating_system_settings: fields(
            group.operating_system_settings,
            "operatingSystemSettings",
        )?,
        ssh_public_keys: group.ssh_public_keys,
        cloud: Cloud {
            provider: cloud.provider,
            instance_type: cloud.instance_type,
            disk_size_gb: cloud.disk_size_gb,
            settings: fields(cloud.settings, "cloud.settings")?,
            infrastructure_template: cloud.infrastructure_template.map(template),
            bootstrap_template: cloud.bootstrap_template.map(template),
            bootstrap_secret: cloud.bootstrap_secret,
            failure_domain: cloud.failure_domain,
        },
    })
}
