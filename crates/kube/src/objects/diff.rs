//! What a dry run would do to an object, fit to be shown.

use std::collections::BTreeSet;

use serde_json::Value;

use super::ObjectRef;

/// What is shown in place of a Secret's value.
pub const MASK: &str = "***";
/// The server's own bookkeeping.
const IGNORED: [&str; 4] =
    ["metadata.generation", "metadata.managedFields", "metadata.resourceVersion", "status"];

/// One object of a dry run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Planned<Step> {
    pub step: Step,
    pub object: ObjectRef,
    pub change: Change,
    /// As it would be applied, with a Secret's values masked. One to delete has none.
    pub manifest: Option<Value>,
}

/// What would happen to an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Create,
    Update(Vec<FieldChange>),
    Unchanged,
    Delete,
    /// Its name is taken by an object that is not Berth's, so a bootstrap would fail.
    NotOwned,
}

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

/// The object, with a Secret's values hidden. Tools copy those into annotations, of which only
/// Helm's stay.
pub fn masked(mut object: Value) -> Value {
    if object["kind"] == "Secret" {
        for pointer in ["/data", "/stringData"] {
            object.pointer_mut(pointer).into_iter().for_each(mask);
        }
        let annotations =
            object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
        let others =
            annotations.into_iter().flatten().filter(|(key, _)| !key.starts_with("helm.sh/"));
        others.for_each(|(_, value)| mask(value));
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

impl Change {
    pub fn between(before: &Value, after: &Value) -> Self {
        let mut found = Vec::new();
        compare("", before, after, &mut found);
        if before["kind"] == "Secret" {
            for change in found.iter_mut().filter(|it| !it.path.starts_with("metadata.labels")) {
                mask(&mut change.before);
                mask(&mut change.after);
            }
        }
        if found.is_empty() { Self::Unchanged } else { Self::Update(found) }
    }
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
