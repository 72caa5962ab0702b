//! Checks one add-on: a path on its Service, or its workload.

use berth_kube::{Call, ClusterClient, ClusterError, Condition};
use berth_model::checks::{AddonTarget, Finding, ServicePath, WorkloadKind, WorkloadRef};
use serde::Deserialize;

use crate::read::{found, unknown};

pub(crate) async fn check(client: &ClusterClient, target: &AddonTarget) -> Finding {
    let finding = match target {
        AddonTarget::Service(path) => ask_service(client, path).await,
        AddonTarget::Workload(workload) => read_workload(client, workload).await,
    };
    finding.unwrap_or_else(|error| unknown(&error))
}

/// The API server's own answer, as against one that it passes on from the Service.
#[derive(Deserialize)]
struct Status {
    kind: String,
    #[serde(default)]
    message: String,
}

async fn ask_service(client: &ClusterClient, at: &ServicePath) -> Result<Finding, ClusterError> {
    let (namespace, service, path) = (at.namespace(), at.service(), at.path());
    let reply = client
        .call(Call {
            accept: "*/*",
            ..Call::get(
                format!("/api/v1/namespaces/{namespace}/services/{service}/proxy{path}"),
                format!("get services/proxy in the namespace {namespace}"),
            )
        })
        .await?;
    let own = serde_json::from_slice(&reply.body).ok().filter(|own: &Status| own.kind == "Status");
    let service = format!("the Service {namespace}/{service}");
    Ok(match (reply.status, own) {
        // As in a kubelet's probe, a redirect is a success.
        (200..400, _) => Finding::healthy(format!("{service} answers at {path}")),
        (status, None) if status != 429 => {
            Finding::unhealthy(format!("{service} answers {path} with status {status}"))
        }
        (404, _) => Finding::unhealthy(format!("{service} does not exist")),
        (503, Some(own)) if own.message.starts_with("no endpoints") => {
            Finding::unhealthy(format!("{service} has no ready endpoints"))
        }
        (503, Some(own)) if own.message.starts_with("no service port") => {
            Finding::unhealthy(format!("{service} has no such port"))
        }
        (503, Some(own)) if own.message.contains("connection refused") => {
            Finding::unhealthy(format!("{service} refuses connections"))
        }
        // The fault may be the API server's, or a firewall's between it and the pods.
        (503, _) => Finding::unknown(format!("the API server cannot reach {service}")),
        _ => return reply.ok().map(|_| Finding::default()),
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Workload {
    spec: Spec,
    status: WorkloadStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    replicas: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadStatus {
    available_replicas: u32,
    desired_number_scheduled: u32,
    number_available: u32,
    conditions: Vec<Condition>,
}

async fn read_workload(client: &ClusterClient, at: &WorkloadRef) -> Result<Finding, ClusterError> {
    let (kind, namespace, name) = (at.kind(), at.namespace(), at.name());
    let call = Call::get(
        format!("/apis/apps/v1/namespaces/{namespace}/{kind}s/{name}"),
        format!("get {kind}s.apps in the namespace {namespace}"),
    );
    let workload = found::<Workload>(client.call(call).await?)?;
    let what = format!("the {kind} {namespace}/{name}");
    Ok(match workload.map(|workload| shortfall(kind, &workload)) {
        None => Finding::unhealthy(format!("{what} does not exist")),
        Some(Some((available, wanted))) => {
            Finding::unhealthy(format!("{what} has {available} of {wanted} replicas available"))
        }
        // No figures, or every step of an autoscaler would be a change.
        Some(None) => Finding::healthy(format!("{what} is available")),
    })
}

/// The available and the wanted replicas of a workload that is not available. A Deployment says
/// for itself how many it can spare; the others may spare half, so that a rollout or one bad node
/// stops no placements.
fn shortfall(kind: WorkloadKind, Workload { spec, status }: &Workload) -> Option<(u32, u32)> {
    let (available, wanted) = match kind {
        WorkloadKind::DaemonSet => (status.number_available, status.desired_number_scheduled),
        _ => (status.available_replicas, spec.replicas),
    };
    let has_enough = match status.conditions.iter().find(|c| c.r#type == "Available") {
        Some(condition) => condition.status == "True",
        None => available >= wanted.div_ceil(2),
    };
    (available == 0 || !has_enough).then_some((available, wanted))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn of(kind: WorkloadKind, replicas: u32, status: Value) -> Option<(u32, u32)> {
        let workload = json!({"spec": {"replicas": replicas}, "status": status});
        shortfall(kind, &serde_json::from_value(workload).unwrap())
    }

    #[test]
    fn a_deployment_is_available_when_it_says_so_and_has_a_replica() {
        let says = |status, available| json!({"availableReplicas": available, "conditions": [{"type": "Available", "status": status}]});
        assert_eq!(of(WorkloadKind::Deployment, 4, says("True", 1)), None);
        assert_eq!(of(WorkloadKind::Deployment, 4, says("False", 2)), Some((2, 4)));
        assert_eq!(of(WorkloadKind::Deployment, 0, says("True", 0)), Some((0, 0)));
    }

    #[test]
    fn other_workloads_need_half_their_replicas() {
        let set = |replicas, up| {
            of(WorkloadKind::StatefulSet, replicas, json!({"availableReplicas": up}))
        };
        assert_eq!([set(2, 1), set(3, 2), set(3, 1)], [None, None, Some((1, 3))]);
        let daemons = |up| {
            of(
                WorkloadKind::DaemonSet,
                0,
                json!({"desiredNumberScheduled": 100, "numberAvailable": up}),
            )
        };
        assert_eq!([daemons(99), daemons(49)], [None, Some((49, 100))]);
    }
}
