//! One revision's objects, checked and ready to be applied to the environment's namespace.

use std::collections::{BTreeMap, BTreeSet};

use berth_kube::objects::{DynamicObject, ObjectExt, ObjectRef, ResourceExt, items, text};
use berth_manifest::{ManifestError, Object};
use berth_model::{Bytes, EnvironmentName, Namespace, Quantity, quote};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::{Value, json};

use super::confinement::violation;
use super::correction::{correct, map_in, quantity};
use super::managed_namespace::ENVIRONMENT_LABEL;
use super::stage::{STAGE_ANNOTATION, Wave, kind_of, pod_spec_path};

const MAX_OBJECTS: usize = 1000;
const MAX_WARNINGS: usize = 20;
const CLAIM: (&str, &str) = ("", "PersistentVolumeClaim");
const CLAIM_SIZE: &str = "/spec/resources/requests/storage";

/// An environment's objects. They hold Secrets, so this has no `Debug`.
#[derive(Clone)]
pub struct Manifests {
    objects: Vec<Value>,
    /// Claims in the namespace that the objects do not name. They stay, and so take storage.
    other_claims: Vec<Value>,
}

/// What tells an object from the others in its namespace, at whichever version.
fn identity(object: &Value) -> (&str, &str, &str) {
    let (group, kind) = kind_of(object);
    (group, kind, text(&object["metadata"]["name"]))
}

fn is_claim(object: &Value) -> bool {
    kind_of(object) == CLAIM
}

fn has_controller(object: &Value) -> bool {
    items(&object["metadata"]["ownerReferences"]).any(|owner| owner["controller"] == true)
}

fn title(object: &Object) -> String {
    format!("{} {}", object.kind.escape_debug(), quote(&object.name))
}

fn prepare(
    object: &Object,
    name: &EnvironmentName,
    namespace: &Namespace,
) -> Result<(Value, Vec<String>), String> {
    if let Some(problem) = violation(object, namespace) {
        return Err(problem);
    }
    if object.name.is_empty() {
        return Err("needs a metadata.name, by which the next deploy knows it".into());
    }
    Wave::chosen(&object.value)
        .map_err(|problem| format!("has a {STAGE_ANNOTATION} that {problem}"))?;
    let mut value = object.value.clone();
    let remarks = correct(&mut value)?;
    let metadata = &mut value["metadata"];
    metadata["namespace"] = namespace.as_str().into();
    let labels = map_in(metadata, "labels").ok_or("needs a map as its labels")?;
    labels.insert(ENVIRONMENT_LABEL.into(), name.as_str().into());
    if !matches!(metadata["annotations"], Value::Null | Value::Object(_)) {
        return Err("needs a map as its annotations".into());
    }
    Ok((value, remarks))
}

impl Manifests {
    /// Reads text as `kubectl apply -f` does. What is corrected or left out adds to `warnings`.
    pub fn read(
        text: &str,
        name: &EnvironmentName,
        namespace: &Namespace,
        warnings: &mut Vec<String>,
    ) -> Result<Self, ManifestError> {
        let (mut objects, mut places, mut said) = (Vec::new(), BTreeMap::new(), Vec::new());
        for object in &berth_manifest::objects(text)? {
            let refuse = |problem| ManifestError {
                document: Some(object.document),
                line: Some(object.line),
                field: None,
                problem: format!("{} {problem}", title(object)),
            };
            if object.is_idle_hook() || has_controller(&object.value) {
                let why = if object.is_idle_hook() {
                    "no install runs this hook"
                } else {
                    "its owner makes it"
                };
                said.push(format!("{}: not applied, since {why}", title(object)));
                continue;
            }
            let (value, remarks) = prepare(object, name, namespace).map_err(refuse)?;
            said.extend(remarks.iter().map(|remark| format!("{}: {remark}", title(object))));
            let key = (object.group().to_owned(), object.kind.clone(), object.name.clone());
            let next = places.len();
            match objects.get_mut(*places.entry(key).or_insert(next)) {
                Some(earlier) => *earlier = value,
                None if places.len() > MAX_OBJECTS => {
                    return Err(refuse(format!("is over the limit of {MAX_OBJECTS} objects")));
                }
                None => objects.push(value),
            }
        }
        let unsaid = said.drain(MAX_WARNINGS.min(said.len())..).count();
        warnings.extend(said);
        warnings.extend((unsaid > 0).then(|| format!("{unsaid} more such warnings are left out")));
        // A token's Secret is deleted at once if its account does not exist.
        objects.sort_by_key(|object| object["kind"] != "ServiceAccount");
        Ok(Self { objects, other_claims: Vec::new() })
    }

