//! Turns a profile into objects. Nothing here does I/O.

mod nodes;
mod registry;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_kube::objects::ObjectRef;
use secrecy::SecretString;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

pub(crate) use self::nodes::Mode;
use crate::inventory::Stage;
use crate::password::Login;
use crate::profile::Settings;
use crate::{Facts, OWNER_LABEL, Profile, Step, StepError, steps};

/// On a pod template, so that its pods are replaced when a file that they read changes.
const CHECKSUM: &str = "berth.dev/checksum";

/// The objects of one step, in the order to apply them. Secrets among them hold the password.
pub fn render(
    profile: &Profile,
    step: &Step,
    password: &SecretString,
    facts: &Facts,
) -> Result<Vec<Value>, StepError> {
    Ok(objects(profile, step, &Login::new(password, &facts.cluster_uid)?, facts))
}

/// All of a profile's objects, without what comes from the password or the cluster.
pub(crate) fn blank_objects(profile: &Profile) -> impl Iterator<Item = Value> {
    let (login, facts) = (Login::default(), Facts::default());
    steps(profile).into_iter().flat_map(move |step| objects(profile, &step, &login, &facts))
}

/// Their names, which depend on the profile alone.
pub(crate) fn references(profile: &Profile) -> Vec<ObjectRef> {
    blank_objects(profile).flat_map(|object| ObjectRef::of(&object)).collect()
}

struct Inputs<'a> {
    settings: &'a Settings,
    login: &'a Login,
    facts: &'a Facts,
}

fn objects(profile: &Profile, step: &Step, login: &Login, facts: &Facts) -> Vec<Value> {
    let inputs = Inputs { settings: &profile.settings, login, facts };
    let mut objects = match step {
        Step::Check | Step::Obsolete | Step::Prune => Vec::new(),
        Step::Build => inputs.build(),
        Step::Registry => inputs.registry(),
        Step::Credentials => vec![inputs.pull_secret()],
        Step::NodePort => vec![inputs.node_port()],
        Step::NodeNamespace => vec![inputs.node_namespace()],
        Step::Mirror => inputs.mirror(),
        Step::DnsService => vec![inputs.dns_service()],
        Step::NodeDns => inputs.node_dns(),
        Step::Addon(name) => {
            let addons = profile.addons.iter().filter(|addon| *addon.name == **name);
            addons.flat_map(|addon| addon.objects.clone()).collect()
        }
    };
    for object in &mut objects {
        label(object, step);
        let claims = object.pointer_mut("/spec/volumeClaimTemplates").and_then(Value::as_array_mut);
        claims.into_iter().flatten().for_each(|claim| label(claim, step));
    }
    objects.sort_by_key(Stage::of);
    objects
}

fn label(object: &mut Value, step: &Step) {
    let metadata = object.get_mut("metadata").and_then(Value::as_object_mut);
    if let Some(labels) = metadata.map(|metadata| metadata.entry("labels").or_insert(Value::Null)) {
        if !labels.is_object() {
            *labels = json!({});
        }
        labels[OWNER_LABEL] = step.label().into();
        labels["app.kubernetes.io/managed-by"] = "berth".into();
    }
}

fn secret(namespace: &str, name: &str, kind: &str, files: &[(&str, String)]) -> Value {
    let data: Map<_, _> =
        files.iter().map(|(file, text)| ((*file).into(), STANDARD.encode(text).into())).collect();
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": namespace, "name": name},
        "type": kind,
        "data": data,
    })
}

/// Anyone who can read pods sees this, so the password goes into it only as its salted hash.
fn checksum(inputs: &Value) -> String {
    hex::encode(Sha256::digest(inputs.to_string()))
}

fn pod_labels(name: &str) -> Value {
    json!({"app.kubernetes.io/name": name, "app.kubernetes.io/managed-by": "berth"})
}
