//! How each kind of controller is stopped, and what must be remembered to start it again.

use berth_kube::dynamic::{items, text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// In the order of stopping: what makes other controllers, then what needs the data, then the data.
pub(super) const STOPPED: [(&str, &str); 6] = [
    ("batch/v1", "CronJob"),
    ("batch/v1", "Job"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "ReplicaSet"),
    ("v1", "ReplicationController"),
    ("apps/v1", "StatefulSet"),
];

/// The kinds that make pods themselves, and back off for up to 17 minutes when a quota refuses them.
pub(super) const POD_MAKERS: [(&str, &str); 5] = [
    ("apps/v1", "DaemonSet"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "ReplicaSet"),
    ("v1", "ReplicationController"),
    ("batch/v1", "Job"),
];

/// The part of a controller's spec that a suspension changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Setting {
    Scale {
        replicas: i64,
        /// A StatefulSet's `whenScaled: Delete`, under which scaling to zero would delete its data.
        deletes_claims: bool,
    },
    Suspend(bool),
}

pub(super) fn controller_of(object: &Value) -> Option<&Value> {
    items(&object["metadata"]["ownerReferences"]).find(|owner| owner["controller"] == true)
}

pub(super) fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub(super) fn has_condition(object: &Value, name: &str) -> bool {
    items(&object["status"]["conditions"]).any(|c| c["type"] == name && c["status"] == "True")
}

fn has_finished(job: &Value) -> bool {
    has_condition(job, "Complete") || has_condition(job, "Failed")
}

impl Setting {
    /// As the object has it now.
    pub(super) fn of(object: &Value) -> Self {
        let spec = &object["spec"];
        match text(&object["kind"]) {
            "CronJob" | "Job" => Self::Suspend(spec["suspend"] == true),
            _ => Self::Scale {
                replicas: spec["replicas"].as_i64().unwrap_or(1),
                deletes_claims: spec["persistentVolumeClaimRetentionPolicy"]["whenScaled"]
                    == "Delete",
            },
        }
    }

    /// That of a stopped controller of the same kind.
    pub(super) fn stopped(self) -> Self {
        match self {
            Self::Scale { .. } => Self::Scale { replicas: 0, deletes_claims: false },
            Self::Suspend(_) => Self::Suspend(true),
        }
    }

    /// A merge patch that gives `object` this setting, unless it has it. It applies to this version
    /// of the object only.
    pub(super) fn patch_for(self, object: &Value) -> Option<Value> {
        let now = Some(Self::of(object)).filter(|now| *now != self)?;
        let mut spec = match self {
            Self::Scale { replicas, .. } => json!({"replicas": replicas}),
            Self::Suspend(suspend) => json!({"suspend": suspend}),
        };
        if let (Self::Scale { deletes_claims, .. }, Self::Scale { deletes_claims: did, .. }) =
            (self, now)
            && deletes_claims != did
        {
            let policy = if deletes_claims { "Delete" } else { "Retain" };
            spec["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": policy});
        }
        let version = &object["metadata"]["resourceVersion"];
        Some(json!({"metadata": {"resourceVersion": version}, "spec": spec}))
    }
}

/// A Deployment scales its own ReplicaSets, and would undo a change to one.
pub(super) fn is_to_be_stopped(object: &Value) -> bool {
    let is_managed = controller_of(object).is_some_and(|owner| owner["kind"] == "Deployment");
    let is_over = object["kind"] == "Job" && has_finished(object);
    !(is_terminating(object) || is_managed || is_over)
}

/// Whether one of the [`POD_MAKERS`] has been asking for pods.
pub(super) fn wants_pods(object: &Value) -> bool {
    let is_running = match Setting::of(object) {
        Setting::Scale { replicas, .. } => replicas > 0,
        Setting::Suspend(is_suspended) => !is_suspended && !has_finished(object),
    };
    is_running && !is_terminating(object)
}
