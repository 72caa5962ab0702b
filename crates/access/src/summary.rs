//! What the audit log keeps of a request. Text is kept only from fields that are known to hold no
//! secret, so a field that is added later is left out until it is listed here.

use std::collections::BTreeMap;

use prost_reflect::{DynamicMessage, FieldDescriptor, ReflectMessage, Value};

use crate::credential::holds_secret;
use crate::fields::keys;

const PLAIN_FIELDS: &str = "addons allocation_id certificate cluster clusters id kubelet_version \
    labels name namespace node_group owner paths pool profile provider quota region request_id selector \
    storage_capacity tenant tenants version";
const WITHHELD: &str = "(not recorded)";
const MAX_FIELDS: usize = 64;
const MAX_ITEMS: usize = 100;
const MAX_BYTES: usize = 512;

/// The fields that are set, by their dotted paths.
pub fn summarise(request: &DynamicMessage) -> BTreeMap<String, String> {
    let mut summary = BTreeMap::new();
    add(&mut summary, "", request);
    summary
}

fn add(summary: &mut BTreeMap<String, String>, prefix: &str, message: &DynamicMessage) {
    for (field, value) in message.fields() {
        let path = format!("{prefix}{}", field.name());
        let text = match value.as_message() {
            Some(object) if object.descriptor().full_name() == "google.protobuf.Struct" => {
                joined(keys(object).iter().map(|key| format!("{key}={WITHHELD}")))
            }
            Some(inner) => {
                add(summary, &format!("{path}."), inner);
                continue;
            }
            None => describe(&field, value),
        };
        if summary.len() < MAX_FIELDS {
            summary.insert(path, if holds_secret(&text) { WITHHELD.into() } else { cut(&text) });
        }
    }
}

fn describe(field: &FieldDescriptor, value: &Value) -> String {
    let is_plain = PLAIN_FIELDS.split(' ').any(|name| name == field.name());
    match value {
        Value::String(text) if is_plain => text.clone(),
        Value::List(items) if is_plain => joined(items.iter().map(|item| describe(field, item))),
        Value::Map(entries) if is_plain => {
            let pairs = entries.iter().take(MAX_ITEMS).map(|(key, value)| {
                format!("{}={}", key.as_str().unwrap_or_default(), describe(field, value))
            });
            let mut pairs: Vec<_> = pairs.collect();
            pairs.sort();
            pairs.join(", ")
        }
        Value::EnumNumber(number) => {
            let known = field.kind().as_enum().and_then(|values| values.get_value(*number));
            known.map_or_else(|| number.to_string(), |value| value.name().into())
        }
        Value::Bool(value) => value.to_string(),
        Value::I32(number) => number.to_string(),
        Value::I64(number) => number.to_string(),
        Value::U32(number) => number.to_string(),
        Value::U64(number) => number.to_string(),
        Value::F32(number) => number.to_string(),
        Value::F64(number) => number.to_string(),
        _ => WITHHELD.into(),
    }
}

fn joined(items: impl Iterator<Item = String>) -> String {
    items.take(MAX_ITEMS).collect::<Vec<_>>().join(", ")
}

fn cut(text: &str) -> String {
    let end = text.floor_char_boundary(MAX_BYTES);
    format!("{}{}", &text[..end], if end < text.len() { "..." } else { "" })
}
