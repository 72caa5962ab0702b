//! The order in which an environment's objects start, and the reverse of which they stop in.

use berth_kube::objects::{DynamicObject, items, text};
use berth_kube::workloads::Kind;
use berth_model::objects::group_of;
use serde_json::{Value, json};

/// On an object, overrides the stage that its kind and its pods suggest.
pub(super) const STAGE_ANNOTATION: &str = "berth.dev/stage";

/// Images that others connect to at their start, however they are run.
const STORES: [&str; 11] = [
    "mariadb",
    "memcached",
    "mongo",
    "mongodb",
    "mysql",
    "postgis",
    "postgres",
    "postgresql",
    "rabbitmq",
    "redis",
    "valkey",
];

/// Objects that start together. A wave is ready before the next is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Wave {
    Configuration,
    Store,
    /// Keeps data on a volume, and may well need a database too.
    Mounter,
    Stateless,
    Route,
}

/// The waves that make one step of an operation.
#[derive(Clone, Copy)]
pub(super) struct Stage {
    pub(super) name: &'static str,
    pub(super) waves: &'static [Wave],
}

pub(super) const STATEFUL: Stage = Stage { name: "stateful", waves: &[Wave::Store, Wave::Mounter] };
pub(super) const STATELESS: Stage = Stage { name: "stateless", waves: &[Wave::Stateless] };
pub(super) const STAGES: [Stage; 4] = [
    Stage { name: "configuration", waves: &[Wave::Configuration] },
    STATEFUL,
    STATELESS,
    Stage { name: "routes", waves: &[Wave::Route] },
];

/// An object's API group and kind.
pub(super) fn kind_of(object: &Value) -> (&str, &str) {
    (group_of(text(&object["apiVersion"])), text(&object["kind"]))
}

/// Whether it is a Pod or a Job, which cannot be changed.
pub(super) fn is_run_once(object: &Value) -> bool {
    matches!(kind_of(object), ("", "Pod") | ("batch", "Job"))
}

/// The order within a wave. A token's Secret is deleted at once if its account does not exist, and a
/// RoleBinding is refused if its Role does not.
pub(super) fn rank(object: &Value) -> u8 {
    match kind_of(object).1 {
        "ServiceAccount" => 0,
        "Role" => 1,
        _ => 2,
    }
}

/// Where a workload has its pods' spec, as a JSON pointer. Other objects have none.
pub(super) fn pod_spec_path(object: &Value) -> Option<&'static str> {
    Kind::of(text(&object["apiVersion"]), text(&object["kind"])).map(|kind| match kind {
        Kind::Pod => "/spec",
        Kind::CronJob => "/spec/jobTemplate/spec/template/spec",
        _ => "/spec/template/spec",
    })
}

pub(super) fn pod_spec(object: &Value) -> Option<&Value> {
    object.pointer(pod_spec_path(object)?)
}

impl Wave {
    pub(super) fn stage(self) -> &'static str {
        STAGES.iter().find(|stage| stage.waves.contains(&self)).map_or("", |stage| stage.name)
    }

    /// The wave that an object's annotation names. Workloads stay in the waves that are stopped.
    pub(super) fn chosen(object: &Value) -> Result<Option<Self>, &'static str> {
        let named = &object["metadata"]["annotations"][STAGE_ANNOTATION];
        match (named.as_str(), pod_spec_path(object).is_some()) {
            _ if named.is_null() => Ok(None),
            (Some("stateful"), _) => Ok(Some(Self::Store)),
            (Some("stateless"), _) => Ok(Some(Self::Stateless)),
            (_, true) => Err("must be stateful or stateless"),
            (Some("configuration"), _) => Ok(Some(Self::Configuration)),
            (Some("routes"), _) => Ok(Some(Self::Route)),
            _ => Err("must be configuration, stateful, stateless or routes"),
        }
    }

    /// By the same rule as the manifest that it came from.
    pub(super) fn of_live(live: &DynamicObject) -> Self {
        Self::of(&json!(live))
    }

    pub(super) fn of(object: &Value) -> Self {
        if let Ok(Some(chosen)) = Self::chosen(object) {
            return chosen;
        }
        let Some(pod) = pod_spec(object) else {
            return match kind_of(object) {
                ("autoscaling" | "keda.sh", _) => Self::Stateless,
                (_, kind) if kind.starts_with("Ingress") || kind.ends_with("Route") => Self::Route,
                _ => Self::Configuration,
            };
        };
        let mounts_claim = items(&pod["volumes"]).any(|v| v["persistentVolumeClaim"].is_object());
        if object["kind"] == "StatefulSet" {
            Self::Store
        } else if matches!(text(&pod["restartPolicy"]), "Never" | "OnFailure") {
            Self::Stateless
        } else if is_store(text(&pod["containers"][0]["image"])) {
            Self::Store
        } else if mounts_claim {
            Self::Mounter
        } else {
            Self::Stateless
        }
    }
}

fn is_store(image: &str) -> bool {
    let name = image.rsplit('/').next().and_then(|last| last.split([':', '@']).next());
    name.is_some_and(|name| STORES.contains(&name))
}

#[cfg(test)]
mod tests {

    use super::*;

    fn workload(api_version: &str, kind: &str, pod: Value) -> Value {
        json!({"apiVersion": api_version, "kind": kind, "spec": {"template": {"spec": pod}}})
    }

    #[test]
    fn a_database_comes_before_what_only_mounts_a_claim() {
        let claim = json!([{"persistentVolumeClaim": {"claimName": "data"}}]);
        let pod = |image| json!({"containers": [{"image": image}], "volumes": claim});
        let deployment = |pod| workload("apps/v1", "Deployment", pod);
        let mut migration = pod("postgres");
        migration["restartPolicy"] = "Never".into();
        let mut chosen = workload("apps/v1", "StatefulSet", pod("web"));
        chosen["metadata"] = json!({"annotations": {STAGE_ANNOTATION: "stateless"}});
        for (object, wave) in [
            (workload("apps/v1", "StatefulSet", pod("kafka")), Wave::Store),
            (deployment(pod("host:5000/library/postgres:17@sha256:00")), Wave::Store),
            (deployment(pod("wordpress")), Wave::Mounter),
            (deployment(json!({"containers": [{"image": "redis-ui"}]})), Wave::Stateless),
            (workload("batch/v1", "Job", migration), Wave::Stateless),
            (chosen, Wave::Stateless),
            (json!({"apiVersion": "v1", "kind": "Service"}), Wave::Configuration),
            (json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress"}), Wave::Route),
        ] {
            assert_eq!(Wave::of(&object), wave, "{object}");
        }
    }
}
