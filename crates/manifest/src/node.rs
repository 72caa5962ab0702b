//! A parsed value with its line. It takes a tenth of the memory of a `serde_json::Value`, whose
//! smallest mapping has room for eleven entries, and a copy shares its parts, so an alias costs nothing.

use std::ops::Index;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::{Number, Value};

pub(crate) type Entry = (Arc<str>, Node);

#[derive(Clone, Default)]
pub struct Node {
    /// In a mapping, that of its key. It is 0 for a value that is not from the text.
    pub(crate) line: usize,
    pub(crate) content: Content,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) enum Content {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    Text(Arc<str>),
    List(Arc<[Node]>),
    /// In order of key.
    Map(Arc<[Entry]>),
}

pub(crate) static NULL: Node = Node { line: 0, content: Content::Null };

impl Node {
    pub(crate) fn at(self, line: usize) -> Self {
        Self { line, ..self }
    }

    pub(crate) fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Content::List(items.into_iter().collect()).into()
    }

    /// As with kubectl, the last of a repeated key wins. Helm charts rely on it.
    pub(crate) fn map(mut entries: Vec<Entry>) -> Self {
        entries.reverse();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
        Content::Map(entries.into()).into()
    }

    /// A mapping with one entry more, or another value for it. A null removes it.
    pub(crate) fn with(&self, key: &str, value: impl Into<Self>) -> Self {
        let others = self.entries().iter().filter(|(other, _)| **other != *key).cloned();
        let own = Some((key.into(), value.into())).filter(|(_, value)| !value.is_null());
        Self::map(others.chain(own).collect()).at(self.line)
    }

    pub(crate) fn without(&self, keys: &[&str]) -> Self {
        let others = self.entries().iter().filter(|(key, _)| !keys.contains(&&**key));
        Self::map(others.cloned().collect()).at(self.line)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        let entries = self.entries();
        entries.binary_search_by(|entry| (*entry.0).cmp(key)).ok().map(|place| &entries[place].1)
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.content, Content::Null)
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(self.content, Content::List(_))
    }

    pub(crate) fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    pub(crate) fn as_bool(&self) -> Option<bool> {
        if let Content::Bool(flag) = self.content { Some(flag) } else { None }
    }

    pub(crate) fn as_number(&self) -> Option<&Number> {
        if let Content::Number(number) = &self.content { Some(number) } else { None }
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        if let Content::Text(text) = &self.content { Some(text) } else { None }
    }

    /// Text as it is, and a number or a boolean as JSON writes it.
    pub(crate) fn scalar_text(&self) -> Option<String> {
        match &self.content {
            Content::Text(text) => Some(text.to_string()),
            Content::Number(number) => Some(number.to_string()),
            Content::Bool(flag) => Some(flag.to_string()),
            Content::Null | Content::List(_) | Content::Map(_) => None,
        }
    }

    /// Only a list has any.
    pub(crate) fn items(&self) -> &[Self] {
        if let Content::List(items) = &self.content { items } else { &[] }
    }

    /// Only a mapping has any.
    pub(crate) fn entries(&self) -> &[Entry] {
        if let Content::Map(entries) = &self.content { entries } else { &[] }
    }

    /// How many mappings it has, itself included.
    pub(crate) fn mappings(&self) -> usize {
        let parts = self.items().iter().chain(self.entries().iter().map(|(_, value)| value));
        usize::from(self.is_map()) + parts.map(Self::mappings).sum::<usize>()
    }

    pub(crate) fn to_json(&self) -> Vec<u8> {
        // Every key is text, so it cannot fail.
        serde_json::to_vec(self).unwrap_or_default()
    }
}

/// Wherever they were written.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.content == other.content
    }
}

impl PartialEq<&str> for Node {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == Some(other)
    }
}

/// What is missing reads as null.
impl Index<&str> for Node {
    type Output = Self;

    fn index(&self, key: &str) -> &Self {
        self.get(key).unwrap_or(&NULL)
    }
}

impl From<Content> for Node {
    fn from(content: Content) -> Self {
        Self { line: 0, content }
    }
}

impl From<&str> for Node {
    fn from(text: &str) -> Self {
        Content::Text(text.into()).into()
    }
}

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self::default(),
            Value::Bool(flag) => Content::Bool(flag).into(),
            Value::Number(number) => Content::Number(number).into(),
            Value::String(text) => text.as_str().into(),
            Value::Array(items) => Self::list(items.into_iter().map(Into::into)),
            Value::Object(entries) => {
                Self::map(entries.into_iter().map(|(key, it)| (key.into(), it.into())).collect())
            }
        }
    }
}

impl Serialize for Node {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match &self.content {
            Content::Null => to.serialize_unit(),
            Content::Bool(flag) => to.serialize_bool(*flag),
            Content::Number(number) => number.serialize(to),
            Content::Text(text) => to.serialize_str(text),
            Content::List(items) => to.collect_seq(items.iter()),
            Content::Map(entries) => to.collect_map(entries.iter().map(|(key, it)| (key, it))),
        }
    }
}
