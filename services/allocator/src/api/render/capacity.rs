//! Estimates, simulations and usage.

use std::collections::BTreeMap;

use berth_control::messages::rejection;
use berth_model::Resources;
use berth_model::metering::UsageKey;
use berth_proto::v1;
use berth_scheduler::{ClusterCapacity, Displacement, Estimate, SimulatedPlacement, Simulation};

use super::{text, texts, warning_details};

fn count(number: impl TryInto<i32>) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}

pub(crate) fn estimate(estimate: &Estimate) -> v1::EstimateCapacityResponse {
    let cluster = |(name, own): (_, &ClusterCapacity)| v1::ClusterCapacity {
        cluster: text(Some(name)),
        copies: count(own.copies),
        new_nodes: count(own.new_nodes),
        limit: own.limit.as_ref().map(rejection),
        scarce_resource: text(own.scarce_resource.as_ref()),
        free: own.free.quantities(),
        unusable: own.unusable.quantities(),
    };
    let unusable: Resources = estimate.clusters.values().map(|it| &it.unusable).sum();
    v1::EstimateCapacityResponse {
        copies: count(estimate.copies),
        is_lower_bound: estimate.is_lower_bound,
        over_quota: text(estimate.over_quota.as_ref()),
        clusters: estimate.clusters.iter().map(cluster).collect(),
        unusable: unusable.quantities(),
        warnings: texts(&estimate.warnings),
        warning_details: warning_details(&estimate.warnings),
    }
}

fn displacement(Displacement { allocation, outcome }: &Displacement) -> v1::Displacement {
    v1::Displacement {
        allocation_id: allocation.id.to_string(),
        tenant: text(allocation.workload.tenant.as_ref()),
        application: text(allocation.workload.application.as_ref()),
        from_cluster: allocation.cluster.to_string(),
        to_cluster: text(outcome.as_ref().ok()),
        message: text(outcome.as_ref().err()),
        has_volumes: allocation.workload.demand.has_volumes(),
    }
}

fn simulated(
    SimulatedPlacement { key, clusters, message }: &SimulatedPlacement,
) -> v1::SimulatedPlacement {
    let (tenant, name) = (text(key.tenant.as_ref()), key.name.to_string());
    v1::SimulatedPlacement { tenant, name, clusters: texts(clusters), message: message.clone() }
}

pub(crate) fn simulation(simulation: &Simulation) -> v1::SimulateFleetResponse {
    let Simulation { moved, stranded, untried, admitted, preempted, waiting, .. } = simulation;
    v1::SimulateFleetResponse {
        displaced: count(moved.count + stranded.count + untried),
        stranded: count(stranded.count),
        is_incomplete: simulation.is_incomplete,
        untried: count(*untried),
        lost_clusters: texts(&simulation.lost),
        added_nodes: count(simulation.added_nodes),
        stranded_allocations: stranded.first.iter().map(displacement).collect(),
        moved_allocations: moved.first.iter().map(displacement).collect(),
        admitted: count(admitted.count),
        admitted_placements: admitted.first.iter().map(simulated).collect(),
        preempted: count(preempted.count),
        preempted_placements: preempted.first.iter().map(simulated).collect(),
        waiting: count(waiting.count),
        waiting_placements: waiting.first.iter().map(simulated).collect(),
    }
}

pub(crate) fn usage_row((key, hours): (UsageKey, BTreeMap<String, f64>)) -> v1::UsageRow {
    let UsageKey { tenant, application, cluster } = key;
    v1::UsageRow {
        tenant: text(tenant),
        application: text(application),
        cluster: text(cluster),
        hours,
    }
}
