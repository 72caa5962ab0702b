//! Manifests of the size and shape that a mid-sized chart renders.

use std::fmt::Write;

const COMPONENTS: [&str; 5] = ["api", "web", "worker", "scheduler", "cache"];
const SETTINGS: usize = 60;

/// Five Deployments with an anti-affinity and a spread, each with a Service and a ConfigMap.
pub(crate) fn render(release: &str, replicas: u32) -> String {
    let mut text = String::new();
    for component in COMPONENTS {
        let name = format!("{release}-{component}");
        let selector = format!(
            "{{app.kubernetes.io/instance: {release}, app.kubernetes.io/component: {component}}}"
        );
        let (mut data, mut env) = (String::new(), String::new());
        for number in 0..SETTINGS {
            writeln!(data, "  SETTING_{number}: \"a value for setting {number} of {component}\"")
                .ok();
        }
        for number in 0..SETTINGS / 3 {
            let key = format!("{{configMapKeyRef: {{name: {name}, key: SETTING_{number}}}}}");
            writeln!(env, "            - name: SETTING_{number}\n              valueFrom: {key}")
                .ok();
        }
        write!(
            text,
            "---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {name}
data:
{data}---
apiVersion: v1
kind: Service
metadata:
  name: {name}
spec:
  selector: {selector}
  ports: [{{name: http, port: 80, targetPort: http}}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
  labels: {selector}
spec:
  replicas: {replicas}
  selector:
    matchLabels: {selector}
  template:
    metadata:
      labels: {selector}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {selector}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {selector}
      containers:
        - name: {component}
          image: example.com/{component}:1.4.2
          ports: [{{name: http, containerPort: 8080}}]
          readinessProbe: {{httpGet: {{path: /ready, port: http}}}}
          resources:
            requests: {{cpu: 250m, memory: 256Mi}}
            limits: {{memory: 512Mi}}
          env:
{env}"
        )
        .ok();
    }
    text
}
