//! Which pods a suspension removes, and how one that no controller owns is made again.

use berth_kube::objects::ObjectExt;
use berth_kube::workloads::Workload;
use serde_json::{Value, json};

/// Set by the scheduler or by admission, or refused in a new pod.
const ASSIGNED: [&str; 5] =
    ["nodeName", "priority", "preemptionPolicy", "overhead", "ephemeralContainers"];
/// Network plugins describe the old pod's sandbox in these.
const OF_THE_SANDBOX: [&str; 6] = [
    "cni.projectcalico.org/containerID",
    "cni.projectcalico.org/podIP",
    "cni.projectcalico.org/podIPs",
    "k8s.ovn.org/pod-networks",
    "k8s.v1.cni.cncf.io/network-status",
    "k8s.v1.cni.cncf.io/networks-status",
];
const KEPT: [&str; 7] =
    ["name", "generateName", "namespace", "labels", "annotations", "finalizers", "ownerReferences"];

/// Whether nothing but Berth would bring it back. One that is already being deleted is not missed.
pub(super) fn is_bare(pod: &Workload) -> bool {
    !pod.is_finished() && !pod.is_terminating() && pod.controller().is_none()
}

/// What to create, to have the pod again on any node.
pub(super) fn manifest(pod: &Workload) -> Value {
    let mut metadata = json!(pod.metadata).as_object().cloned().unwrap_or_default();
    metadata.retain(|key, _| KEPT.contains(&key.as_str()));
    if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
        annotations.retain(|key, _| !OF_THE_SANDBOX.contains(&key.as_str()));
    }
    // As JSON, since a typed spec would lose the fields of later Kubernetes releases.
    let mut spec = pod.data["spec"].as_object().cloned().unwrap_or_default();
    spec.retain(|key, _| !ASSIGNED.contains(&key.as_str()));
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_pod_keeps_what_its_owner_wrote_and_loses_what_it_was_assigned() {
        let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "c", "uid": "1"}]);
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {
                "name": "p", "namespace": "n", "uid": "2", "resourceVersion": "3", "ownerReferences": owners,
                "annotations": {"note": "kept", "cni.projectcalico.org/podIP": "10.1.2.3/32"},
            },
            "spec": {"nodeName": "a", "priority": 5, "priorityClassName": "high", "ephemeralContainers": [{}]},
            "status": {"phase": "Running"},
        });
        let pod = Workload::of(serde_json::from_value(pod).unwrap()).unwrap();
        assert!(is_bare(&pod));
        let metadata = json!({"name": "p", "namespace": "n", "ownerReferences": owners, "annotations": {"note": "kept"}});
        assert_eq!(
            manifest(&pod),
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"priorityClassName": "high"}})
        );
    }
}
