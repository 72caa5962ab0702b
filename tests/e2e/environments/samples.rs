//! Manifests for the tests.

use serde_json::{Value, json};

pub const PASSWORD: &str = "correct-horse-battery";

pub fn text(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect()
}

pub fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    object.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
    object
}

/// An empty `cpu` is no request.
pub fn pod_spec(image: &str, cpu: &str) -> Value {
    let mut container = json!({"name": "main", "image": image});
    if !cpu.is_empty() {
        container["resources"] = json!({"requests": {"cpu": cpu, "memory": "64Mi"}});
    }
    json!({"containers": [container]})
}

pub fn workload(kind: &str, name: &str, replicas: u32, image: &str, cpu: &str) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": pod_spec(image, cpu)});
    let mut spec = json!({"selector": {"matchLabels": labels}, "template": template});
    if kind != "DaemonSet" {
        spec["replicas"] = replicas.into();
    }
    object("apps/v1", kind, name, json!({"spec": spec}))
}

pub fn web(replicas: u32, image: &str, cpu: &str) -> Value {
    workload("Deployment", "web", replicas, image, cpu)
}

fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "fast", "resources": {"requests": {"storage": "1Gi"}}})
}

pub fn claim(name: &str) -> Value {
    object("v1", "PersistentVolumeClaim", name, json!({"spec": claim_spec()}))
}

/// One replica of 500m, which asks for its claim to go when it is scaled down.
pub fn database(image: &str) -> Value {
    let mut set = workload("StatefulSet", "db", 1, image, "500m");
    set["spec"]["volumeClaimTemplates"] =
        json!([{"metadata": {"name": "data"}, "spec": claim_spec()}]);
    set["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": "Delete"});
    set
}

pub fn config_map(name: &str) -> Value {
    object("v1", "ConfigMap", name, json!({"data": {"key": "value"}}))
}

pub fn pod(name: &str, cpu: &str) -> Value {
    object("v1", "Pod", name, json!({"spec": pod_spec(name, cpu)}))
}

/// A Job of Helm's for these `events`, which fails with its first pod.
pub fn hook(name: &str, events: &str, image: &str) -> Value {
    let mut template =
        json!({"metadata": {"labels": {"app": name}}, "spec": pod_spec(image, "200m")});
    template["spec"]["restartPolicy"] = "Never".into();
    let mut job =
        object("batch/v1", "Job", name, json!({"spec": {"backoffLimit": 0, "template": template}}));
    job["metadata"]["annotations"] = json!({"helm.sh/hook": events});
    job
}

/// A Role with one right, bound to the ServiceAccount `app` of a `namespace`.
pub fn role_for_app(verb: &str, resource: &str, namespace: &str) -> [Value; 3] {
    let rules = json!({"rules": [{"apiGroups": [""], "resources": [resource], "verbs": [verb]}]});
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": resource},
        "subjects": [{"kind": "ServiceAccount", "name": "app", "namespace": namespace}],
    });
    let rbac = |kind, name, rest| object("rbac.authorization.k8s.io/v1", kind, name, rest);
    [
        rbac("RoleBinding", "app", binding),
        rbac("Role", resource, rules),
        object("v1", "ServiceAccount", "app", json!({})),
    ]
}

/// A Secret, a Service and an Ingress, around `own`.
pub fn shop(own: impl IntoIterator<Item = Value>) -> String {
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let mut objects = vec![object(
        "networking.k8s.io/v1",
        "Ingress",
        "web",
        json!({"spec": {"defaultBackend": backend}}),
    )];
    objects.extend(own);
    objects.push(object(
        "v1",
        "Service",
        "web",
        json!({"spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}}),
    ));
    objects.push(object("v1", "Secret", "db", json!({"stringData": {"password": PASSWORD}})));
    text(&objects)
}
