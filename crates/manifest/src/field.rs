//! A value inside a document that knows its own path and line, so that a refusal can name them.

use std::collections::BTreeMap;
use std::fmt::Display;

use berth_model::demand::Portion;
use berth_model::{Labels, Quantity, check_count, quote};
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_path_to_error::Segment;

use crate::ManifestError;
use crate::node::{Content, Node};

/// Of any list of rules, since each is tried against every node or every component.
const MAX_RULES: usize = 64;
/// Of any other list that is read, since each item gets a path of its own.
const MAX_ITEMS: usize = 20_000;

pub(crate) type Read<T> = Result<T, ManifestError>;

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
#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    pub(crate) document: usize,
    /// Its index in each list that it is inside.
    pub(crate) within: Vec<usize>,
}

/// A missing field reads as null, and null as empty, as they do to an API server.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    pub(crate) value: &'a Node,
    origin: &'a Origin,
    path: Vec<Step<'a>>,
    /// A value that was not written has that of the nearest parent that was.
    line: usize,
}

impl<'a> Field<'a> {
    pub(crate) fn root(value: &'a Node, origin: &'a Origin) -> Self {
        Self { value, origin, path: Vec::new(), line: value.line }
    }

    pub(crate) fn refuse(&self, problem: impl Display) -> ManifestError {
        let lists = self.origin.within.iter().flat_map(|i| [Step::Key("items"), Step::Index(*i)]);
        let path = path_text(lists.chain(self.path.iter().copied()));
        ManifestError::at(self.origin.document, self.line, &path, problem)
    }

    pub(crate) fn check<T>(&self, result: Result<T, impl Display>) -> Read<T> {
        result.map_err(|problem| self.refuse(problem))
    }

    pub(crate) fn child(&self, step: Step<'a>, value: &'a Node) -> Self {
        let line = if value.line > 0 { value.line } else { self.line };
        Self { value, origin: self.origin, path: [&self.path[..], &[step]].concat(), line }
    }

    /// The field at a dotted path.
    pub(crate) fn get(&self, path: &'a str) -> Read<Self> {
        let mut field = self.clone();
        for key in path.split('.') {
            field = field.entry(key)?;
        }
        Ok(field)
    }

    /// The field of a key that may have dots.
    pub(crate) fn entry(&self, key: &'a str) -> Read<Self> {
        if self.is_set() && !self.value.is_map() {
            return Err(self.refuse("must be a mapping"));
        }
        Ok(self.child(Step::Key(key), &self.value[key]))
    }

    pub(crate) fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    pub(crate) fn items(&self) -> Read<Vec<Self>> {
        self.at_most(MAX_ITEMS)
    }

    fn at_most(&self, limit: usize) -> Read<Vec<Self>> {
        if self.is_set() && !self.value.is_list() {
            return Err(self.refuse("must be a list"));
        }
        let items = self.value.items();
        self.check(check_count(items.len(), limit))?;
        Ok(items.iter().enumerate().map(|(i, v)| self.child(Step::Index(i), v)).collect())
    }

    /// The items of a list that must stay short.
    pub(crate) fn rules(&self) -> Read<Vec<Self>> {
        self.at_most(MAX_RULES)
    }

    pub(crate) fn entries(&self) -> Read<Vec<(&'a str, Self)>> {
        if self.is_set() && !self.value.is_map() {
            return Err(self.refuse("must be a mapping"));
        }
        let entries = self.value.entries();
        self.check(check_count(entries.len(), MAX_RULES))?;
        Ok(entries.iter().map(|(k, v)| (&**k, self.child(Step::Key(k), v))).collect())
    }

    pub(crate) fn text(&self) -> Read<&'a str> {
        match &self.value.content {
            Content::Null => Ok(""),
            Content::Text(text) => Ok(text),
            Content::Bool(_) | Content::Number(_) => {
                Err(self.refuse("must be text: put it in quotes"))
            }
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
        let json = serde_json::to_vec(&WithoutNulls(self.value)).unwrap_or_default();
        let json = if self.is_set() { &json[..] } else { b"{}" };
        let mut from = serde_json::Deserializer::from_slice(json);
        serde_path_to_error::deserialize(&mut from).map_err(|error| {
            let mut field = self.clone();
            for segment in error.path() {
                let step = match segment {
                    Segment::Seq { index } => {
                        field.value.items().get(*index).map(|item| (Step::Index(*index), item))
                    }
                    Segment::Map { key } => {
                        let entry = field.value.entries().iter().find(|it| *it.0 == **key);
                        entry.map(|(key, value)| (Step::Key(key), value))
                    }
                    _ => None,
                };
                let Some((step, value)) = step else { break };
                field = field.child(step, value);
            }
            let said = error.inner().to_string();
            let problem = (said.rsplit_once(" at line ").map_or(&*said, |(problem, _)| problem))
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
        let flag = self.value.as_bool().or((!self.is_set()).then_some(false));
        flag.ok_or_else(|| self.refuse("must be true or false"))
    }

    pub(crate) fn count(&self) -> Read<Option<u32>> {
        if !self.is_set() {
            return Ok(None);
        }
        let count = self.value.as_number().and_then(|count| u32::try_from(count.as_u64()?).ok());
        count.map(Some).ok_or_else(|| self.refuse("must be a whole number from 0, with no quotes"))
    }

    /// A count, or a percentage of a workload's replicas.
    pub(crate) fn portion(&self) -> Read<Option<Portion>> {
        let Some(text) = self.value.as_str() else { return Ok(self.count()?.map(Portion::Count)) };
        let percent = text.strip_suffix('%').and_then(|number| number.parse().ok());
        let percent = percent.ok_or_else(|| self.refuse("must be a number or a percentage"))?;
        Ok(Some(Portion::Percent(percent)))
    }

    pub(crate) fn quantity(&self) -> Read<Quantity> {
        match &self.value.content {
            Content::Null => Err(self.refuse("is required")),
            Content::Number(number) => self.check(number.to_string().parse()),
            Content::Text(text) => self.check(text.trim().parse()),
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

struct WithoutNulls<'a>(&'a Node);

impl Serialize for WithoutNulls<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match &self.0.content {
            Content::List(items) => to.collect_seq(items.iter().map(WithoutNulls)),
            Content::Map(entries) => {
                let set = entries.iter().filter(|(_, value)| !value.is_null());
                to.collect_map(set.map(|(key, value)| (key, WithoutNulls(value))))
            }
            _ => self.0.serialize(to),
        }
    }
}
