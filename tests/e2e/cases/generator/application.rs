//! The workloads that Berth is asked about, and what they bring along.

use serde_json::{Value, json};

use super::Theme::*;
use super::*;

impl Dice {
    pub(super) fn make_application(&mut self) {
        if self.on(Devices, 95) {
            let large = json!([{"cel": {"expression": "device.attributes['gpu.example.com'].model == 'large'"}}]);
            let selectors = if self.chance(35) { large } else { Value::Null };
            let template = device_template(self.pick(&[1, 1, 2]), selectors);
            let shared = json!({"spec": template["spec"]["spec"]});
            self.case
                .app
                .extend([template, object("resource.k8s.io/v1", "ResourceClaim", "gpu", shared)]);
        }
        if self.on(Storage, 95) {
            let mode = self.pick(&["ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany"]);
            let spec = claim_spec(mode, self.pick(&[None, Some("disk")]));
            self.case.app.push(object(
                "v1",
                "PersistentVolumeClaim",
                "files",
                json!({"spec": spec}),
            ));
        }
        if self.on(Classes, 20) {
            self.make_custom_object();
        }
        let mut names = APPS;
        self.rng.shuffle(&mut names);
        for name in &names[..self.pick(&[1, 1, 2, 2, 3])] {
            let workload = self.workload(name);
            self.case.app.push(workload);
        }
    }

    fn make_custom_object(&mut self) {
        let schema = json!({"openAPIV3Schema": {"type": "object"}});
        let spec = json!({
            "group": "example.com", "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        });
        let definition = object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "widgets.example.com",
            json!({"spec": spec}),
        );
        match self.rng.u32(0..5) {
            0 => {}
            1 | 2 => self.case.cluster.insert(0, definition),
            _ => self.case.app.push(definition),
        }
        let version = self.pick(&["example.com/v1", "example.com/v1", "example.com/v2"]);
        self.case.app.push(object(version, "Widget", "one", json!({})));
    }

    fn workload(&mut self, name: &str) -> Value {
        let kind = self.pick(&[
            "Deployment",
            "Deployment",
            "Deployment",
            "StatefulSet",
            "DaemonSet",
            "Job",
            "Pod",
        ]);
        let kind = if name == "db" && self.on(Storage, 80) { "StatefulSet" } else { kind };
        let sizes = if kind == "DaemonSet" {
            &["100m", "500m"][..]
        } else {
            &["100m", "500m", "500m", "1", "1", "2", "3"]
        };
        let mut pod = pod_spec(self.pick(sizes));
        self.resize(&mut pod["containers"][0]["resources"]);
        self.restrict(&mut pod, name);
        if self.on(Ports, 45) {
            pod["containers"][0]["ports"] = self.port();
        }
        if self.on(Classes, 55) {
            pod["runtimeClassName"] = "sandbox".into();
        }
        if self.on(Idlers, 30) {
            pod["priorityClassName"] = self.pick(&["polite", "polite", "spare", "missing"]).into();
        }
        if self.on(Devices, 50) {
            let field = self.pick(&[
                "resourceClaimTemplateName",
                "resourceClaimTemplateName",
                "resourceClaimName",
            ]);
            pod["resourceClaims"] = json!([{"name": "gpu", field: "gpu"}]);
        }
        let own = claim_spec(
            "ReadWriteOnce",
            self.pick(&[
                None,
                None,
                Some("disk"),
                Some("disk"),
                Some("local"),
                Some("local"),
                Some("missing"),
            ]),
        );
        if kind != "StatefulSet" && self.on(Storage, 45) {
            pod["volumes"] = match self.rng.u32(0..3) {
                0 => json!([{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": own}}}]),
                1 => mounting("data"),
                _ => mounting("files"),
            };
        }
        let mut workload = workload(kind, name, self.pick(&[1, 1, 1, 2, 2, 3]), pod);
        if kind == "StatefulSet" && self.on(Storage, 100) {
            workload["spec"]["volumeClaimTemplates"] =
                json!([{"metadata": {"name": "own"}, "spec": own}]);
        }
        workload
    }

    fn resize(&mut self, resources: &mut Value) {
        if self.on(Namespace, 30) {
            *resources = json!({});
        } else if self.on(Namespace, 50) {
            resources["limits"] = resources["requests"].clone();
        }
    }

    /// Adds rules about nodes, and about other pods.
    fn restrict(&mut self, pod: &mut Value, name: &str) {
        if self.chance(15) {
            pod["nodeSelector"] = json!({"pool": self.pick(&["a", "b"])});
        } else if self.on(Growth, 50) {
            pod["nodeSelector"] = self
                .pick(&[&json!({"pool": "new"}), &json!({"kubernetes.io/os": "linux"})])
                .clone();
        }
        if self.chance(15) {
            pod["tolerations"] = json!([{"operator": "Exists"}]);
        }
        if self.chance(15) {
            let term =
                json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": ["b"]}]});
            pod["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] =
                json!([{"weight": 100, "preference": term}]);
        }
        if self.on(Neighbours, 35) {
            pod["affinity"]["podAntiAffinity"][REQUIRED] = json!([self.term()]);
        }
        if self.on(Neighbours, 18) {
            pod["affinity"]["podAffinity"][REQUIRED] = json!([self.term()]);
        }
        if self.on(Neighbours, 30) {
            pod["topologySpreadConstraints"] = json!([{
                "topologyKey": self.pick(&[HOST, ZONE]), "maxSkew": self.pick(&[1, 1, 2]),
                "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": name}},
            }]);
        }
    }
}
