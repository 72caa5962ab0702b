//! The API's canonical JSON, and the same as YAML.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};
use serde_json::Value;

use super::terminal::is_unprintable;

static API: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(berth_proto::API_DESCRIPTORS).unwrap_or_default());

fn descriptor<M>() -> Result<MessageDescriptor> {
    // The generated types do not carry their names, but are named as their messages are.
    let name = std::any::type_name::<M>().rsplit("::").next().unwrap_or_default();
    let descriptor = API.get_message_by_name(&format!("berth.v1.{name}"));
    descriptor.with_context(|| format!("the API has no message {name}"))
}

/// Undoes [`canonical`]. A field that the message does not have is an error.
pub(crate) fn from_canonical<M: Message + Default>(value: Value) -> Result<M> {
    Ok(DynamicMessage::deserialize(descriptor::<M>()?, value)?.transcode_to()?)
}

/// A top-level message of `berth.v1`, as protobuf's JSON mapping has it, with sorted keys.
pub(crate) fn canonical<M: Message>(message: &M) -> Result<Value> {
    let message = DynamicMessage::decode(descriptor::<M>()?, &*message.encode_to_vec())?;
    // By way of text, since widening an f32 would turn 0.1 into 0.10000000149.
    let mut value: Value = serde_json::from_str(&serde_json::to_string(&message)?)?;
    value.sort_all_objects();
    Ok(value)
}

fn must_escape(c: char) -> bool {
    c != '\n' && is_unprintable(c)
}

/// JSON itself lets some control characters through. They can only be in strings.
pub(super) fn json(value: &Value) -> String {
    let mut text = String::new();
    for c in format!("{value:#}").chars() {
        if must_escape(c) {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    text
}

pub(super) fn yaml(value: &Value) -> Result<String> {
    let text = serde_saphyr::to_string(value)?;
    // Only a quoted string can hold an escape, and JSON is YAML with every string quoted.
    let text = if text.contains(must_escape) { json(value) } else { text };
    Ok(text.strip_suffix('\n').unwrap_or(&text).into())
}
