//! Finds the Kubernetes objects in a text, lists flattened.

use berth_model::objects::group_of;
use serde_json::Value;

use crate::field::{Field, Origin, Read};
use crate::node::Node;
use crate::{ManifestError, yaml};

/// The longest text whose demand is read.
pub const MAX_BYTES: usize = 16 << 20;
/// The longest text that [`objects`] reads.
const MAX_APPLIED_BYTES: usize = 4 << 20;
/// As a `Value`, each takes 600 bytes or more. 4 MiB of real manifests has about 70,000.
const MAX_APPLIED_MAPPINGS: usize = 250_000;

/// An item of a list can be three bytes long.
const MAX_OBJECTS: usize = 200_000;

/// An object as it was written.
pub(crate) type Source = Object<Node>;

/// One Kubernetes object, as kubectl would send it.
#[derive(Clone, derive_more::Debug)]
// The value is left out, because it may be a Secret's.
#[debug("{kind}/{name} (document {document}, line {line})")]
pub struct Object<V = Value> {
    /// All of it. An item of a typed list is given the `apiVersion` and `kind` that it lacks.
    pub value: V,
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
    is_idle_hook: bool,
    origin: Origin,
}

impl<V> Object<V> {
    /// Its API group, which is empty for the core one.
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// `helm template` prints a chart's tests and its delete and rollback hooks with the rest.
    pub fn is_idle_hook(&self) -> bool {
        self.is_idle_hook
    }
}

impl Source {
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

    /// As `Kind/name`, for a message.
    pub(crate) fn title(&self) -> String {
        let title = format!("{}/{}", self.kind, self.stem());
        title.chars().filter(|c| !c.is_control()).take(80).collect()
    }

    /// One that names no namespace is in the request's, which may be any.
    pub(crate) fn may_be_beside(&self, other: &Self) -> bool {
        self.namespace.as_ref().zip(other.namespace.as_ref()).is_none_or(|(a, b)| a == b)
    }

    fn into_json(self) -> Object {
        let Self { api_version, kind, name, namespace, document, line, is_idle_hook, .. } = self;
        let (value, origin) = (serde_json::json!(self.value), self.origin);
        Object { value, api_version, kind, name, namespace, document, line, is_idle_hook, origin }
    }
}

/// Every object in YAML or JSON, in order, as `kubectl apply -f` reads them. A text with none is
/// refused.
pub fn objects(text: &str) -> Result<Vec<Object>, ManifestError> {
    let objects = sources(text, MAX_APPLIED_BYTES)?;
    if objects.iter().map(|it| it.value.mappings()).sum::<usize>() > MAX_APPLIED_MAPPINGS {
        let problem = format_args!("has over {MAX_APPLIED_MAPPINGS} mappings");
        return Err(ManifestError::whole(problem));
    }
    Ok(objects.into_iter().map(Source::into_json).collect())
}

pub(crate) fn sources(text: &str, max_bytes: usize) -> Result<Vec<Source>, ManifestError> {
    if text.len() > max_bytes {
        let (length, limit) = (text.len(), max_bytes >> 20);
        let problem = format_args!("is {length} bytes; the limit is {limit} MiB");
        return Err(ManifestError::whole(problem));
    }
    let mut objects = Vec::new();
    for document in yaml::documents(text.trim_start_matches('\u{feff}'))? {
        flatten(
            document.value,
            Origin { document: document.number, within: vec![] },
            &mut objects,
        )?;
    }
    if objects.is_empty() {
        return Err(ManifestError::whole("holds no Kubernetes object"));
    }
    Ok(objects)
}

fn flatten(value: Node, origin: Origin, objects: &mut Vec<Source>) -> Read<()> {
    let root = Field::root(&value, &origin);
    if !value.is_map() {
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
    let is_list = kind == "List" || value.get("items").is_some_and(|v| v.is_list() || v.is_null());
    let api_version = if kind == "List" { optional("apiVersion") } else { required("apiVersion") }?;
    let (name, namespace) = (optional("metadata.name")?, optional("metadata.namespace")?);
    let namespace = Some(namespace).filter(|namespace| !namespace.is_empty());
    let hooks = value["metadata"]["annotations"]["helm.sh/hook"].as_str();
    let is_idle_hook = hooks.is_some_and(|it| !it.contains("install") && !it.contains("upgrade"));
    let (document, line) = (origin.document, value.line);
    let object =
        Object { value, api_version, kind, name, namespace, document, line, is_idle_hook, origin };
    if is_list {
        return flatten_list(&object, objects);
    }
    if objects.len() == MAX_OBJECTS {
        return Err(object
            .root()
            .refuse(format_args!("is over the limit of {MAX_OBJECTS} objects")));
    }
    objects.push(object);
    Ok(())
}

fn flatten_list(list: &Source, objects: &mut Vec<Source>) -> Read<()> {
    let items = list.root().get("items")?;
    if items.is_set() && !items.value.is_list() {
        return Err(items.refuse("must be a list"));
    }
    let item_kind = list.kind.strip_suffix("List").filter(|kind| !kind.is_empty());
    for (index, mut item) in items.value.items().iter().cloned().enumerate() {
        if let Some(kind) = item_kind.filter(|_| item.is_map()) {
            for (key, value) in [("kind", kind), ("apiVersion", &list.api_version)] {
                if item.get(key).is_none() {
                    item = item.with(key, value);
                }
            }
        }
        let within = [&list.origin.within[..], &[index]].concat();
        flatten(item, Origin { document: list.document, within }, objects)?;
    }
    Ok(())
}
