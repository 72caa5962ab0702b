//! Loads profiles: each file is laid over those that it extends.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use berth_kube::objects::{ObjectRef, items, text};
use berth_model::quote;
use serde::Deserialize;
use serde_json::{Value, json};

use super::addon::{AddonEntry, Drafts};
use super::source::{SHIPPED, Source};
use super::values::Name;
use super::{Profile, ProfileError, Settings};
use crate::render::references;

/// The profiles that a cluster can be given.
#[derive(Clone, Debug)]
pub struct Profiles(BTreeMap<String, Profile>);

impl Profiles {
    /// The profile that every other starts from.
    pub const DEFAULT: &str = "default";

    /// The shipped profiles, and one for each `NAME.yaml` in `folder`. A file with the name of a
    /// shipped profile changes that profile. This reads files, so call it at start.
    pub fn load(folder: Option<&Path>) -> Result<Self, ProfileError> {
        let shipped = SHIPPED.into_iter().filter(|(path, _)| !path.contains('/'));
        let own = folder.map(read_folder).transpose()?.unwrap_or_default();
        let layers = shipped.map(Source::shipped).chain(own).map(Layer::parse);
        let layers = layers.collect::<Result<Vec<_>, _>>()?;
        let mut profiles = BTreeMap::new();
        // The operator's file comes later, so it is the one that a shared name ends up with.
        for layer in &layers {
            let mut stack = Vec::new();
            gather(&layers, Self::DEFAULT, &mut Vec::new(), &mut stack)?;
            gather(&layers, &layer.name, &mut Vec::new(), &mut stack)?;
            let top = stack.last().copied().unwrap_or(layer);
            profiles.insert(layer.name.to_string(), resolve(top, &stack)?);
        }
        Ok(Self(profiles))
    }

    pub fn get(&self, name: &str) -> Option<&Profile> {
        self.0.get(name)
    }

    /// All of them, by name.
    pub fn iter(&self) -> impl Iterator<Item = &Profile> {
        self.0.values()
    }
}

fn read_folder(folder: &Path) -> Result<Vec<Source>, ProfileError> {
    let unreadable = |error| ProfileError::new(folder, None, error);
    let mut paths = BTreeMap::new();
    for entry in fs::read_dir(folder).map_err(unreadable)? {
        let path = entry.map_err(unreadable)?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let is_yaml = path.extension().is_some_and(|end| end == "yaml" || end == "yml");
        if is_yaml && !name.starts_with('.') && paths.insert(name, path.clone()).is_some() {
            return Err(ProfileError::new(&path, None, "there is a .yaml and a .yml of this name"));
        }
    }
    let mut sources = paths.values().map(|it| Source::read(it)).collect::<Result<Vec<_>, _>>()?;
    // A ConfigMap has no subfolders, so manifests may lie beside the profile that names them.
    let manifests: BTreeSet<_> = sources.iter().flat_map(files_named_by).collect();
    sources.retain(|source| !manifests.contains(&source.path));
    Ok(sources)
}

fn files_named_by(source: &Source) -> Vec<PathBuf> {
    let json = source.json().unwrap_or_default();
    let files = items(&json["addons"]).flat_map(|addon| items(&addon["files"]));
    files
        .map(|name| source.path.with_file_name(text(name)))
        .filter(|it| *it != source.path)
        .collect()
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields, expecting = "a map of settings")]
struct File {
    extends: Option<Parents>,
    description: Option<String>,
    timeout_seconds: Value,
    cluster_domain: Value,
    build: Value,
    registry: Value,
    nodes: Value,
    addons: Option<Vec<AddonEntry>>,
    obsolete: Option<Vec<ObjectRef>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a profile's name, or a list of them")]
enum Parents {
    One(String),
    Several(Vec<String>),
}

struct Layer {
    name: Name,
    source: Source,
    file: File,
}

impl Layer {
    fn parse(source: Source) -> Result<Self, ProfileError> {
        let stem = source.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let name = Name::try_from(stem)
            .map_err(|why| ProfileError::new(&source.path, None, format!("the name {why}")))?;
        let json = source.json()?;
        // An empty file is more likely a failed copy than a wish to prune all but the default.
        if !json.is_object() {
            return Err(ProfileError::new(&source.path, Some(1), "it holds no map of settings"));
        }
        let file: File = source.typed(&json)?;
        for (index, ObjectRef { kind, .. }) in file.obsolete.iter().flatten().enumerate() {
            // A kind that a cluster lacks is passed over, and so a misspelt one would be.
            if !kind.starts_with(char::is_uppercase)
                || !kind.chars().all(|c| c.is_ascii_alphanumeric())
            {
                let why = format!("{} is not a kind, such as Deployment", quote(kind));
                return Err(source.error(&["obsolete", &index.to_string(), "kind"], why));
            }
        }
        Ok(Self { name, source, file })
    }

