//! Add-ons: manifests, with `${name}` in their strings filled in from the profile.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use berth_kube::objects::text;
use berth_manifest::Object;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::ProfileError;
use super::source::Source;
use super::values::Name;

/// An add-on's finished objects.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, derive_more::Debug)]
// The objects are left out, since they may be Secrets.
#[debug("{name} ({} objects)", objects.len())]
pub(crate) struct Addon {
    pub(crate) name: Name,
    pub(crate) objects: Vec<Value>,
}

/// An add-on in a profile's file. It changes an inherited one of the same name.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an add-on")]
pub(super) struct AddonEntry {
    name: Name,
    enabled: Option<bool>,
    namespace: Option<Name>,
    create_namespace: Option<bool>,
    files: Option<Vec<String>>,
    values: Option<Map<String, Value>>,
}

/// The entries for each add-on, from the first profile to the last.
#[derive(Default)]
pub(super) struct Drafts<'a>(Vec<Vec<Mention<'a>>>);

struct Mention<'a> {
    source: &'a Source,
    index: usize,
    entry: &'a AddonEntry,
}

impl Mention<'_> {
    fn error(&self, keys: &[&str], why: impl fmt::Display) -> ProfileError {
        self.source.error(&[&["addons", &self.index.to_string()], keys].concat(), why)
    }
}

impl<'a> Drafts<'a> {
    pub(super) fn overlay(
        &mut self,
        source: &'a Source,
        entries: &'a [AddonEntry],
    ) -> Result<(), ProfileError> {
        for (index, entry) in entries.iter().enumerate() {
            let mention = Mention { source, index, entry };
            if entries[..index].iter().any(|earlier| earlier.name == entry.name) {
                return Err(mention.error(&["name"], format!("{} is listed twice", entry.name)));
            }
            match self.0.iter_mut().find(|draft| draft[0].entry.name == entry.name) {
                Some(draft) => draft.push(mention),
                None if entry.files.as_ref().is_some_and(|files| !files.is_empty()) => {
                    self.0.push(vec![mention]);
                }
                None => {
                    return Err(mention.error(&[], "an add-on that is not inherited needs files"));
                }
            }
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<Vec<Addon>, ProfileError> {
        let is_on = |draft: &&Vec<Mention>| last(draft, |entry| entry.enabled) != Some(false);
        self.0.iter().filter(is_on).map(|draft| finish(draft)).collect()
    }
}

fn last<'a, T>(draft: &[Mention<'a>], field: impl Fn(&'a AddonEntry) -> Option<T>) -> Option<T> {
    draft.iter().rev().find_map(|mention| field(mention.entry))
}

fn finish(draft: &[Mention]) -> Result<Addon, ProfileError> {
    let namespace = last(draft, |entry| entry.namespace.as_deref()).unwrap_or("default");
    let mut values = Values::default();
    for mention in draft {
        values.given.extend(mention.entry.values.clone().unwrap_or_default());
    }
    values.given.insert("namespace".into(), namespace.into());

    let mut objects = Vec::new();
    if last(draft, |entry| entry.create_namespace) == Some(true) {
        objects.push(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        );
    }
    // Values that were written for files since replaced need not be used.
    let from = draft.iter().rposition(|mention| mention.entry.files.is_some()).unwrap_or(0);
    for (index, name) in draft[from].entry.files.iter().flatten().enumerate() {
        let file = draft[from].source.sibling(name);
        let file =
            file.map_err(|error| draft[from].error(&["files", &index.to_string()], error))?;
        for Object { mut value, .. } in read(&file)? {
            values.fill(&mut value);
            // As `kubectl apply --namespace` would. A kind that has no namespaces ignores it.
            if text(&value["metadata"]["namespace"]).is_empty() && value["kind"] != "Namespace" {
                value["metadata"]["namespace"] = namespace.into();
            }
            objects.push(value);
        }
    }
    for mention in &draft[from..] {
        let mut keys = mention.entry.values.iter().flat_map(Map::keys);
        if let Some(key) = keys.find(|key| *key == "namespace" || !values.used.contains(*key)) {
            return Err(mention.error(&["values", key], "the add-on's files have no such value"));
        }
    }
    Ok(Addon { name: draft[0].entry.name.clone(), objects })
}

fn read(file: &Source) -> Result<Vec<Object>, ProfileError> {
    let refuse = |line: Option<usize>, why: String| {
        ProfileError::new(&file.path, line.map(|line| line as u64), why)
    };
    let mut objects = berth_manifest::objects(&file.text).map_err(|error| {
        let field = error.field.map(|field| format!("{field}: ")).unwrap_or_default();
        refuse(error.line, format!("{field}{}", error.problem))
    })?;
    objects.retain(is_installed);
    match objects.iter().find(|object| object.name.is_empty()) {
        Some(object) => Err(refuse(Some(object.line), format!("the {} needs a name", object.kind))),
        None => Ok(objects),
    }
}

/// `helm template` also prints the hooks that are for a test, a rollback or an uninstall.
fn is_installed(object: &Object) -> bool {
    let hooks = object.value["metadata"]["annotations"]["helm.sh/hook"].as_str();
    hooks.is_none_or(|hooks| hooks.contains("install"))
}

#[derive(Default)]
struct Values {
    given: BTreeMap<String, Value>,
    used: BTreeSet<String>,
}

impl Values {
    /// Works on parsed strings, so a value cannot add YAML. A name that has no value is left, since
    /// scripts in manifests use the same syntax. A null removes the field that it fills.
    fn fill(&mut self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.fill(item)),
            Value::Object(fields) => fields.retain(|_, field| {
                let was_null = field.is_null();
                self.fill(field);
                was_null || !field.is_null()
            }),
            Value::String(template) => *value = self.expand(template),
            _ => {}
        }
    }

    fn expand(&mut self, template: &str) -> Value {
        let mut pieces = template.split("${");
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let found = piece.split_once('}');
            let Some((name, rest, value)) =
                found.and_then(|(name, rest)| Some((name, rest, self.given.get(name)?)))
            else {
                expanded.extend(["${", piece]);
                continue;
            };
            self.used.insert(name.into());
            if template == format!("${{{name}}}") {
                return value.clone();
            }
            expanded += &value.as_str().map_or_else(|| value.to_string(), Into::into);
            expanded += rest;
        }
        expanded.into()
    }
}
