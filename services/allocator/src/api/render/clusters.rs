//! Clusters, their resources and their pools.

use std::collections::BTreeMap;

use berth_control::messages::{quantities, utilisation};
use berth_control::pools::PoolStatus;
use berth_model::Namespace;
use berth_model::checks::MemberAddresses;
use berth_model::cluster::{Bootstrap, NodeTemplate};
use berth_model::pool::Fraction;
use berth_proto::{timestamp, v1};
use berth_scheduler::{ClusterStatus, ClusterUsage, Growth, NamespaceUsage, NodeUsage, Usage};

use super::{text, texts};

/// The short view, for pickers.
pub(crate) fn cluster_brief(status: &ClusterStatus) -> v1::Cluster {
    let settings = &status.cluster.settings;
    let status_only = v1::HealthStatus::from(status.health.status).into();
    v1::Cluster {
        name: status.cluster.name.to_string(),
        description: settings.description.clone(),
        region: text(settings.region.as_ref()),
        provider: text(settings.provider.as_ref()),
        is_default: settings.is_default,
        state: v1::ClusterState::from(settings.state).into(),
        health: Some(v1::Health { status: status_only, ..v1::Health::default() }),
        ..v1::Cluster::default()
    }
}

pub(crate) fn cluster(status: &ClusterStatus) -> v1::Cluster {
    let cluster = &status.cluster;
    let bootstrap = twin!(cluster.bootstrap, Bootstrap => BootstrapState {
        Skipped, InProgress, Succeeded, Failed, Removing, Removed,
    });
    let preparation = cluster.preparation.operation.map(|operation| v1::Preparation {
        profile: text(cluster.preparation.profile.as_ref()),
        operation_id: operation.to_string(),
        message: cluster.preparation.message.clone(),
    });
    let registry = cluster.installation.as_ref().map(|installed| v1::Registry {
        address: installed.registry_address.clone(),
        pull_secret: installed.pull_secret.clone(),
        nodes_can_pull: installed.nodes_can_pull,
        note: installed.pull_note.clone(),
    });
    v1::Cluster {
        weight: Some(cluster.settings.weight.get()),
        labels: cluster.settings.labels.to_map(),
        health: Some(berth_proto::health(
            status.health.clone(),
            &status.findings,
            berth_runtime::now(),
        )),
        storage_capacity: text(cluster.settings.storage_capacity),
        server: cluster.server.clone(),
        pools: texts(&status.pools),
        applications: status.applications,
        utilisation: status.utilisation.map(utilisation),
        gpus: status.gpus.map(|it| v1::Gpus { allocatable: it.allocatable, free: it.free }),
        bootstrap: bootstrap.into(),
        preparation,
        registry,
        pod_overhead: quantities(cluster.settings.pod_overhead.as_ref()),
        node_templates: cluster.settings.node_templates.iter().map(node_template).collect(),
        addons: cluster.settings.checks.addons.iter().map(Into::into).collect(),
        members: members(&cluster.settings.checks.members),
        member_overrides: members(&cluster.settings.checks.member_overrides),
        object_storage: cluster.settings.object_storage.as_ref().map(|storage| v1::ObjectStorage {
            endpoint: storage.endpoint.to_string(),
            admin_secret: storage.admin_secret.to_string(),
        }),
        status_annotation: (cluster.settings.status_annotation.as_ref())
            .map(|key| v1::StatusAnnotation { key: key.as_str().into() }),
        namespace_prefix: text(cluster.settings.namespace_prefix.as_ref()),
        closed_gates: cluster.closed_gates.clone(),
        etag: cluster.etag(),
        create_time: Some(timestamp(cluster.create_time)),
        update_time: Some(timestamp(cluster.update_time)),
        ..cluster_brief(status)
    }
}

