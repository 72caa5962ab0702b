//! Takes objects that were written for another namespace to the environment's.

use std::collections::BTreeSet;

use berth_kube::objects::{items, text};
use berth_kube::system_namespaces::is_infrastructure;
use berth_manifest::Object;
use berth_model::{Namespace, quote};
use serde_json::Value;

use super::roles::is_binding;
use super::stage::pod_spec_path;

fn is_namespace(object: &Object) -> bool {
    (object.group(), &*object.kind) == ("", "Namespace")
}

/// The one namespace that the objects name, if that is not `home`.
fn written_for(objects: &[Object], home: &Namespace) -> Option<String> {
    let mut named = BTreeSet::new();
    for object in objects {
        named.extend(if is_namespace(object) {
            Some(&*object.name)
        } else {
            object.namespace.as_deref()
        });
        let subjects = items(&object.value["subjects"]).filter(|_| is_binding(&object.value));
        named.extend(
            subjects.map(|subject| text(&subject["namespace"])).filter(|it| !it.is_empty()),
        );
    }
    let only = named.pop_first().filter(|only| named.is_empty() && *only != home.as_str())?;
    // A chart that puts only some of its objects in kube-system means it.
    let is_everywhere = objects.iter().all(|it| it.namespace.is_some() || is_namespace(it));
    (is_everywhere || !is_infrastructure(only)).then(|| only.into())
}

/// Also drops the Namespace itself, which Berth makes. Returns what the author should be told.
pub(super) fn relocate(objects: &mut Vec<Object>, home: &Namespace) -> Vec<String> {
    let other = written_for(objects, home);
    let is_home = |name: &str| name == home.as_str() || other.as_deref() == Some(name);
    let moved = other.iter().map(|other| {
        format!(
            "the objects name the namespace {}, and are moved to {home}. Addresses in them are not \
             changed: render them for {home}, or choose the environment's namespace",
            quote(other)
        )
    });
    let mut warnings: Vec<_> = moved.collect();
    for own in objects.extract_if(.., |it| is_namespace(it) && is_home(&it.name)) {
        warnings.push(format!(
            "Namespace {}: not applied, since Berth makes the namespace",
            quote(&own.name)
        ));
    }
    for Object { namespace, value, .. } in objects {
        namespace.take_if(|name| is_home(name));
        if is_binding(value) {
            for subject in value["subjects"].as_array_mut().into_iter().flatten() {
                let is_own =
                    subject["namespace"].as_str().is_none_or(|it| it.is_empty() || is_home(it));
                if is_own && subject["kind"] == "ServiceAccount" {
                    subject["namespace"] = home.as_str().into();
                }
            }
        }
        let affinity =
            pod_spec_path(value).and_then(|pod| value.pointer_mut(&format!("{pod}/affinity")));
        affinity.into_iter().for_each(|affinity| drop_own_namespaces(affinity, &is_home));
    }
    warnings
}

/// A term that names no namespace means its pod's own, and a quota does not take it for reaching out.
fn drop_own_namespaces(value: &mut Value, is_home: &impl Fn(&str) -> bool) {
    match value {
        Value::Array(all) => all.iter_mut().for_each(|item| drop_own_namespaces(item, is_home)),
        Value::Object(fields) if fields.contains_key("topologyKey") => {
            fields.retain(|field, named| {
                field != "namespaces" || !items(named).all(|it| is_home(text(it)))
            });
        }
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| drop_own_namespaces(field, is_home))
        }
        _ => {}
    }
}
