//! `google.protobuf.Struct` as JSON, and back.

use berth_model::Invalid;
use prost_types::value::Kind;
use prost_types::{ListValue, Struct};
use serde_json::{Map, Number, Value};

/// Up to here, a double holds every whole number.
const EXACT: f64 = (1_u64 << 53) as f64;

/// A Struct has only doubles. Whole ones become integers, since Kubernetes refuses `3.0` for `3`.
pub fn struct_to_json(message: Struct) -> Result<Map<String, Value>, Invalid> {
    message.fields.into_iter().map(|(name, value)| Ok((name, to_json(value)?))).collect()
}

fn to_json(value: prost_types::Value) -> Result<Value, Invalid> {
    Ok(match value.kind {
        None | Some(Kind::NullValue(_)) => Value::Null,
        Some(Kind::BoolValue(truth)) => truth.into(),
        Some(Kind::StringValue(text)) => text.into(),
        Some(Kind::NumberValue(number)) if number.fract() == 0.0 && number.abs() <= EXACT => {
            (number as i64).into()
        }
        Some(Kind::NumberValue(number)) => Number::from_f64(number)
            .ok_or_else(|| Invalid(format!("holds {number}, which JSON cannot")))?
            .into(),
        Some(Kind::ListValue(list)) => {
            list.values.into_iter().map(to_json).collect::<Result<_, _>>()?
        }
        Some(Kind::StructValue(fields)) => struct_to_json(fields)?.into(),
    })
}

pub fn json_to_struct(fields: Map<String, Value>) -> Struct {
    Struct { fields: fields.into_iter().map(|(name, value)| (name, from_json(value))).collect() }
}

fn from_json(value: Value) -> prost_types::Value {
    let kind = match value {
        Value::Null => Kind::NullValue(0),
        Value::Bool(truth) => Kind::BoolValue(truth),
        Value::Number(number) => Kind::NumberValue(number.as_f64().unwrap_or_default()),
        Value::String(text) => Kind::StringValue(text),
        Value::Array(values) => {
            Kind::ListValue(ListValue { values: values.into_iter().map(from_json).collect() })
        }
        Value::Object(fields) => Kind::StructValue(json_to_struct(fields)),
    };
    prost_types::Value { kind: Some(kind) }
}
