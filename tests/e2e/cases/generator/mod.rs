//! Makes a small cluster and an application from a seed. It knows Kubernetes' fields, and nothing
//! of how Berth reads them.

mod application;
mod cluster;

use fastrand::Rng;
use serde_json::{Value, json};

use super::Case;

const HOST: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const APPS: [&str; 3] = ["web", "db", "cache"];

/// Each case dwells on a few kinds of rule, so that they meet on both sides.
#[derive(Clone, Copy, PartialEq)]
enum Theme {
    Neighbours,
    Ports,
    Storage,
    Namespace,
    Classes,
    Devices,
    Idlers,
    Growth,
}

struct Dice {
    rng: Rng,
    themes: Vec<Theme>,
    case: Case,
}

impl Dice {
    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(0..100) < percent
    }

    fn on(&mut self, theme: Theme, percent: u32) -> bool {
        self.themes.contains(&theme) && self.chance(percent)
    }

    fn pick<T: Copy>(&mut self, all: &[T]) -> T {
        all[self.rng.usize(..all.len())]
    }

    fn term(&mut self) -> Value {
        let selector = json!({"matchLabels": {"app": self.pick(&APPS)}});
        let mut term =
            json!({"topologyKey": self.pick(&[HOST, HOST, ZONE]), "labelSelector": selector});
        match self.rng.u32(0..8) {
            0 => term["namespaceSelector"] = json!({}),
            1 => term["namespaceSelector"] = json!({"matchLabels": {"team": "blue"}}),
            2 => term["namespaces"] = json!([self.pick(&["shop", "other"])]),
            _ => {}
        }
        term
    }

    fn port(&mut self) -> Value {
        let number = self.pick(&[80, 80, 443]);
        let (protocol, address) =
            (self.pick(&["TCP", "TCP", "UDP"]), self.pick(&["", "", "127.0.0.1", "127.0.0.2"]));
        json!([{"containerPort": number, "hostPort": number, "protocol": protocol, "hostIP": address}])
    }
}

pub(super) fn object(version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    (rest["apiVersion"], rest["kind"]) = (version.into(), kind.into());
    rest["metadata"]["name"] = name.into();
    rest
}

pub(super) fn node(name: &str, cpu: u32, mut labels: Value) -> Value {
    labels[HOST] = name.into();
    let status = json!({
        "capacity": {"cpu": cpu.to_string(), "memory": "16Gi", "pods": "110"},
        "conditions": [{"type": "Ready", "status": "True"}],
    });
    object("v1", "Node", name, json!({"metadata": {"labels": labels}, "status": status}))
}

pub(super) fn pod_spec(cpu: &str) -> Value {
    json!({"containers": [{"name": "c", "image": "app", "resources": {"requests": {"cpu": cpu}}}]})
}

pub(super) fn workload(kind: &str, name: &str, replicas: u32, pod: Value) -> Value {
    let labels = json!({"app": name, "workload": name});
    let mut template = json!({"metadata": {"labels": labels}, "spec": pod});
    let mut spec = json!({"selector": {"matchLabels": labels}, "template": template});
    match kind {
        "Pod" => return object("v1", kind, name, template),
        "Job" => {
            template["spec"]["restartPolicy"] = "Never".into();
            let spec = json!({"parallelism": replicas, "template": template});
            return object("batch/v1", kind, name, json!({"spec": spec}));
        }
        "StatefulSet" => {
            (spec["replicas"], spec["podManagementPolicy"]) = (replicas.into(), "Parallel".into())
        }
        "Deployment" => spec["replicas"] = replicas.into(),
        _ => {}
    }
    object("apps/v1", kind, name, json!({"spec": spec}))
}

fn claim_spec(mode: &str, class: Option<&str>) -> Value {
    json!({"accessModes": [mode], "storageClassName": class, "resources": {"requests": {"storage": "1Gi"}}})
}

fn mounting(claim: &str) -> Value {
    json!([{"name": "v", "persistentVolumeClaim": {"claimName": claim}}])
}

pub(super) fn device_template(count: u32, selectors: Value) -> Value {
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu", "count": count, "selectors": selectors}});
    let spec = json!({"spec": {"spec": {"devices": {"requests": [request]}}}});
    object("resource.k8s.io/v1", "ResourceClaimTemplate", "gpu", spec)
}

pub(super) fn device_class() -> Value {
    let selector = json!({"cel": {"expression": "device.driver == 'gpu.example.com'"}});
    object("resource.k8s.io/v1", "DeviceClass", "gpu", json!({"spec": {"selectors": [selector]}}))
}

pub(super) fn devices(node: &str, driver: &str, models: &[&str]) -> Value {
    let device = |(index, model)| json!({"name": format!("d{index}"), "attributes": {"model": {"string": model}}});
    let spec = json!({
        "driver": driver, "nodeName": node,
        "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
        "devices": Vec::from_iter(models.iter().enumerate().map(device)),
    });
    object("resource.k8s.io/v1", "ResourceSlice", node, json!({"spec": spec}))
}

pub(super) fn case(seed: u64) -> Case {
    use Theme::*;
    let mut dice = Dice { rng: Rng::with_seed(seed), themes: Vec::new(), case: Case::default() };
    for _ in 0..dice.rng.u32(1..=3) {
        let all = [
            Neighbours, Neighbours, Ports, Storage, Storage, Namespace, Classes, Devices, Idlers,
            Growth,
        ];
        let theme = dice.pick(&all);
        dice.themes.push(theme);
    }
    dice.make_cluster();
    dice.make_application();
    dice.case
}
