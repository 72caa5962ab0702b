//! How node groups read as text.

use berth_proto::{struct_to_json, v1};
use prost_types::Struct;
use serde_json::Value;

use crate::output::{ApiEnum, Details, Table, age, counted, pairs, sentence, time};

/// The autoscaler's, if it has any.
pub(super) fn bounds(min: Option<i32>, max: Option<i32>) -> String {
    match (min, max) {
        (Some(min), Some(max)) => format!("{min} to {max}"),
        (Some(min), None) => format!("from {min}"),
        (None, Some(max)) => format!("up to {max}"),
        (None, None) => String::new(),
    }
}

fn machine_type(group: &v1::NodeGroup) -> String {
    let cloud = group.cloud.clone().unwrap_or_default();
    cloud.infrastructure_template.map_or(cloud.instance_type, |template| template.name)
}

pub(super) fn columns(table: Table<'_, v1::NodeGroup>) -> Table<'_, v1::NodeGroup> {
    let status = |group: &v1::NodeGroup| group.status.unwrap_or_default();
    table
        .column("NAME", |group| &group.name)
        .column("PHASE", |group| status(group).phase().text())
        .column("READY", |group| format!("{}/{}", status(group).ready_replicas, group.replicas()))
        .column("VERSION", |group| &group.kubelet_version)
        .spare("AUTOSCALING", |group| bounds(group.min_replicas, group.max_replicas))
        .spare("TYPE", machine_type)
        .wide("UPDATED", |group| status(group).updated_replicas)
        .wide("OS", |group| &group.operating_system)
        .spare("AGE", |group| age(group.create_time))
}

pub(super) fn summary(verb: &str, group: &v1::NodeGroup) -> String {
    let (name, machines) = (&group.name, counted(group.replicas(), "machine"));
    sentence(format!("{verb} the node group {name}: {machines} on {}.", group.kubelet_version))
}

fn lines(fields: Option<Struct>) -> Vec<String> {
    let line = |(name, value): (String, Value)| {
        let reference = &value["secretKeyRef"];
        match (&value, reference["namespace"].as_str().zip(reference["name"].as_str())) {
            (_, Some((namespace, secret))) => format!("{name}: in Secret {namespace}/{secret}"),
            (Value::String(text), _) => format!("{name}: {text}"),
            _ => format!("{name}: {value}"),
        }
    };
    struct_to_json(fields.unwrap_or_default()).unwrap_or_default().into_iter().map(line).collect()
}

/// A key's type and its comment, since the key itself says nothing to a reader.
fn key_label(key: &str) -> String {
    let words = key.split_whitespace().enumerate().filter(|(index, _)| *index != 1);
    words.map(|(_, word)| word).collect::<Vec<_>>().join(" ")
}

/// Adds what a group's machines are made of.
pub(super) fn with_machine(facts: Details, machine: v1::NodeGroupDefaults) -> Details {
    let cloud = machine.cloud.unwrap_or_default();
    let template = |template: Option<v1::TemplateReference>| {
        template.map(|it| format!("{}/{}", it.kind, it.name)).unwrap_or_default()
    };
    facts
        .with("Provider", cloud.provider)
        .with("Instance type", cloud.instance_type)
        .with("Disk", cloud.disk_size_gb.map(|size| format!("{size} GB")).unwrap_or_default())
        .with_each("Cloud settings", lines(cloud.settings))
        .with("Infrastructure", template(cloud.infrastructure_template))
        .with("Bootstrap", template(cloud.bootstrap_template))
        .with("Bootstrap Secret", cloud.bootstrap_secret)
        .with("Failure domain", cloud.failure_domain)
        .with("System", machine.operating_system)
        .with_each("System settings", lines(machine.operating_system_settings))
        .with_each("SSH keys", machine.ssh_public_keys.iter().map(|key| key_label(key)))
}

pub(super) fn described(group: &v1::NodeGroup) -> String {
    let (group, status) = (group.clone(), group.status.unwrap_or_default());
    let v1::NodeGroupStatus { replicas, updated_replicas, ready_replicas, .. } = status;
    let machines = format!(
        "{} wanted, {replicas} made, {updated_replicas} up to date, {ready_replicas} ready",
        group.replicas()
    );
    let facts = Details::default()
        .with("Node group", &group.name)
        .with("Phase", status.phase().text())
        .with("Machines", machines)
        .with("Autoscaling", bounds(group.min_replicas, group.max_replicas))
        .with("Kubelet", &group.kubelet_version)
        .with("Labels", pairs(&group.labels))
        .with_each("Taints", &group.taints);
    let machine = v1::NodeGroupDefaults {
        operating_system: group.operating_system,
        operating_system_settings: group.operating_system_settings,
        ssh_public_keys: group.ssh_public_keys,
        cloud: group.cloud,
    };
    with_machine(facts, machine)
        .with("Machine API", group.machine_api)
        .with("Created", time(group.create_time))
        .with("Deleted", time(group.delete_time))
        .render()
}
