//! The nodes, and what is on them.

use berth_proto::v1::NodeTemplate;
use serde_json::{Value, json};

use super::Theme::*;
use super::*;
use crate::calls::map;

const DRIVER: &str = "disk.example.com";

fn in_other(mut object: Value) -> Value {
    object["metadata"]["namespace"] = "other".into();
    object
}

impl Dice {
    fn add(&mut self, object: Value) {
        self.case.cluster.push(object);
    }

    pub(super) fn make_cluster(&mut self) {
        let mut nodes = Vec::new();
        for number in 1..=self.pick(&[1, 2, 2, 3, 3, 4, 4]) {
            let (name, cpu) = (format!("n{number}"), self.pick(&[2, 4, 4, 8]));
            let mut labels = json!({"pool": self.pick(&["a", "b"]), "kubernetes.io/os": "linux"});
            if self.chance(90) {
                labels[ZONE] = self.pick(&["a", "b"]).into();
            }
            let mut node = node(&name, cpu, labels);
            match self.rng.u32(0..12) {
                0 if number > 1 => {
                    node["spec"] = json!({"taints": [{"key": "special", "effect": "NoSchedule"}]})
                }
                1 | 2 if number > 1 => node["spec"] = json!({"unschedulable": true}),
                _ => {}
            }
            self.add(node);
            nodes.push((name, cpu));
        }
        let names: Vec<&str> = nodes.iter().map(|(name, _)| name.as_str()).collect();
        self.make_classes();
        if self.themes.contains(&Storage) {
            self.make_storage(&names);
        }
        if self.themes.contains(&Devices) {
            self.make_devices(&names);
        }
        if self.on(Ports, 30) || self.on(Growth, 70) {
            let mut pod = pod_spec(self.pick(&["100m", "1"]));
            if self.on(Ports, 100) {
                pod["containers"][0]["ports"] = self.port();
            }
            if self.chance(50) {
                pod["nodeSelector"] = self
                    .pick(&[&json!({"pool": "new"}), &json!({"kubernetes.io/os": "linux"})])
                    .clone();
            }
            self.add(in_other(workload("DaemonSet", "agent", 0, pod)));
        }
        for (name, cpu) in &nodes {
            self.make_pods(name, *cpu);
        }
        if self.on(Idlers, 70) {
            self.make_stuck_pod();
        }
        self.make_namespaces();
        if self.on(Growth, 100) {
            let (count, cpu) = (self.rng.u32(1..=2), self.pick(&[2, 4]));
            let labels = json!({"pool": "new", "kubernetes.io/os": "linux", ZONE: "a"});
            self.case.then =
                (1..=count).map(|it| node(&format!("new{it}"), cpu, labels.clone())).collect();
            self.case.template = Some(NodeTemplate {
                name: "new".into(),
                max_nodes: count,
                labels: map(&[("pool", "new"), (ZONE, "a")]),
                allocatable: map(&[("cpu", &cpu.to_string()), ("memory", "16Gi")]),
                ..Default::default()
            });
        }
    }

    fn make_classes(&mut self) {
        if self.on(Classes, 85) {
            let mut class =
                json!({"handler": "sandbox", "overhead": {"podFixed": {"cpu": "500m"}}});
            match self.rng.u32(0..4) {
                0 => class["scheduling"] = json!({"nodeSelector": {"pool": "b"}}),
                1 => class["scheduling"] = json!({"tolerations": [{"operator": "Exists"}]}),
                _ => {}
            }
            self.add(object("node.k8s.io/v1", "RuntimeClass", "sandbox", class));
        }
        if self.on(Idlers, 100) {
            for (name, class) in [
                ("spare", json!({"value": -10})),
                ("polite", json!({"value": 0, "preemptionPolicy": "Never"})),
            ] {
                self.add(object("scheduling.k8s.io/v1", "PriorityClass", name, class));
            }
        }
    }

    fn volume(&mut self, name: &str, class: &str, mode: &str, (key, value): (&str, &str)) {
        let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
        let spec = json!({
            "capacity": {"storage": "1Gi"}, "accessModes": [mode], "storageClassName": class,
            "csi": {"driver": DRIVER, "volumeHandle": name},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        });
        self.add(object("v1", "PersistentVolume", name, json!({"spec": spec})));
    }

    fn make_storage(&mut self, nodes: &[&str]) {
        let class = |provisioner| json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"});
        let mut disk = class(DRIVER);
        if self.chance(35) {
            disk["allowedTopologies"] = json!([{"matchLabelExpressions": [{"key": ZONE, "values": [self.pick(&["a", "b"])]}]}]);
            if self.chance(40) {
                disk["volumeBindingMode"] = "Immediate".into();
            }
        }
        if self.chance(70) {
            disk["metadata"]["annotations"] =
                json!({"storageclass.kubernetes.io/is-default-class": "true"});
        }
        self.add(object("storage.k8s.io/v1", "StorageClass", "disk", disk));
        self.add(object(
            "storage.k8s.io/v1",
            "StorageClass",
            "local",
            class("kubernetes.io/no-provisioner"),
        ));
        let has_limits = self.chance(40);
        for node in nodes {
            if self.chance(60) {
                self.volume(&format!("local-{node}"), "local", "ReadWriteOnce", (HOST, node));
            }
            if has_limits {
                let driver = json!({"name": DRIVER, "nodeID": node, "allocatable": {"count": self.rng.u32(1..=2)}});
                self.add(object(
                    "storage.k8s.io/v1",
                    "CSINode",
                    node,
                    json!({"spec": {"drivers": [driver]}}),
                ));
            }
        }
        // The second is left from an earlier StatefulSet.
        for (name, percent) in [("data", 85), ("own-db-0", 40)] {
            if self.chance(percent) {
                let mode = self.pick(&["ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany"]);
                let zone = self.pick(&["a", "b"]);
                self.volume(name, "", mode, (ZONE, zone));
                let mut spec = claim_spec(mode, Some(""));
                spec["volumeName"] = name.into();
                self.add(object("v1", "PersistentVolumeClaim", name, json!({"spec": spec})));
            }
        }
        if self.chance(35) {
            let mut pod = pod_spec("100m");
            pod["volumes"] = mounting("data");
            self.add(workload("Pod", "reader", 1, pod));
        }
    }

