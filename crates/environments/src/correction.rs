//! Turns an object as it was written into the one that is applied.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_kube::objects::text;
use berth_model::Quantity;
use serde_json::{Map, Value};

use super::roles::RBAC_GROUP;
use super::stage::{kind_of, pod_spec_path};

/// What `kubectl get` prints, and an apply would take for a precondition or refuse.
const SERVER_FIELDS: [&str; 7] = [
    "creationTimestamp",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "uid",
];

/// Returns what its author should be told, or why the object cannot be used.
pub(super) fn correct(object: &mut Value) -> Result<Vec<String>, &'static str> {
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
    }
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.retain(|field, _| !SERVER_FIELDS.contains(&field.as_str()));
    }
    let mut remarks = Vec::new();
    match kind_of(object) {
        ("", "Secret") => encode_string_data(object)?,
        // An apply that names no rules would leave the old ones to whoever else has set any.
        (RBAC_GROUP, "Role") if object["rules"].is_null() => {
            object["rules"] = Value::Array(Vec::new())
        }
        ("apps", "StatefulSet") => remarks.extend(retain_claims(object)),
        _ => {}
    }
    if let Some(pod) = pod_spec_path(object).and_then(|path| object.pointer_mut(path)) {
        remarks.extend(raise_cpu_limit(pod, "the pod"));
        for list in ["initContainers", "containers"] {
            for container in pod.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                let name = format!("container {}", berth_model::quote(text(&container["name"])));
                remarks.extend(raise_cpu_limit(container, &name));
            }
        }
    }
    Ok(remarks)
}

/// The map in one of `parent`'s fields, made if it is unset. `None` if something else is there.
pub(super) fn map_in<'a>(parent: &'a mut Value, field: &str) -> Option<&'a mut Map<String, Value>> {
    let value = parent.as_object_mut()?.entry(field).or_insert(Value::Null);
    if value.is_null() {
        *value = Map::new().into();
    }
    value.as_object_mut()
}

/// YAML may give a bare number.
pub(super) fn quantity(value: &Value) -> Option<Quantity> {
    value.as_str().map_or_else(|| value.to_string().parse(), str::parse).ok()
}

/// The server would keep a key for ever after it has left `stringData`.
fn encode_string_data(secret: &mut Value) -> Result<(), &'static str> {
    const PROBLEM: &str = "needs maps of strings as its data and stringData: quote numbers";
    let given = secret.as_object_mut().and_then(|fields| fields.remove("stringData"));
    let Some(given) = given.filter(|given| !given.is_null()) else { return Ok(()) };
    let data = map_in(secret, "data").ok_or(PROBLEM)?;
    for (key, value) in given.as_object().ok_or(PROBLEM)? {
        let plain = if value.is_null() { "" } else { value.as_str().ok_or(PROBLEM)? };
        data.insert(key.clone(), STANDARD.encode(plain).into());
    }
    Ok(())
}

/// Otherwise a pause, which scales to zero, or a prune would have the claims deleted.
fn retain_claims(set: &mut Value) -> Option<String> {
    let policy = set.pointer_mut("/spec/persistentVolumeClaimRetentionPolicy")?.as_object_mut()?;
    let deleting = policy.values_mut().filter(|rule| *rule == "Delete");
    (deleting.map(|rule| *rule = "Retain".into()).count() > 0)
        .then(|| "its claims are retained, since a pause or a prune would delete them".into())
}

fn raise_cpu_limit(holder: &mut Value, name: &str) -> Option<String> {
    let given = holder.pointer("/resources/requests/cpu")?.clone();
    let limit = holder.pointer_mut("/resources/limits/cpu")?;
    let (low, request) = (quantity(limit)?.millicores(), quantity(&given)?.millicores());
    (low < request).then(|| {
        *limit = given;
        format!("{name}: the cpu limit of {low} is below the request, and was raised to {request}")
    })
}