    /// Allows for the claims that exist: none goes, and none shrinks. Returns warnings.
    pub(super) fn keep_claims(&mut self, claims: Vec<PersistentVolumeClaim>) -> Vec<String> {
        let size = |claim: &Value| claim.pointer(CLAIM_SIZE).and_then(quantity).map(|q| q.bytes());
        let mut warnings = Vec::new();
        self.other_claims.clear();
        for live in claims.into_iter().filter(|claim| !claim.is_terminating()) {
            let (name, spec) = (live.name_any(), live.spec.clone().unwrap_or_default());
            let request = spec.resources.and_then(|it| it.requests?.get("storage")?.0.parse().ok());
            let kept = request.map_or(Bytes(0), Quantity::bytes);
            match self.objects.iter_mut().find(|it| identity(it) == (CLAIM.0, CLAIM.1, &name)) {
                Some(given) if size(given).is_some_and(|given| given < kept) => {
                    given
                        .pointer_mut(CLAIM_SIZE)
                        .into_iter()
                        .for_each(|s| *s = kept.to_string().into());
                    warnings
                        .push(format!("the claim {name} stays at {kept}: a volume cannot shrink"));
                }
                Some(_) => {}
                // An ephemeral volume goes with its pod.
                None if live.controller().is_some_and(|owner| owner.kind == "Pod") => {}
                None => self.other_claims.push(json!({
                    "apiVersion": "v1",
                    "kind": CLAIM.1,
                    "metadata": {"name": name, "namespace": live.namespace()},
                    "spec": {
                        "accessModes": spec.access_modes,
                        "resources": {"requests": {"storage": kept.to_string()}},
                    },
                })),
            }
        }
        warnings
    }

    /// Manifests for the ledger to derive the demand from. They hold no Secret.
    pub fn demand(&self) -> String {
        let shown = self.objects.iter().chain(&self.other_claims).map(|object| {
            // Outside the core group, a spec may be an autoscaler's or an operator's.
            let has_spec = !kind_of(object).0.is_empty() && object["spec"].is_object();
            if has_spec || pod_spec_path(object).is_some() || is_claim(object) {
                return object.clone();
            }
            let metadata = json!({"name": object["metadata"]["name"]});
            let (version, kind) = (&object["apiVersion"], &object["kind"]);
            json!({"apiVersion": version, "kind": kind, "metadata": metadata})
        });
        json!({"apiVersion": "v1", "kind": "List", "items": shown.collect::<Vec<_>>()}).to_string()
    }

    pub(super) fn objects(&self) -> &[Value] {
        &self.objects
    }

    pub(super) fn of_wave(&self, wave: Wave) -> Vec<&Value> {
        self.objects.iter().filter(|object| Wave::of(object) == wave).collect()
    }

    pub(super) fn has(&self, live: &DynamicObject) -> bool {
        let live = ObjectRef::of_live(live);
        self.objects.iter().any(|object| identity(object) == (live.group(), &live.kind, &live.name))
    }

    /// Each API version and kind.
    pub(super) fn kinds(&self) -> BTreeSet<(String, String)> {
        let kind =
            |object: &Value| (text(&object["apiVersion"]).into(), text(&object["kind"]).into());
        self.objects.iter().map(kind).collect()
    }
}

#[cfg(test)]
mod tests;
