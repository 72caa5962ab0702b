//! Reading the parts that all Kubernetes objects share.

use std::collections::BTreeMap;
use std::time::SystemTime;

use berth_kube::dynamic::{items, text};
use berth_model::Timestamp;
use serde_json::Value;

pub(crate) fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(crate) fn is_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// Its owner of this kind.
pub(crate) fn owner<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&object["metadata"]["ownerReferences"]).find(|owner| owner["kind"] == kind)
}

/// Whether its controller has seen its latest spec.
pub(crate) fn is_observed(object: &Value) -> bool {
    object["status"]["observedGeneration"].as_i64() >= object["metadata"]["generation"].as_i64()
}

pub(crate) fn time(value: &Value) -> Option<Timestamp> {
    let time: SystemTime = humantime::parse_rfc3339(value.as_str()?).ok()?;
    Some(time.into())
}

/// A number, which an annotation holds as text.
pub(crate) fn count(value: &Value) -> Option<i32> {
    value.as_i64().or_else(|| value.as_str()?.trim().parse().ok())?.try_into().ok()
}

pub(crate) fn strings(map: &Value) -> BTreeMap<String, String> {
    let entries = map.as_object().into_iter().flatten();
    entries.map(|(key, value)| (key.clone(), text(value).into())).collect()
}

/// Null for empty text, which is how a merge patch leaves a field out.
pub(crate) fn or_null(text: &str) -> Value {
    if text.is_empty() { Value::Null } else { text.into() }
}
