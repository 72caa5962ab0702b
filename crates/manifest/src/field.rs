//! A value inside a document that knows its own path and line, so that a refusal can name them.

use std::collections::BTreeMap;
use std::fmt::Display;

use berth_model::{Labels, Quantity, check_count, quote};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::ManifestError;

/// Of any list of rules, since each is tried against every node or every component.
const MAX_RULES: usize = 64;

pub(crate) type Read<T> = Result<T, ManifestError>;

/// Where a value and its parts were written. What an alias stands for has the alias's line.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lines {
    pub(crate) line: usize,
    pub(crate) items: Vec<Lines>,
    pub(crate) entries: Vec<(Box<str>, Lines)>,
}

impl Lines {
    pub(crate) fn at(line: usize) -> Self {
        Self { line, ..Self::default() }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

/// Writes a path as `spec.containers[0].resources.limits["nvidia.com/gpu"]`.
pub(crate) fn path_text<'a>(steps: impl IntoIterator<Item = Step<'a>>) -> String {
    let is_word = |key: &str| {
        (1..=64).contains(&key.len()) && key.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
    };
    let text: String = (steps.into_iter())
        .map(|step| match step {
            Step::Key(key) if is_word(key) => format!(".{key}"),
            Step::Key(key) => format!("[{}]", quote(key)),
            Step::Index(index) => format!("[{index}]"),
        })
        .collect();
    text.trim_start_matches('.').into()
}

/// Where an object is in the text.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub(crate) document: usize,
    /// Its index in each list that it is inside.
    pub(crate) within: Vec<usize>,
    pub(crate) lines: Lines,
}

/// A missing field reads as null, and null as empty, as they do to an API server.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    pub(crate) value: &'a Value,
    origin: &'a Origin,
    path: Vec<Step<'a>>,
}

impl<'a> Field<'a> {
    pub(crate) fn root(value: &'a Value, origin: &'a Origin) -> Self {
        Self { value, origin, path: Vec::new() }
    }

    /// Blames this field. A missing one has the line of the nearest parent that is there.
    pub(crate) fn refuse(&self, problem: impl Display) -> ManifestError {
        let mut lines = &self.origin.lines;
        for step in &self.path {
            let child = match *step {
                Step::Key(key) => lines.entries.iter().rfind(|e| *e.0 == *key).map(|e| &e.1),
                Step::Index(index) => lines.items.get(index),
            };
            let Some(child) = child else { break };
            lines = child;
        }
        let lists = self.origin.within.iter().flat_map(|i| [Step::Key("items"), Step::Index(*i)]);
        let path = path_text(lists.chain(self.path.iter().copied()));
        ManifestError::at(self.origin.document, lines.line, &path, problem)
    }

    pub(crate) fn check<T>(&self, result: Result<T, impl Display>) -> Read<T> {
        result.map_err(|problem| self.refuse(problem))
    }

    fn child(&self, step: Step<'a>, value: &'a Value) -> Self {
        Self { value, origin: self.origin, path: [&self.path[..], &[step]].concat() }
    }

    /// The field at a dotted path.
    pub(crate) fn get(&self, path: &'static str) -> Read<Self> {
        let mut field = self.clone();
        for key in path.split('.') {
            if field.is_set() && !field.value.is_object() {
                return Err(field.refuse("must be a mapping"));
            }
            field.value = &field.value[key];
            field.path.push(Step::Key(key));
        }
        Ok(field)
    }

