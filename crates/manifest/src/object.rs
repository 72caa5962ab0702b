//! Finds the Kubernetes objects in a text, lists flattened.

use serde_json::Value;

use crate::field::{Field, Lines, Origin, Read};
use crate::{ManifestError, yaml};

/// The longest text that is read.
pub const MAX_BYTES: usize = 4 << 20;

/// One Kubernetes object, as kubectl would send it.
#[derive(Clone, derive_more::Debug)]
// The value is left out, because it may be a Secret's.
#[debug("{kind}/{name} (document {document}, line {line})")]
pub struct Object {
    /// All of it. An item of a typed list is given the `apiVersion` and `kind` that it lacks.
    pub value: Value,
    /// Such as `apps/v1`.
    pub api_version: String,
    /// Such as `Deployment`.
    pub kind: String,
    /// Empty if it has none, as with `generateName`.
    pub name: String,
    pub namespace: Option<String>,
    /// Which document holds it, from 1. Empty documents count.
    pub document: usize,
    /// Its first line in the whole text, from 1.
    pub line: usize,
    origin: Origin,
}

impl Object {
    /// Its API group, which is empty for the core one.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// `helm template` prints a chart's tests and its delete and rollback hooks with the rest.
    pub fn is_idle_hook(&self) -> bool {
        let hooks = self.value["metadata"]["annotations"]["helm.sh/hook"].as_str();
        hooks.is_some_and(|hooks| !hooks.contains("install") && !hooks.contains("upgrade"))
    }

    pub(crate) fn root(&self) -> Field<'_> {
        Field::root(&self.value, &self.origin)
    }

    /// Its name, or what its name will start with.
    pub(crate) fn stem(&self) -> &str {
        match self.value["metadata"]["generateName"].as_str() {
            Some(prefix) if self.name.is_empty() => prefix.trim_end_matches('-'),
            _ => &self.name,
        }
    }
}

/// Every object in YAML or JSON, in order, as `kubectl apply -f` reads them. A text with none is
/// refused.
pub fn objects(text: &str) -> Result<Vec<Object>, ManifestError> {
    if text.len() > MAX_BYTES {
        let length = text.len();
        return Err(ManifestError::whole(format_args!("is {length} bytes; the limit is 4 MiB")));
    }
    let mut objects = Vec::new();
    for document in yaml::documents(text.trim_start_matches('\u{feff}'))? {
        let origin = Origin { document: document.number, within: vec![], lines: document.lines };
        flatten(document.value, origin, &mut objects)?;
    }
    if objects.is_empty() {
        return Err(ManifestError::whole("holds no Kubernetes object"));
    }
    Ok(objects)
}

fn flatten(value: Value, origin: Origin, objects: &mut Vec<Object>) -> Read<()> {
    let root = Field::root(&value, &origin);
    if !value.is_object() {
        return Err(root.refuse("is not a Kubernetes object: it needs an apiVersion and a kind"));
    }
    let identifier = |field: Field<'_>, text: &str| match text.len() {
        ..=317 => Ok(text.to_owned()),
        _ => Err(field.refuse("is too long")),
    };
    let required = |path| root.get(path).and_then(|f| identifier(f.clone(), f.required_text()?));
    let optional = |path| root.get(path).and_then(|f| identifier(f.clone(), f.text()?));
    let kind = required("kind")?;
    // kubectl goes by the items, not the name: a custom kind such as AccessList is no list.
    let is_list = kind == "List" || value.get("items").is_some_and(|v| v.is_array() || v.is_null());
    let api_version = if kind == "List" { optional("apiVersion") } else { required("apiVersion") }?;
    let (name, namespace) = (optional("metadata.name")?, optional("metadata.namespace")?);
    let namespace = Some(namespace).filter(|namespace| !namespace.is_empty());
    let (document, line) = (origin.document, origin.lines.line);
    let object = Object { value, api_version, kind, name, namespace, document, line, origin };
    if is_list {
        return flatten_list(object, objects);
    }
    objects.push(object);
    Ok(())
}

fn flatten_list(mut list: Object, objects: &mut Vec<Object>) -> Read<()> {
    let items = match list.value.get_mut("items").map(Value::take) {
        None | Some(Value::Null) => return Ok(()),
        Some(Value::Array(items)) => items,
        Some(_) => return Err(list.root().get("items")?.refuse("must be a list")),
    };
    let item_kind = list.kind.strip_suffix("List").filter(|kind| !kind.is_empty());
    let Origin { document, within, lines } = list.origin;
    let written = lines.entries.into_iter().rfind(|(key, _)| &**key == "items");
    let mut written = written.into_iter().flat_map(|(_, lines)| lines.items);
    for (index, mut item) in items.into_iter().enumerate() {
        if let (Some(kind), Some(fields)) = (item_kind, item.as_object_mut()) {
            fields.entry("kind").or_insert_with(|| kind.into());
            fields.entry("apiVersion").or_insert_with(|| list.api_version.as_str().into());
        }
        let lines = written.next().unwrap_or_else(|| Lines::at(list.line));
        let within = [&within[..], &[index]].concat();
        flatten(item, Origin { document, within, lines }, objects)?;
    }
    Ok(())
}
