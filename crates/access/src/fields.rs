//! Reads and sets a request's fields by their dotted paths.

use prost_reflect::{DynamicMessage, Value};

/// The field's value or its default, unless the message's type has no such field.
pub(crate) fn value(message: &DynamicMessage, path: &str) -> Option<Value> {
    match path.split_once('.') {
        Some((first, rest)) => value(message.get_field_by_name(first)?.as_message()?, rest),
        None => Some(message.get_field_by_name(path)?.into_owned()),
    }
}

pub(crate) fn text(message: &DynamicMessage, path: &str) -> String {
    match value(message, path) {
        Some(Value::String(text)) => text,
        _ => String::new(),
    }
}

/// `None` if the message's type has no such text.
pub(crate) fn set_text(message: &mut DynamicMessage, path: &str, text: &str) -> Option<()> {
    match path.split_once('.') {
        Some((first, rest)) => {
            set_text(message.get_field_by_name_mut(first)?.as_message_mut()?, rest, text)
        }
        None => message.try_set_field_by_name(path, Value::String(text.into())).ok(),
    }
}

pub(crate) fn texts(message: &DynamicMessage, path: &str) -> Vec<String> {
    let list = value(message, path);
    let items = list.iter().filter_map(Value::as_list).flatten();
    items.filter_map(Value::as_str).map(Into::into).collect()
}

/// The keys of a `google.protobuf.Struct`, in order.
pub(crate) fn keys(object: &DynamicMessage) -> Vec<String> {
    let fields = object.get_field_by_name("fields");
    let keys = fields.iter().filter_map(|fields| fields.as_map()).flat_map(|map| map.keys());
    let mut keys: Vec<String> = keys.filter_map(|key| key.as_str()).map(Into::into).collect();
    keys.sort();
    keys
}