    pub(crate) fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    pub(crate) fn items(&self) -> Read<Vec<Self>> {
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) => {
                Ok(items.iter().enumerate().map(|(i, v)| self.child(Step::Index(i), v)).collect())
            }
            _ => Err(self.refuse("must be a list")),
        }
    }

    /// The items of a list that must stay short.
    pub(crate) fn rules(&self) -> Read<Vec<Self>> {
        self.check(check_count(self.value.as_array().map_or(0, Vec::len), MAX_RULES))?;
        self.items()
    }

    pub(crate) fn entries(&self) -> Read<Vec<(&'a str, Self)>> {
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Object(entries) => {
                self.check(check_count(entries.len(), MAX_RULES))?;
                Ok(entries.iter().map(|(k, v)| (k.as_str(), self.child(Step::Key(k), v))).collect())
            }
            _ => Err(self.refuse("must be a mapping")),
        }
    }

    pub(crate) fn text(&self) -> Read<&'a str> {
        match self.value {
            Value::Null => Ok(""),
            Value::String(text) => Ok(text),
            Value::Bool(_) | Value::Number(_) => Err(self.refuse("must be text: put it in quotes")),
            _ => Err(self.refuse("must be text")),
        }
    }

    /// Text that names another object, and so may be repeated in a message.
    pub(crate) fn name(&self) -> Read<&'a str> {
        let is_name = |text: &&str| text.len() <= 253 && text.bytes().all(|b| b.is_ascii_graphic());
        Some(self.text()?).filter(is_name).ok_or_else(|| self.refuse("is not an object's name"))
    }

    /// Reads the whole value by its type. Kubernetes takes a null for a missing field.
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Read<T> {
        fn without_nulls(value: &Value) -> Value {
            match value {
                Value::Array(items) => items.iter().map(without_nulls).collect(),
                Value::Object(entries) => {
                    let set = entries.iter().filter(|(_, value)| !value.is_null());
                    set.map(|(key, value)| (key.clone(), without_nulls(value))).collect()
                }
                other => other.clone(),
            }
        }
        let value = if self.is_set() { without_nulls(self.value) } else { serde_json::json!({}) };
        serde_path_to_error::deserialize(value).map_err(|error| {
            let mut field = self.clone();
            for segment in error.path() {
                let step = match (segment, field.value) {
                    (Segment::Seq { index }, Value::Array(items)) => {
                        items.get(*index).map(|item| (Step::Index(*index), item))
                    }
                    (Segment::Map { key }, Value::Object(entries)) => {
                        entries.get_key_value(key).map(|(key, value)| (Step::Key(key), value))
                    }
                    _ => None,
                };
                let Some((step, value)) = step else { break };
                field = field.child(step, value);
            }
            let problem = (error.inner().to_string())
                .replace("expected u32", "expected a whole number from 0")
                .replace("expected i32", "expected a whole number");
            field.refuse(problem.chars().filter(|c| !c.is_control()).take(200).collect::<String>())
        })
    }

    pub(crate) fn required_text(&self) -> Read<&'a str> {
        Some(self.text()?).filter(|text| !text.is_empty()).ok_or_else(|| self.refuse("is required"))
    }

    /// One of `words`; the first if none is given.
    pub(crate) fn choice<const N: usize>(&self, words: [&'static str; N]) -> Read<&'static str> {
        let text = self.text()?;
        let word = words.into_iter().find(|word| text.is_empty() || *word == text);
        let known = || format!("must be {} or {}", words[..N - 1].join(", "), words[N - 1]);
        word.ok_or_else(|| self.refuse(known()))
    }

    pub(crate) fn texts(&self) -> Read<Vec<String>> {
        self.items()?.iter().map(|item| item.text().map(Into::into)).collect()
    }

    pub(crate) fn flag(&self) -> Read<bool> {
        match self.value {
            Value::Null => Ok(false),
            value => value.as_bool().ok_or_else(|| self.refuse("must be true or false")),
        }
    }

    pub(crate) fn count(&self) -> Read<Option<u32>> {
        if !self.is_set() {
            return Ok(None);
        }
        let count = self.value.as_u64().and_then(|count| u32::try_from(count).ok());
        count.map(Some).ok_or_else(|| self.refuse("must be a whole number from 0, with no quotes"))
    }

    pub(crate) fn quantity(&self) -> Read<Quantity> {
        match self.value {
            Value::Null => Err(self.refuse("is required")),
            Value::Number(number) => self.check(number.to_string().parse()),
            Value::String(text) => self.check(text.trim().parse()),
            _ => Err(self.refuse("must be a quantity, such as 250m, 2 or 1.5Gi")),
        }
    }

    pub(crate) fn labels(&self) -> Read<Labels> {
        let mut labels = BTreeMap::new();
        for (key, value) in self.entries()? {
            labels.insert(key.into(), value.text()?.into());
        }
        self.check(Labels::parse(labels))
    }
}
