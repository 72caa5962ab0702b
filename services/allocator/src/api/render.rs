//! The core's types as the API's messages.

use std::collections::BTreeMap;

use berth_model::allocation::{ALLOCATION_LABEL, Allocation, Workload};
use berth_model::cluster::{Bootstrap, NodeTemplate};
use berth_model::decision::{Candidate, Decision, Rejection, ScaleUp};
use berth_model::demand::{Component, Demand, Toleration};
use berth_model::pool::{Fraction, Pool};
use berth_model::{Namespace, Resources, Utilisation};
use berth_proto::{timestamp, v1};
use berth_scheduler::{ClusterStatus, ClusterUsage, Growth, NamespaceUsage, NodeUsage, Usage};

use super::checks::settings::members;
use super::layer::Caller;

/// Empty for `None`, as proto3 has it.
pub(super) fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn quantities(resources: Option<&Resources>) -> BTreeMap<String, String> {
    resources.map(Resources::quantities).unwrap_or_default()
}

/// `laid` has the count of each daemon's replicas.
fn components(workload: &Workload, laid: Option<&Demand>) -> Vec<v1::Component> {
    let toleration = |toleration: &Toleration| v1::Toleration {
        key: text(toleration.key.as_ref()),
        operator: if toleration.value.is_some() { "Equal" } else { "Exists" }.into(),
        value: text(toleration.value.as_ref()),
        effect: text(toleration.effect.map(<&str>::from)),
    };
    let component = |(component, laid): (&Component, &Component)| v1::Component {
        name: component.name.to_string(),
        kind: v1::ComponentKind::from(component.kind).into(),
        replicas: laid.replicas.try_into().ok(),
        requests: component.requests.quantities(),
        limits: quantities(component.limits.as_ref()),
        storage: component.storage.to_string(),
        node_selector: component.rules.node_selector.to_map(),
        tolerations: component.rules.tolerations.iter().map(toleration).collect(),
        max_surge: component.surge.and_then(|surge| surge.try_into().ok()),
        per_node: component.is_daemon,
    };
    let laid = laid.unwrap_or(&workload.demand).components();
    workload.demand.components().iter().zip(laid).map(component).collect()
}

/// The part of an allocation that its request settles.
fn requested(workload: &Workload, laid: Option<&Demand>) -> v1::Allocation {
    v1::Allocation {
        application: text(workload.application.as_ref()),
        tenant: text(workload.tenant.as_ref()),
        namespace: text(workload.pods.as_ref().map(|scope| &scope.namespace)),
        pod_selector: text(workload.pods.as_ref().map(|scope| &scope.selector)),
        spread_group: text(workload.spread_group.as_ref()),
        components: components(workload, laid),
        ..v1::Allocation::default()
    }
}

pub(super) fn allocation(allocation: &Allocation) -> v1::Allocation {
    v1::Allocation {
        id: allocation.id.to_string(),
        cluster: allocation.cluster.to_string(),
        pool: text(allocation.pool.as_ref()),
        state: v1::AllocationState::from(allocation.state).into(),
        pod_labels: BTreeMap::from([(ALLOCATION_LABEL.into(), allocation.id.to_string())]),
        hold_expire_time: allocation.hold.as_ref().map(|hold| timestamp(hold.expire_time)),
        observed_replicas: allocation.observed_replicas.try_into().unwrap_or(i32::MAX),
        decision_id: allocation.decision.to_string(),
        replaces: text(allocation.replaces),
        replaced_by: text(allocation.replaced_by),
        message: allocation.message.clone(),
        create_time: Some(timestamp(allocation.create_time)),
        end_time: allocation.end_time.map(timestamp),
        pod_overhead: quantities(allocation.overhead.as_ref()),
        ..requested(&allocation.workload, allocation.laid.as_ref())
    }
}

/// The allocation that a dry run would have made.
pub(super) fn prospect(decision: &Decision) -> Option<v1::Allocation> {
    Some(v1::Allocation {
        cluster: decision.cluster()?.to_string(),
        pool: text(decision.pool.as_ref()),
        pod_overhead: quantities(decision.overhead.as_ref()),
        ..requested(&decision.workload, decision.laid.as_ref())
    })
}