    fn make_devices(&mut self, nodes: &[&str]) {
        if self.chance(92) {
            self.add(device_class());
        }
        for node in nodes {
            let driver = if self.chance(85) { "gpu.example.com" } else { "nic.example.com" };
            let models =
                Vec::from_iter((0..self.rng.u32(1..=4)).map(|_| self.pick(&["large", "small"])));
            self.add(devices(node, driver, &models));
        }
        if self.chance(50) {
            let mut pod = pod_spec("100m");
            pod["resourceClaims"] = json!([{"name": "gpu", "resourceClaimTemplateName": "gpu"}]);
            self.add(in_other(device_template(1, Value::Null)));
            self.add(in_other(workload("Pod", "trainer", 1, pod)));
        }
    }

    fn make_pods(&mut self, node: &str, cpu: u32) {
        for number in 0..self.rng.u32(0..=2) {
            let mut pod = pod_spec(self.pick(&["100m", "250m", "400m"]));
            pod["nodeName"] = node.into();
            if self.on(Neighbours, 25) {
                pod["affinity"]["podAntiAffinity"][REQUIRED] = json!([self.term()]);
            }
            if self.on(Ports, 35) {
                pod["containers"][0]["ports"] = self.port();
            }
            let mut pod = workload("Pod", &format!("old-{node}-{number}"), 1, pod);
            pod["metadata"]["labels"] = json!({"app": self.pick(&APPS)});
            pod["metadata"]["namespace"] = self.pick(&["shop", "shop", "other"]).into();
            self.add(pod);
        }
        if self.on(Idlers, 60) && cpu > 2 {
            let mut pod = pod_spec(&(cpu - 2).to_string());
            (pod["nodeName"], pod["priorityClassName"]) = (node.into(), "spare".into());
            self.add(in_other(workload("Pod", &format!("spare-{node}"), 1, pod)));
        }
    }

    fn make_stuck_pod(&mut self) {
        let mut pod = pod_spec("1500m");
        match self.rng.u32(0..3) {
            0 => pod["volumes"] = mounting("gone"),
            1 => pod["resourceClaims"] = json!([{"name": "gpu", "resourceClaimName": "gone"}]),
            _ => {
                let term =
                    json!({"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "gone"}}});
                pod["affinity"]["podAffinity"][REQUIRED] = json!([term]);
            }
        }
        self.add(in_other(workload("Pod", "stuck", 1, pod)));
    }

    fn make_namespaces(&mut self) {
        for name in ["shop", "other"] {
            let mut metadata = json!({"labels": {"team": self.pick(&["blue", "red"])}});
            if name == "shop" && self.on(Namespace, 20) {
                metadata["annotations"] =
                    json!({"scheduler.alpha.kubernetes.io/node-selector": "pool=a"});
            }
            self.add(object("v1", "Namespace", name, json!({"metadata": metadata})));
        }
        if self.on(Namespace, 60) {
            let all = [
                json!({"type": "Container", "defaultRequest": {"cpu": "1"}}),
                json!({"type": "Container", "default": {"cpu": "1500m"}}),
                json!({"type": "Container", "max": {"cpu": "2"}, "min": {"cpu": "200m"}}),
                json!({"type": "Container", "default": {"cpu": "2"}, "maxLimitRequestRatio": {"cpu": "2"}}),
                json!({"type": "Pod", "min": {"cpu": "400m"}}),
                json!({"type": "PersistentVolumeClaim", "max": {"storage": "500Mi"}}),
            ];
            let limits = &all[self.rng.usize(..all.len())];
            self.add(object("v1", "LimitRange", "team", json!({"spec": {"limits": [limits]}})));
        }
        if self.on(Namespace, 65) {
            let all = [
                json!({"hard": {"requests.cpu": "3"}}),
                json!({"hard": {"cpu": "5"}}),
                json!({"hard": {"limits.cpu": "6"}}),
                json!({"hard": {"pods": "5"}}),
                json!({"hard": {"pods": "1"}, "scopes": ["BestEffort"]}),
                json!({"hard": {"cpu": "1"}, "scopes": ["Terminating"]}),
                json!({"hard": {"requests.storage": "3Gi", "persistentvolumeclaims": "4"}}),
                json!({"hard": {"count/deployments.apps": "1"}}),
            ];
            let spec = &all[self.rng.usize(..all.len())];
            self.add(object("v1", "ResourceQuota", "team", json!({"spec": spec})));
        }
    }
}