    fn parents(&self) -> &[String] {
        match &self.file.extends {
            None => &[],
            Some(Parents::One(name)) => std::slice::from_ref(name),
            Some(Parents::Several(names)) => names,
        }
    }

    fn settings(&self) -> Value {
        let File { timeout_seconds, cluster_domain, build, registry, nodes, .. } = &self.file;
        let all = [
            ("timeoutSeconds", timeout_seconds),
            ("clusterDomain", cluster_domain),
            ("build", build),
            ("registry", registry),
            ("nodes", nodes),
        ];
        let given = all.into_iter().filter(|(_, value)| !value.is_null());
        given.map(|(key, value)| (key, value.clone())).collect()
    }
}

/// Adds a profile's layers to `stack`, each once, after those that it extends.
fn gather<'a>(
    layers: &'a [Layer],
    name: &'a str,
    descendants: &mut Vec<&'a str>,
    stack: &mut Vec<&'a Layer>,
) -> Result<(), ProfileError> {
    descendants.push(name);
    for layer in layers.iter().filter(|layer| *layer.name == *name) {
        if stack.iter().any(|known| std::ptr::eq(*known, layer)) {
            continue;
        }
        // Every profile extends the default already, and a shipped one of its own name.
        let is_implied = |parent: &str| {
            parent == Profiles::DEFAULT
                || parent == name && stack.iter().any(|known| known.name == layer.name)
        };
        let parents: Vec<_> = layer.parents().iter().filter(|parent| !is_implied(parent)).collect();
        for parent in parents {
            let refuse = |why| Err(layer.source.error(&["extends"], why));
            if descendants.contains(&parent.as_str()) {
                return refuse(format!("{parent} would extend itself"));
            }
            if layers.iter().all(|known| *known.name != **parent) {
                return refuse(format!("there is no profile named {parent}"));
            }
            gather(layers, parent, descendants, stack)?;
        }
        stack.push(layer);
    }
    descendants.pop();
    Ok(())
}

fn resolve(top: &Layer, stack: &[&Layer]) -> Result<Profile, ProfileError> {
    let (mut merged, mut addons, mut obsolete) = (json!({}), Drafts::default(), Vec::new());
    for layer in stack {
        let Layer { source, file, .. } = layer;
        overlay(&mut merged, layer.settings());
        // After each layer, so that a fault is laid at the file that brought it.
        source.typed::<Settings>(&merged)?;
        addons.overlay(source, file.addons.as_deref().unwrap_or_default())?;
        obsolete.extend(file.obsolete.iter().flatten().cloned());
    }
    let own = stack.iter().rev().filter(|layer| layer.name == top.name);
    let profile = Profile {
        name: top.name.clone(),
        description: own
            .filter_map(|layer| layer.file.description.clone())
            .next()
            .unwrap_or_default(),
        settings: top.source.typed(&merged)?,
        addons: addons.finish()?,
        obsolete,
    };
    refuse_duplicates(&profile, top)?;
    Ok(profile)
}

/// Maps are merged key by key, and a section left empty changes nothing.
fn overlay(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                overlay(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Object(_), Value::Null) => {}
        (base, over) => *base = over,
    }
}

/// Two objects of one name would overwrite each other on every run.
fn refuse_duplicates(profile: &Profile, top: &Layer) -> Result<(), ProfileError> {
    let mut seen = BTreeSet::new();
    for mut object in references(profile) {
        object.namespace.take_if(|_| object.kind == "Namespace");
        if !seen.insert(object.clone()) {
            let keys = keys_of(&top.settings(), &object.name).unwrap_or(vec!["addons".into()]);
            return Err(top.source.error(&keys, format!("the profile has {object} twice")));
        }
    }
    Ok(())
}

fn keys_of(settings: &Value, name: &str) -> Option<Vec<String>> {
    let Value::Object(fields) = settings else { return (settings == name).then(Vec::new) };
    fields.iter().find_map(|(key, value)| Some([vec![key.clone()], keys_of(value, name)?].concat()))
}
