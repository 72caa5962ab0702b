//! The DaemonSets that change nodes. Their scripts are fixed text; every setting reaches them as a
//! file in a mounted Secret, already in the syntax of the file that it goes into.

use std::net::{IpAddr, SocketAddr};

use berth_kube::objects::text;
use secrecy::ExposeSecret;
use serde_json::{Map, Value, json};

use super::{CHECKSUM, Inputs, checksum, pod_labels, secret};

type Script = (&'static str, &'static str);

macro_rules! script {
    ($name:literal) => {
        ($name, include_str!(concat!("../../scripts/", $name)))
    };
}

const SHARED: [Script; 2] = [script!("node.sh"), script!("systemctl.sh")];
const MODE: &str = "berth.dev/mode";

/// What a DaemonSet's pods do when they start. It is in the pod template, so a change of it goes
/// through the nodes one at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Mode {
    Idle,
    Install,
    Remove,
}

impl Mode {
    /// `None` for any other object.
    pub(crate) fn of(object: &Value) -> Option<Self> {
        text(&object["spec"]["template"]["metadata"]["annotations"][MODE]).parse().ok()
    }

    pub(crate) fn set(self, daemon_set: &mut Value) {
        daemon_set["spec"]["template"]["metadata"]["annotations"][MODE] = self.to_string().into();
    }
}

/// Only a dry run renders with an address that is not known yet.
fn socket(ip: Option<IpAddr>, port: u16) -> String {
    ip.map_or_else(|| format!("unassigned:{port}"), |ip| SocketAddr::new(ip, port).to_string())
}

/// A YAML map entry on one line. YAML refuses, or breaks lines at, characters that JSON leaves raw.
fn yaml_entry(key: &str, value: &Value) -> String {
    let escape = |c: char| match u32::from(c) {
        code @ 0x7f..=0xffff => format!("\\u{code:04x}"),
        _ => c.to_string(),
    };
    format!("{}: {value}\n", json!(key)).chars().map(escape).collect()
}

