//! The API's messages in their canonical JSON.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};
use serde_json::Value;

static API: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(berth_proto::API_DESCRIPTORS).unwrap_or_default());

/// That of a top-level message of `berth.v1`.
pub fn descriptor<M>() -> Result<MessageDescriptor> {
    // The generated types do not carry their names, but are named as their messages are.
    let name = std::any::type_name::<M>().rsplit("::").next().unwrap_or_default();
    let descriptor = API.get_message_by_name(&format!("berth.v1.{name}"));
    descriptor.with_context(|| format!("the API has no message {name}"))
}

/// Undoes [`canonical`]. A field that the message does not have is an error.
pub fn from_canonical<M: Message + Default>(value: Value) -> Result<M> {
    Ok(DynamicMessage::deserialize(descriptor::<M>()?, value)?.transcode_to()?)
}

/// A top-level message of `berth.v1`, as protobuf's JSON mapping has it, with sorted keys.
pub fn canonical<M: Message>(message: &M) -> Result<Value> {
    let message = DynamicMessage::decode(descriptor::<M>()?, &*message.encode_to_vec())?;
    // By way of text, since widening an f32 would turn 0.1 into 0.10000000149.
    let mut value: Value = serde_json::from_str(&serde_json::to_string(&message)?)?;
    value.sort_all_objects();
    Ok(value)
}
