//! The build namespace, and the registry in it.

use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{CHECKSUM, Inputs, checksum, pod_labels, secret};
use crate::profile::UserId;

const CONTAINER_PORT: u16 = 5000;
const USUAL_USER: i32 = 1000;
const DATA: &str = "/var/lib/registry";
const AUTH: &str = "/auth";

impl Inputs<'_> {
    pub(super) fn build(&self) -> Vec<Value> {
        let build = &self.settings.build;
        vec![
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": build.namespace}}),
            json!({
                "apiVersion": "v1",
                "kind": "ServiceAccount",
                "metadata": self.metadata(&build.service_account),
                // A build runs other people's code, and has no business with the API server.
                "automountServiceAccountToken": false,
                "imagePullSecrets": [{"name": build.pull_secret}],
            }),
        ]
    }

    pub(super) fn registry(&self) -> Vec<Value> {
        let (namespace, registry) = (&self.settings.build.namespace, &self.settings.registry);
        let htpasswd = format!("{}:{}\n", registry.username, self.login.hash);
        let deployment = self.deployment(&checksum(&json!(htpasswd)));
        vec![
            self.claim(),
            secret(namespace, &registry.auth_secret, "Opaque", &[("htpasswd", htpasswd)]),
            self.service(&registry.name, "ClusterIP"),
            deployment,
        ]
    }

    pub(super) fn pull_secret(&self) -> Value {
        let (build, username) = (&self.settings.build, &self.settings.registry.username);
        let config = json!({"auths": {self.settings.registry_address(): {
            "username": username,
            "password": self.login.password.expose_secret(),
            "auth": self.login.basic(username),
        }}});
        let files = [(".dockerconfigjson", config.to_string())];
        secret(&build.namespace, &build.pull_secret, "kubernetes.io/dockerconfigjson", &files)
    }

    pub(super) fn node_port(&self) -> Value {
        let node_port = &self.settings.registry.node_port;
        let mut service = self.service(&node_port.name, "NodePort");
        service["spec"]["ports"][0]["nodePort"] = node_port.port.get().into();
        service
    }

    fn metadata(&self, name: &str) -> Value {
        json!({"namespace": self.settings.build.namespace, "name": name})
    }

    fn claim(&self) -> Value {
        let registry = &self.settings.registry;
        let mut claim = json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": self.metadata(&registry.claim),
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "resources": {"requests": {"storage": registry.storage}},
            },
        });
        if let Some(class) = &registry.storage_class {
            claim["spec"]["storageClassName"] = json!(class);
        }
        claim
    }

    fn service(&self, name: &str, kind: &str) -> Value {
        let registry = &self.settings.registry;
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": self.metadata(name),
            "spec": {
                "type": kind,
                "selector": pod_labels(&registry.name),
                "ports": [{"name": "http", "protocol": "TCP", "port": registry.port, "targetPort": "http"}],
            },
        })
    }

    fn deployment(&self, checksum: &str) -> Value {
        let registry = &self.settings.registry;
        let labels = pod_labels(&registry.name);
        let pod = json!({
            "automountServiceAccountToken": false,
            // A Service named registry would set REGISTRY_PORT, which the registry takes for a setting.
            "enableServiceLinks": false,
            "securityContext": self.security_context(),
            "containers": [self.container()],
            "volumes": [
                {"name": "data", "persistentVolumeClaim": {"claimName": registry.claim}},
                {"name": "auth", "secret": {"secretName": registry.auth_secret}},
            ],
        });
        let mut annotations = json!({CHECKSUM: checksum});
        if self.is_user_assigned() {
            // Under `anyuid`, which an administrator may have granted, the pod would be given no id.
            annotations["openshift.io/required-scc"] = "restricted-v2".into();
        }
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": self.metadata(&registry.name),
            "spec": {
                "replicas": 1,
                // Only one node at a time can have the volume.
                "strategy": {"type": "Recreate"},
                "selector": {"matchLabels": labels},
                "template": {
                    "metadata": {"labels": labels, "annotations": annotations},
                    "spec": pod,
                },
            },
        })
    }

    fn is_user_assigned(&self) -> bool {
        self.settings.registry.run_as_user.is_auto() && self.facts.is_openshift
    }

    fn security_context(&self) -> Value {
        let mut context = json!({
            "runAsNonRoot": true,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        });
        let id = match self.settings.registry.run_as_user {
            UserId::Fixed(id) => id,
            UserId::Auto if !self.is_user_assigned() => USUAL_USER,
            UserId::Auto | UserId::Unset => return context,
        };
        for field in ["runAsUser", "runAsGroup", "fsGroup"] {
            context[field] = id.into();
        }
        context
    }

    fn container(&self) -> Value {
        let registry = &self.settings.registry;
        let environment = [
            ("REGISTRY_HTTP_ADDR", &*format!(":{CONTAINER_PORT}")),
            // The image's own settings open a port with a profiler and no password.
            ("REGISTRY_HTTP_DEBUG_ADDR", ""),
            ("REGISTRY_LOG_LEVEL", "info"),
            ("REGISTRY_AUTH", "htpasswd"),
            ("REGISTRY_AUTH_HTPASSWD_REALM", "Berth"),
            ("REGISTRY_AUTH_HTPASSWD_PATH", &format!("{AUTH}/htpasswd")),
            ("REGISTRY_STORAGE_FILESYSTEM_ROOTDIRECTORY", DATA),
            ("REGISTRY_STORAGE_DELETE_ENABLED", "true"),
            ("OTEL_TRACES_EXPORTER", "none"),
        ]
        .map(|(name, value)| json!({"name": name, "value": value}));
        // The one path that answers without a password.
        let probe = json!({"path": "/", "port": "http"});
        json!({
            "name": "registry",
            "image": registry.image,
            "env": environment,
            "ports": [{"name": "http", "protocol": "TCP", "containerPort": CONTAINER_PORT}],
            "resources": registry.resources,
            "readinessProbe": {"httpGet": probe, "periodSeconds": 5, "timeoutSeconds": 3},
            "livenessProbe": {"httpGet": probe, "periodSeconds": 20, "timeoutSeconds": 5},
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": [
                {"name": "data", "mountPath": DATA},
                {"name": "auth", "mountPath": AUTH, "readOnly": true},
            ],
        })
    }
}
