//! The fields in which two versions of an object differ, fit to be shown.

use std::collections::BTreeSet;

use serde_json::Value;

const MASK: &str = "***";
/// The server's own bookkeeping.
const IGNORED: [&str; 4] =
    ["metadata.generation", "metadata.managedFields", "metadata.resourceVersion", "status"];

/// One field that would change. A Secret's values are masked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldChange {
    /// Such as `spec.template.spec.containers[0].image`.
    pub path: String,
    /// Its value now, or null.
    pub before: Value,
    /// Its value afterwards, or null.
    pub after: Value,
}

/// The object, with a Secret's values hidden. Tools copy those into annotations, which go too.
pub(crate) fn masked(mut object: Value) -> Value {
    if object["kind"] == "Secret" {
        for pointer in ["/data", "/stringData", "/metadata/annotations"] {
            object.pointer_mut(pointer).into_iter().for_each(mask);
        }
    }
    object
}

fn mask(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(mask),
        Value::Null => {}
        _ => *value = MASK.into(),
    }
}

pub(crate) fn changes(before: &Value, after: &Value) -> Vec<FieldChange> {
    let mut found = Vec::new();
    compare("", before, after, &mut found);
    if before["kind"] == "Secret" {
        for change in found.iter_mut().filter(|change| !change.path.starts_with("metadata.labels"))
        {
            mask(&mut change.before);
            mask(&mut change.after);
        }
    }
    found
}

fn compare(path: &str, before: &Value, after: &Value, found: &mut Vec<FieldChange>) {
    match (before, after) {
        _ if before == after || IGNORED.contains(&path) => {}
        (Value::Object(old), Value::Object(new)) => {
            let dot = if path.is_empty() { "" } else { "." };
            for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                compare(&format!("{path}{dot}{key}"), &before[key], &after[key], found);
            }
        }
        (Value::Array(old), Value::Array(new)) => {
            for index in 0..old.len().max(new.len()) {
                compare(&format!("{path}[{index}]"), &before[index], &after[index], found);
            }
        }
        _ => {
            found.push(FieldChange {
                path: path.into(),
                before: before.clone(),
                after: after.clone(),
            });
        }
    }
}