impl Inputs<'_> {
    pub(super) fn node_namespace(&self) -> Value {
        let labels = json!({"pod-security.kubernetes.io/enforce": "privileged"});
        let metadata = json!({"name": self.settings.nodes.namespace, "labels": labels});
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    }

    /// A node's resolver does not know the registry's name, so the mirror is at its ClusterIP.
    pub(super) fn mirror(&self) -> Vec<Value> {
        let (registry, mirror) = (&self.settings.registry, &self.settings.nodes.mirror);
        let address = self.settings.registry_address();
        let socket = socket(self.facts.registry_ip, registry.port.get());
        let endpoint = format!("http://{socket}");
        let hosts = format!(
            "[host.\"{endpoint}\"]\ncapabilities = [\"pull\", \"resolve\"]\n\
             [host.\"{endpoint}\".header]\nAuthorization = \"Basic {}\"\n",
            self.login.basic(&registry.username)
        );
        let password = self.login.password.expose_secret();
        let auth = json!({"auth": {"username": registry.username, "password": password}});
        let files = [
            ("runtime", mirror.runtime.to_string()),
            ("hosts-file", format!("{}/{address}/hosts.toml", mirror.config_path)),
            ("hosts.toml", hosts),
            ("mirrors", yaml_entry(&address, &json!({"endpoint": [endpoint]}))),
            ("configs", yaml_entry(&socket, &auth)),
            ("endpoint", endpoint),
        ];
        let inputs = json!([mirror, address, socket, registry.username, self.login.hash]);
        let helpers = [script!("registries.awk"), script!("containerd.awk"), script!("on-node.sh")];
        self.agent(&mirror.name, script!("mirror.sh"), &helpers, &files, &inputs)
    }

    /// The cluster's DNS pods on another port than 53, which keeps them out of their own upstreams.
    pub(super) fn dns_service(&self) -> Value {
        let dns = &self.settings.nodes.dns;
        let found = self.facts.cluster_dns.clone().unwrap_or_default();
        let port = |(protocol, target): &(String, _)| {
            let name = protocol.to_lowercase();
            json!({"name": name, "protocol": protocol, "port": dns.port, "targetPort": target})
        };
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"namespace": dns.service_namespace, "name": dns.service},
            "spec": {"selector": found.selector, "ports": Value::from_iter(found.targets.iter().map(port))},
        })
    }

    pub(super) fn node_dns(&self) -> Vec<Value> {
        let (dns, ip) = (&self.settings.nodes.dns, self.facts.node_dns_ip);
        let (server, domain) = (socket(ip, dns.port.get()), &self.settings.cluster_domain);
        let files = [
            ("address", ip.map(|ip| ip.to_string()).unwrap_or_default()),
            ("resolved.conf", format!("[Resolve]\nDNS={server}\nDomains=~{domain}\n")),
        ];
        self.agent(&dns.name, script!("dns.sh"), &[], &files, &json!(files))
    }

    /// `inputs` is whatever `files` depend on, with the password's hash for the password.
    fn agent(
        &self,
        name: &str,
        main: Script,
        helpers: &[Script],
        files: &[(&str, String)],
        inputs: &Value,
    ) -> Vec<Value> {
        let namespace = &self.settings.nodes.namespace;
        let scripts = SHARED.iter().chain(helpers).chain([&main]);
        let scripts: Map<_, _> = scripts.map(|&(file, text)| (file.into(), text.into())).collect();
        let metadata = json!({"namespace": namespace, "name": name});
        let annotations = json!({CHECKSUM: checksum(&json!([scripts, inputs]))});
        let mut daemon_set = json!({
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": metadata,
            "spec": {
                "selector": {"matchLabels": pod_labels(name)},
                "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}},
                "template": {
                    "metadata": {"labels": pod_labels(name), "annotations": annotations},
                    "spec": self.agent_pod(name, main.0),
                },
            },
        });
        Mode::Install.set(&mut daemon_set);
        vec![
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": scripts}),
            secret(namespace, name, "Opaque", files),
            daemon_set,
        ]
    }

    /// The script is an init container: the pod is ready, and the next node's turn comes, only once
    /// it has succeeded, and nothing privileged is left running.
    fn agent_pod(&self, name: &str, script: &str) -> Value {
        let nodes = &self.settings.nodes;
        let mode =
            json!({"apiVersion": "v1", "fieldPath": format!("metadata.annotations['{MODE}']")});
        let configure = json!({
            "name": "configure",
            "image": nodes.image,
            "command": ["sh", format!("/scripts/{script}")],
            "env": [
                {"name": "BERTH_ROOT", "value": "/host"},
                {"name": "BERTH_SYSTEMCTL", "value": "/scripts/systemctl.sh"},
                {"name": "BERTH_SETTINGS", "value": "/settings"},
                {"name": "BERTH_MODE", "valueFrom": {"fieldRef": mode}},
            ],
            "resources": nodes.resources,
            "securityContext": {"privileged": true, "runAsUser": 0},
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [
                {"name": "host", "mountPath": "/host"},
                {"name": "scripts", "mountPath": "/scripts", "readOnly": true},
                {"name": "settings", "mountPath": "/settings", "readOnly": true},
            ],
        });
        let rest = json!({
            "name": "done",
            "image": nodes.image,
            "command": ["sleep", i32::MAX.to_string()],
            "resources": nodes.resources,
            "securityContext": {
                "runAsUser": 65534,
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
            },
        });
        let not_windows =
            json!({"key": "kubernetes.io/os", "operator": "NotIn", "values": ["windows"]});
        let mut pod = json!({
            "hostPID": true,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "tolerations": [{"operator": "Exists"}],
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {
                "nodeSelectorTerms": [{"matchExpressions": [not_windows]}],
            }}},
            "initContainers": [configure],
            "containers": [rest],
            "volumes": [
                {"name": "host", "hostPath": {"path": "/", "type": "Directory"}},
                {"name": "scripts", "configMap": {"name": name, "defaultMode": 0o555}},
                {"name": "settings", "secret": {"secretName": name, "defaultMode": 0o400}},
            ],
        });
        if !nodes.selector.is_empty() {
            pod["nodeSelector"] = json!(nodes.selector);
        }
        pod
    }
}
