//! Node groups, their machines, and upgrade plans.

use berth_machines::lifecycle::{ControlPlaneStep, GroupStep, Paused, Plan};
use berth_machines::{Cloud, Event, Fault, Fields, Group, Member, Phase, Settings, Size, Template};
use berth_model::ClusterName;
use berth_proto::{json_to_struct, timestamp, v1};
use prost_types::Struct;

fn unless_empty(fields: Fields) -> Option<Struct> {
    (!fields.is_empty()).then(|| json_to_struct(fields))
}

fn cloud(cloud: Cloud) -> Option<v1::CloudSettings> {
    let template =
        |Template { api_group, kind, name }| v1::TemplateReference { api_group, kind, name };
    (cloud != Cloud::default()).then(|| v1::CloudSettings {
        provider: cloud.provider,
        instance_type: cloud.instance_type,
        disk_size_gb: cloud.disk_size_gb,
        settings: unless_empty(cloud.settings),
        infrastructure_template: cloud.infrastructure_template.map(template),
        bootstrap_template: cloud.bootstrap_template.map(template),
        bootstrap_secret: cloud.bootstrap_secret,
        failure_domain: cloud.failure_domain,
    })
}

pub(crate) fn node_group(group: &Group) -> v1::NodeGroup {
    let (spec, status) = (group.settings(), group.status());
    let phase = twin!(status.phase, Phase => NodeGroupPhase {
        Ready, Progressing, Paused, Deleting,
    });
    v1::NodeGroup {
        name: group.name().into(),
        replicas: Some(spec.size().replicas),
        kubelet_version: spec.kubelet_version,
        min_replicas: spec.min_replicas,
        max_replicas: spec.max_replicas,
        paused: spec.paused,
        labels: spec.labels,
        taints: spec.taints,
        operating_system: spec.operating_system,
        operating_system_settings: unless_empty(spec.operating_system_settings),
        ssh_public_keys: spec.ssh_public_keys,
        cloud: cloud(spec.cloud),
        machine_api: group.dialect().api_version().into(),
        create_time: group.create_time().map(timestamp),
        delete_time: group.delete_time().map(timestamp),
        status: Some(v1::NodeGroupStatus {
            phase: phase.into(),
            replicas: status.replicas,
            updated_replicas: status.updated,
            ready_replicas: status.ready,
            available_replicas: status.available,
        }),
    }
}

pub(crate) fn member(member: Member) -> v1::NodeGroupNode {
    let error = |Fault { is_of_node, is_final, reason, message }| v1::MachineError {
        source: if is_of_node { "node" } else { "machine" }.into(),
        reason,
        message,
        terminal: is_final,
    };
    let errors = member.faults().into_iter().map(error).collect();
    let addresses = member.addresses.into_iter();
    v1::NodeGroupNode {
        machine: member.name,
        node: member.node.map(super::node),
        addresses: addresses
            .map(|it| v1::NodeAddress { r#type: it.kind, address: it.address })
            .collect(),
        kubelet_version: member.kubelet_version,
        ssh_user: member.ssh_user.unwrap_or_default().into(),
        errors,
        create_time: member.create_time.map(timestamp),
        delete_time: member.delete_time.map(timestamp),
    }
}

pub(crate) fn event(event: Event) -> v1::NodeGroupEvent {
    let Event { name, time, count, r#type, object_kind, object_name, reason, message } = event;
    let last_time = Some(timestamp(time));
    v1::NodeGroupEvent { name, last_time, count, r#type, object_kind, object_name, reason, message }
}

pub(crate) fn machine_settings(
    cluster: &ClusterName,
    Settings { cluster_api, defaults }: Settings,
    paused: Option<Paused>,
) -> v1::MachineSettings {
    let size = |(name, Size { replicas, min, max })| {
        (name, v1::NodeGroupSize { replicas, min_replicas: min, max_replicas: max })
    };
    v1::MachineSettings {
        cluster: cluster.to_string(),
        cluster_api: cluster_api.map(|source| v1::ClusterApiLocation {
            management_cluster: source.management_cluster,
            namespace: source.namespace,
            cluster_name: source.cluster_name,
        }),
        defaults: Some(v1::NodeGroupDefaults {
            operating_system: defaults.operating_system,
            operating_system_settings: unless_empty(defaults.operating_system_settings),
            ssh_public_keys: defaults.ssh_public_keys,
            cloud: cloud(defaults.cloud),
        }),
        paused: paused.is_some(),
        remembered_sizes: paused.unwrap_or_default().sizes.into_iter().map(size).collect(),
    }
}

pub(crate) fn upgrade_plan(plan: Plan) -> v1::UpgradePlan {
    let control_plane = twin!(plan.control_plane, ControlPlaneStep => ControlPlaneUpgrade {
        Done, ClusterApi, External,
    });
    let group = |GroupStep { name, kubelet_version, replicas }| v1::NodeGroupUpgrade {
        name,
        kubelet_version,
        replicas,
    };
    v1::UpgradePlan {
        control_plane_version: plan.control_plane_version,
        control_plane: control_plane.into(),
        node_groups: plan.groups.into_iter().map(group).collect(),
        blockers: plan.blockers,
        warnings: plan.warnings,
    }
}
