//! Reads and writes the loosely typed fields of a machine template.

use std::collections::BTreeMap;

use berth_kube::objects::text;
use serde_json::Value;

/// A number, which some providers hold as text.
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
