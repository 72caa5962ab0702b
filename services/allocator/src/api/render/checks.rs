//! Nodes, upgrade checks and crash-looping pods.

use berth_health::crashloops::{CrashLoop, Deletion};
use berth_health::nodes::{NodeAddress, NodeView, Problem};
use berth_health::upgrade::{Blocker, BlockerKind, Step, UpgradeCheck};
use berth_health::usage::Usage;
use berth_proto::{timestamp, v1};

use super::text;

pub(crate) fn live_use(usage: &Usage) -> v1::LiveUse {
    v1::LiveUse {
        cpu_millicores: usage.cpu.0,
        memory_bytes: usage.memory.0,
        cpu_share: usage.cpu_share.map(|share| share as f32),
        memory_share: usage.memory_share.map(|share| share as f32),
    }
}

pub(crate) fn node(view: NodeView) -> v1::Node {
    let address = |NodeAddress { kind, address }| v1::NodeAddress { r#type: kind, address };
    let problem = |Problem { condition, status, reason, message, since }| v1::NodeProblem {
        condition,
        status,
        reason,
        message,
        start_time: since.map(timestamp),
    };
    let system = view.system;
    v1::Node {
        name: view.name.to_string(),
        uid: view.uid,
        provider_id: view.provider_id,
        create_time: Some(timestamp(view.create_time)),
        labels: view.labels.to_map(),
        control_plane: view.is_control_plane,
        ready: view.ready,
        cordoned: view.cordoned,
        addresses: view.addresses.into_iter().map(address).collect(),
        system: Some(v1::NodeSystem {
            architecture: system.architecture,
            operating_system: system.operating_system,
            os_image: system.os_image,
            kernel_version: system.kernel_version,
            container_runtime_version: system.container_runtime_version,
            kubelet_version: system.kubelet_version,
            kube_proxy_version: system.kube_proxy_version,
        }),
        capacity: Some((&view.capacity).into()),
        allocatable: Some((&view.allocatable).into()),
        problems: view.problems.into_iter().map(problem).collect(),
        r#use: None,
    }
}

pub(crate) fn upgrade_check(check: UpgradeCheck) -> v1::CheckUpgradeResponse {
    let next_step = twin!(check.next_step, Step => UpgradeStep { None, ControlPlane, Workers });
    v1::CheckUpgradeResponse {
        next_step: next_step.into(),
        outdated_nodes: check.outdated_workers.try_into().unwrap_or(i32::MAX),
        blockers: check.blockers.into_iter().map(blocker).collect(),
        worker_nodes: check.workers.try_into().unwrap_or(i32::MAX),
        control_plane_version: check.control_plane.to_string(),
        oldest_worker_version: text(check.oldest_worker),
        warnings: check.warnings,
    }
}

fn blocker(Blocker { kind, message }: Blocker) -> v1::UpgradeBlocker {
    let kind = twin!(kind, BlockerKind => UpgradeBlockerKind {
        Downgrade, SkippedMinor, Skew, DisruptionBudget, NodesNotReady, Unchecked,
    });
    v1::UpgradeBlocker { message, kind: kind.into() }
}

pub(crate) fn crash_loop(pod: CrashLoop) -> v1::CrashLoop {
    v1::CrashLoop {
        namespace: pod.namespace,
        name: pod.name,
        node: pod.node,
        owner: pod.owner.unwrap_or_default(),
        container: pod.container,
        restarts: pod.restarts,
        exit_code: pod.last_exit.as_ref().map(|exit| exit.exit_code),
        exit_reason: pod.last_exit.unwrap_or_default().reason,
    }
}

pub(crate) fn pod_deletion((pod, deletion): &(CrashLoop, Deletion)) -> v1::PodDeletion {
    use v1::PodDeletionOutcome as Outcome;
    let (outcome, error) = match deletion {
        Deletion::Deleted => (Outcome::Deleted, String::new()),
        Deletion::WouldDelete => (Outcome::WouldDelete, String::new()),
        Deletion::Gone => (Outcome::Gone, String::new()),
        Deletion::Replaced => (Outcome::Replaced, String::new()),
        Deletion::Failed(error) => (Outcome::Failed, error.to_string()),
    };
    v1::PodDeletion { pod: Some(crash_loop(pod.clone())), outcome: outcome.into(), error }
}
