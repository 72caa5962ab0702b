//! The values in a kind's description, which are worked out from an object's fields.
//!
//! CEL would do, but it has no way to build a pod that keeps the line of each of its values.

use std::sync::Arc;

use berth_model::quote;
use serde::Deserialize;
use serde_json::Value;

use crate::node::Node;

#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
pub(super) enum Expression {
    Literal(Node),
    Field(Path),
    /// Its parts, joined. It is unset if one of them is.
    Text(Vec<Self>),
    List(Vec<Self>),
    Map(Vec<(Arc<str>, Self)>),
    Call(Function, Vec<Self>),
}

/// Keys, of which the first may instead name a variable. There is at least one.
#[derive(Clone)]
pub(super) struct Path(pub(super) Vec<String>);

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Function {
    First,
    Min,
    Max,
    Sum,
    Difference,
    Product,
    Equals,
    Not,
    If,
    Each,
    Merge,
    Lowercase,
}

impl Default for Expression {
    fn default() -> Self {
        Self::Literal(Node::default())
    }
}

impl Expression {
    /// Adds the fields that it reads, each with whether it is inside an `each`.
    pub(super) fn add_paths<'a>(&'a self, is_in_each: bool, all: &mut Vec<(&'a Path, bool)>) {
        match self {
            Self::Literal(_) => {}
            Self::Field(path) => all.push((path, is_in_each)),
            Self::Map(entries) => entries.iter().for_each(|(_, it)| it.add_paths(is_in_each, all)),
            Self::Call(Function::Each, parts) => {
                let parts = parts.iter().zip([is_in_each, true]);
                parts.for_each(|(part, is_in_each)| part.add_paths(is_in_each, all));
            }
            Self::Text(parts) | Self::List(parts) | Self::Call(_, parts) => {
                parts.iter().for_each(|part| part.add_paths(is_in_each, all));
            }
        }
    }

    fn of_text(text: &str) -> Result<Self, String> {
        let (mut parts, mut rest) = (Vec::new(), text);
        while let Some((before, after)) = rest.split_once("$(") {
            let unclosed = || format!("{} has a $( with no )", quote(text));
            let (path, after) = after.split_once(')').ok_or_else(unclosed)?;
            parts.extend((!before.is_empty()).then(|| Self::Literal(before.into())));
            parts.push(Self::Field(Path::parse(path)?));
            rest = after;
        }
        parts.extend((!rest.is_empty()).then(|| Self::Literal(rest.into())));
        Ok(<[_; 1]>::try_from(parts).map_or_else(Self::Text, |[only]| only))
    }

    fn call(name: &str, arguments: Value) -> Result<Self, String> {
        let known = <Function as strum::VariantNames>::VARIANTS.join(", $");
        let unknown = |_| format!("${name} is no function: there are ${known}");
        let function: Function = name.parse().map_err(unknown)?;
        let arguments = match arguments.try_into()? {
            Self::List(arguments) => arguments,
            only => vec![only],
        };
        let (allowed, words) = match function {
            Function::Not | Function::Lowercase => (1..=1, "one value"),
            Function::Equals | Function::Each => (2..=2, "a list of two values"),
            Function::If => (2..=3, "a list of two or three values"),
            _ => (1..=usize::MAX, "a list of values"),
        };
        if !allowed.contains(&arguments.len()) {
            return Err(format!("${name} takes {words}"));
        }
        Ok(Self::Call(function, arguments))
    }
}

impl TryFrom<Value> for Expression {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::String(text) => Self::of_text(&text),
            Value::Array(items) => {
                items.into_iter().map(Self::try_from).collect::<Result<_, _>>().map(Self::List)
            }
            Value::Object(given) => {
                let (is_alone, mut entries) = (given.len() == 1, Vec::new());
                for (key, value) in given {
                    match key.strip_prefix('$') {
                        Some(name) if is_alone => return Self::call(name, value),
                        Some(_) => return Err(format!("{key} must be its mapping's only key")),
                        None => entries.push((key.into(), value.try_into()?)),
                    }
                }
                Ok(Self::Map(entries))
            }
            scalar => Ok(Self::Literal(scalar.into())),
        }
    }
}

impl Path {
    /// Reads `spec.replicas`, or `metadata.labels[example.com/size]` where a key has dots.
    fn parse(text: &str) -> Result<Self, String> {
        let (dotted, last) = match text.strip_suffix(']').and_then(|it| it.split_once('[')) {
            Some((dotted, last)) => (dotted, Some(last)),
            None => (text, None),
        };
        let is_key = |key: &str| !key.is_empty() && !key.contains([' ', '[', ']', '$']);
        let keys: Vec<String> = dotted.split('.').chain(last).map(Into::into).collect();
        match keys.iter().all(|key| is_key(key)) {
            true => Ok(Self(keys)),
            false => Err(format!("{} is not a path, such as spec.replicas", quote(text))),
        }
    }
}