pub(super) fn decision(decision: &Decision, caller: Caller) -> v1::Decision {
    let candidate = |candidate: &Candidate| v1::Candidate {
        cluster: candidate.cluster.to_string(),
        score: candidate.score,
        weight: candidate.weight.get(),
        applications: candidate.applications,
        health: v1::HealthStatus::from(candidate.health).into(),
        utilisation: Some(utilisation(candidate.utilisation)),
        needs_scale_up: candidate.needs_scale_up,
    };
    let rejection = |rejection: &Rejection| v1::Rejection {
        cluster: rejection.cluster.to_string(),
        message: rejection.message.clone(),
        reason: v1::RejectionReason::from(rejection.reason).into(),
    };
    let scale_up =
        |up: &ScaleUp| v1::ScaleUp { node_template: up.template.to_string(), nodes: up.nodes };
    let others = decision.other_rejections.iter().map(|(&reason, &clusters)| v1::RejectionCount {
        reason: v1::RejectionReason::from(reason).into(),
        clusters,
    });
    v1::Decision {
        id: text(decision.id),
        strategy: v1::Strategy::from(decision.strategy).into(),
        candidates: decision.candidates.iter().map(candidate).collect(),
        rejections: decision.rejections.iter().map(rejection).collect(),
        other_rejections: others.collect(),
        outcome: v1::Outcome::from(decision.outcome).into(),
        cluster: text(decision.cluster()),
        allocation_id: text(decision.allocation),
        caller: caller.to_string(),
        tenant: text(decision.workload.tenant.as_ref()),
        application: text(decision.workload.application.as_ref()),
        pool: text(decision.pool.as_ref()),
        components: components(&decision.workload, decision.laid.as_ref()),
        fallback_reason: text(decision.fallback_reason.as_ref()),
        warnings: decision.warnings.iter().map(ToString::to_string).collect(),
        create_time: Some(timestamp(decision.time)),
        action: v1::Action::from(decision.action).into(),
        scale_ups: decision.scale_ups.iter().map(scale_up).collect(),
    }
}

fn utilisation(Utilisation { cpu, memory, pods }: Utilisation) -> v1::Utilisation {
    v1::Utilisation { cpu: cpu as f32, memory: memory as f32, pods: pods as f32 }
}

/// The short view, for pickers.
pub(super) fn cluster_brief(status: &ClusterStatus) -> v1::Cluster {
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

pub(super) fn cluster(status: &ClusterStatus) -> v1::Cluster {
    let cluster = &status.cluster;
    let bootstrap = match cluster.bootstrap {
        Bootstrap::Skipped => v1::BootstrapState::Skipped,
        Bootstrap::InProgress => v1::BootstrapState::InProgress,
        Bootstrap::Succeeded => v1::BootstrapState::Succeeded,
        Bootstrap::Failed => v1::BootstrapState::Failed,
        Bootstrap::Removing => v1::BootstrapState::Removing,
        Bootstrap::Removed => v1::BootstrapState::Removed,
    };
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
        pools: status.pools.iter().map(ToString::to_string).collect(),
        applications: status.applications,
        utilisation: status.utilisation.map(utilisation),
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
        taints: template.taints.iter().map(ToString::to_string).collect(),
        selector: template.selector.to_string(),
        max_nodes: template.max_nodes,
    }
}

pub(super) fn namespace((name, usage): (&Namespace, &NamespaceUsage)) -> v1::NamespaceUsage {
    v1::NamespaceUsage {
        name: name.to_string(),
        requested: Some((&usage.requested).into()),
        unallocated: Some((&usage.unallocated).into()),
    }
}

pub(super) fn resources(cluster: &ClusterUsage) -> v1::GetClusterResourcesResponse {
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
        taints: entry.node.taints.iter().map(ToString::to_string).collect(),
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

pub(super) fn pool(pool: &Pool, members: Vec<v1::Cluster>) -> v1::Pool {
    let settings = &pool.settings;
    v1::Pool {
        name: pool.name.to_string(),
        clusters: settings.clusters.iter().map(ToString::to_string).collect(),
        strategy: v1::Strategy::from(settings.strategy).into(),
        priority: settings.priority,
        is_default: settings.is_default,
        disabled: settings.disabled,
        admission_threshold: settings.admission_threshold.map(Fraction::get),
        min_ready_fraction: settings.min_ready_fraction.map(Fraction::get),
        description: settings.description.clone(),
        members,
        etag: pool.etag(),
        create_time: Some(timestamp(pool.create_time)),
        update_time: Some(timestamp(pool.update_time)),
    }
}