fn node_template(template: &NodeTemplate) -> v1::NodeTemplate {
    let mut allocatable = template.allocatable.quantities();
    allocatable.insert("pods".into(), template.allocatable.pods.to_string());
    v1::NodeTemplate {
        name: template.name.to_string(),
        allocatable,
        labels: template.labels.to_map(),
        taints: texts(&template.taints),
        selector: template.selector.to_string(),
        max_nodes: template.max_nodes,
    }
}

pub(crate) fn namespace((name, usage): (&Namespace, &NamespaceUsage)) -> v1::NamespaceUsage {
    v1::NamespaceUsage {
        name: name.to_string(),
        requested: Some((&usage.requested).into()),
        unallocated: Some((&usage.unallocated).into()),
    }
}

pub(crate) fn resources(cluster: &ClusterUsage) -> v1::GetClusterResourcesResponse {
    let usage = |usage: &Usage| v1::Usage {
        capacity: Some((&usage.capacity).into()),
        allocatable: Some((&usage.allocatable).into()),
        requested: Some((&usage.requested).into()),
        held: Some((&usage.held).into()),
        free: Some((&usage.free).into()),
        applications: usage.applications,
    };
    let growth = |growth: &Growth| v1::Growth {
        node_template: growth.template.to_string(),
        existing_nodes: growth.existing,
        nodes_to_come: growth.to_come,
        expected_nodes: growth.expected,
        allocatable: Some((&growth.allocatable).into()),
    };
    let node = |entry: &NodeUsage| v1::NodeResources {
        name: entry.node.name.to_string(),
        roles: entry.node.roles().into_iter().map(Into::into).collect(),
        ready: entry.node.ready,
        cordoned: entry.node.cordoned,
        taints: texts(&entry.node.taints),
        usage: Some(usage(&entry.usage)),
        node_template: text(entry.template.as_ref()),
    };
    v1::GetClusterResourcesResponse {
        total: Some(usage(&cluster.total)),
        utilisation: Some(utilisation(cluster.utilisation)),
        nodes: cluster.nodes.iter().map(node).collect(),
        claimed_storage_bytes: cluster.claimed_storage.0,
        storage_capacity_bytes: cluster.storage_capacity.map(|capacity| capacity.0),
        observe_time: Some(timestamp(cluster.observe_time)),
        growth: cluster.growth.iter().map(growth).collect(),
    }
}

/// What a tenant sees: the clusters that it could be given, as a picker has them.
pub(crate) fn pool_brief(status: &PoolStatus) -> v1::Pool {
    let settings = &status.pool.settings;
    let offered = status.members().filter(|it| it.cluster.is_active() && !settings.disabled);
    let members: Vec<_> = offered.map(cluster_brief).collect();
    v1::Pool {
        name: status.pool.name.to_string(),
        description: settings.description.clone(),
        is_default: settings.is_default,
        disabled: settings.disabled,
        clusters: members.iter().map(|member| member.name.clone()).collect(),
        members,
        ..v1::Pool::default()
    }
}

pub(crate) fn pool(status: &PoolStatus) -> v1::Pool {
    let (pool, settings) = (&status.pool, &status.pool.settings);
    v1::Pool {
        name: pool.name.to_string(),
        clusters: texts(&settings.clusters),
        strategy: v1::Strategy::from(settings.strategy).into(),
        priority: settings.priority,
        is_default: settings.is_default,
        disabled: settings.disabled,
        admission_threshold: settings.admission_threshold.map(Fraction::get),
        min_ready_fraction: settings.min_ready_fraction.map(Fraction::get),
        description: settings.description.clone(),
        members: status.members().map(cluster_brief).collect(),
        etag: pool.etag(),
        create_time: Some(timestamp(pool.create_time)),
        update_time: Some(timestamp(pool.update_time)),
    }
}

fn members(addresses: &MemberAddresses) -> BTreeMap<String, String> {
    addresses.iter().map(|(name, address)| (name.to_string(), address.to_string())).collect()
}
