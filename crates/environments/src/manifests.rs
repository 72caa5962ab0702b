//! One revision's objects, checked and ready to be applied to the environment's namespace.

use std::collections::{BTreeMap, BTreeSet};

use berth_kube::objects::{DynamicObject, ObjectRef, ResourceExt, items, text};
use berth_manifest::{Autoscaled, ManifestError, Object};
use berth_model::budget::Ceilings;
use berth_model::environment::{AppliedKinds, ENVIRONMENT_LABEL};
use berth_model::{Bytes, EnvironmentName, Namespace, Quantity, quote};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::{Value, json};

use super::correction::{correct, map_in, quantity};
use super::hooks::{Hook, Occasion, Phase};
use super::relocation::relocate;
use super::roles::MAX_RIGHTS;
use super::scaling::{Scaling, is_autoscaler};
use super::stage::{STAGE_ANNOTATION, Wave, is_run_once, kind_of, pod_spec_path, rank};
use super::{Policy, confinement, roles};

const MAX_OBJECTS: usize = 1000;
const MAX_WARNINGS: usize = 20;
const CLAIM: (&str, &str) = ("", "PersistentVolumeClaim");
const CLAIM_SIZE: &str = "/spec/resources/requests/storage";

/// An environment's objects. They hold Secrets, so this has no `Debug`.
#[derive(Clone)]
pub struct Manifests {
    /// All but the hooks.
    objects: Vec<Value>,
    /// In the order in which they run.
    hooks: Vec<Hook>,
    /// With none, no hook runs.
    occasion: Option<Occasion>,
    autoscaled: Vec<Autoscaled>,
    /// Claims in the namespace that the objects do not name. They stay, and so take storage.
    other_claims: Vec<Value>,
}

/// What tells an object from the others in its namespace, at whichever version.
pub(super) fn identity(object: &Value) -> (&str, &str, &str) {
    let (group, kind) = kind_of(object);
    (group, kind, text(&object["metadata"]["name"]))
}

pub(super) fn is_claim(object: &Value) -> bool {
    kind_of(object) == CLAIM
}

fn has_controller(object: &Value) -> bool {
    items(&object["metadata"]["ownerReferences"]).any(|owner| owner["controller"] == true)
}

fn title(object: &Object) -> String {
    format!("{} {}", object.kind.escape_debug(), quote(&object.name))
}

/// Whether a Service has a load balancer or node ports, which a tenant's quota may limit.
pub(super) fn is_exposed(spec: &Value) -> bool {
    matches!(text(&spec["type"]), "LoadBalancer" | "NodePort")
}

fn is_same(object: &Value, live: &ObjectRef) -> bool {
    identity(object) == (live.group(), &live.kind, &live.name)
}

fn kind_and_version(object: &Value) -> (String, String) {
    (text(&object["apiVersion"]).into(), text(&object["kind"]).into())
}

fn prepare(
    object: &Object,
    name: &EnvironmentName,
    namespace: &Namespace,
) -> Result<(Value, Vec<String>), String> {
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
    /// Reads text as `kubectl apply -f` does. What is corrected or left out adds to `warnings`. A
    /// revision that runs already is read with no `policy`, which may have changed since.
    pub fn read(
        text: &str,
        (name, namespace): (&EnvironmentName, &Namespace),
        policy: Option<&Policy>,
        warnings: &mut Vec<String>,
    ) -> Result<Self, ManifestError> {
        let mut given = berth_manifest::objects(text)?;
        let skipped = given.extract_if(.., |it| it.is_idle_hook() || has_controller(&it.value));
        let skipped: Vec<_> = skipped
            .map(|it| match it.is_idle_hook() {
                true => format!("{}: not applied, since no install runs this hook", title(&it)),
                false => format!("{}: not applied, since its owner makes it", title(&it)),
            })
            .collect();
        let mut said = relocate(&mut given, namespace);
        let own_roles: BTreeSet<_> =
            given.iter().filter(|it| roles::is_role(&it.value)).map(|it| &*it.name).collect();
        let (mut all, mut places, mut rights) = (Vec::new(), BTreeMap::new(), 0_usize);
        for object in &given {
            let refuse = |problem| ManifestError {
                document: Some(object.document),
                line: Some(object.line),
                field: None,
                problem: format!("{} {problem}", title(object)),
            };
            rights = rights.saturating_add(roles::rights_in(&object.value));
            if rights > MAX_RIGHTS {
                return Err(refuse(format!(
                    "is over the limit of {MAX_RIGHTS} rights in all Roles"
                )));
            }
            let violation = confinement::violation(object, namespace)
                .or_else(|| roles::violation(&object.value, &own_roles, namespace))
                .or_else(|| policy?.violation(&object.value));
            let prepared = violation.map_or_else(|| prepare(object, name, namespace), Err);
            let (value, remarks) = prepared.map_err(refuse)?;
            said.extend(remarks.iter().map(|remark| format!("{}: {remark}", title(object))));
            // Charts do give a hook the name of an object that comes later.
            let (read, next) = (Hook::of(value), places.len());
            let key =
                (object.group(), &object.kind, &object.name, read.as_ref().ok().map(Hook::events));
            match all.get_mut(*places.entry(key).or_insert(next)) {
                Some(earlier) => *earlier = read,
                None if places.len() > MAX_OBJECTS => {
                    return Err(refuse(format!("is over the limit of {MAX_OBJECTS} objects")));
                }
                None => all.push(read),
            }
        }
        said.extend(skipped);
        let unsaid = said.drain(MAX_WARNINGS.min(said.len())..).count();
        warnings.extend(said);
        warnings.extend((unsaid > 0).then(|| format!("{unsaid} more such warnings are left out")));

        let (mut objects, mut hooks) = (Vec::new(), Vec::new());
        for read in all {
            match read {
                Ok(hook) => hooks.push(hook),
                Err(object) => objects.push(object),
            }
        }
        objects.sort_by_key(rank);
        hooks.sort_by_cached_key(Hook::order);
        let has_autoscaler = given.iter().any(|it| is_autoscaler(&it.api_version, &it.kind));
        let autoscaled =
            if has_autoscaler { berth_manifest::autoscaled(text)? } else { Vec::new() };
        Ok(Self { objects, hooks, occasion: None, autoscaled, other_claims: Vec::new() })
    }

    /// With the hooks that run on this occasion.
    #[must_use]
    pub fn on(self, occasion: Option<Occasion>) -> Self {
        Self { occasion, ..self }
    }

    /// Allows for the claims that exist: none goes, and none shrinks. Returns warnings.
    pub fn keep_claims(&mut self, claims: Vec<PersistentVolumeClaim>) -> Vec<String> {
        let size = |claim: &Value| claim.pointer(CLAIM_SIZE).and_then(quantity).map(|q| q.bytes());
        let mut warnings = Vec::new();
        self.other_claims.clear();
        for live in claims {
            let (name, spec) = (live.name_any(), live.spec.clone().unwrap_or_default());
            let request = spec.resources.and_then(|it| it.requests?.get("storage")?.0.parse().ok());
            let kept = request.map_or(Bytes(0), Quantity::bytes);
            let hooks =
                self.hooks.iter_mut().filter(|hook| hook.is_lasting()).map(|hook| &mut hook.0);
            match self
                .objects
                .iter_mut()
                .chain(hooks)
                .find(|it| identity(it) == (CLAIM.0, CLAIM.1, &name))
            {
                Some(given) if size(given).is_some_and(|given| given < kept) => {
                    given
                        .pointer_mut(CLAIM_SIZE)
                        .into_iter()
                        .for_each(|s| *s = kept.to_string().into());
                    warnings
                        .push(format!("the claim {name} stays at {kept}: a volume cannot shrink"));
                }
                Some(_) => {}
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
        let mut seen = BTreeSet::new();
        let distinct =
            self.applied().chain(&self.other_claims).filter(|it| seen.insert(identity(it)));
        let shown = distinct.map(|object| {
            // Outside the core group, a spec may be an autoscaler's or an operator's.
            let has_spec = !kind_of(object).0.is_empty() && object["spec"].is_object();
            if has_spec || pod_spec_path(object).is_some() || is_claim(object) {
                return object.clone();
            }
            let metadata = json!({"name": object["metadata"]["name"]});
            let (version, kind) = (&object["apiVersion"], &object["kind"]);
            let mut shown = json!({"apiVersion": version, "kind": kind, "metadata": metadata});
            if kind == "Service" && is_exposed(&object["spec"]) {
                shown["spec"] = object["spec"].clone();
            }
            shown
        });
        json!({"apiVersion": "v1", "kind": "List", "items": shown.collect::<Vec<_>>()}).to_string()
    }

    pub(super) fn objects(&self) -> &[Value] {
        &self.objects
    }

    pub(super) fn of_wave(&self, wave: Wave) -> Vec<&Value> {
        self.objects.iter().filter(|object| Wave::of(object) == wave).collect()
    }

    pub(super) fn hooks(&self, phase: Phase) -> impl Iterator<Item = &Hook> {
        self.hooks
            .iter()
            .filter(move |hook| self.occasion.is_some_and(|it| hook.runs_at(phase, it)))
    }

    /// Those of both phases.
    pub(super) fn running_hooks(&self) -> impl Iterator<Item = &Value> {
        self.hooks(Phase::Pre).chain(self.hooks(Phase::Post)).map(|hook| &hook.0)
    }

    pub(super) fn runs_hook_pods(&self) -> bool {
        self.running_hooks().any(is_run_once)
    }

    /// The hooks that do not run now, and that the workloads may need from an earlier install.
    pub(super) fn lasting_hooks(&self) -> impl Iterator<Item = &Value> {
        let rests =
            |hook: &&Hook| hook.is_lasting() && self.occasion.is_none_or(|it| !hook.runs_on(it));
        self.hooks.iter().filter(rests).map(|hook| &hook.0)
    }

    /// All that a deploy may apply.
    pub(super) fn applied(&self) -> impl Iterator<Item = &Value> {
        self.objects.iter().chain(self.running_hooks()).chain(self.lasting_hooks())
    }

    /// All that a deploy does not prune.
    pub(super) fn kept(&self) -> impl Iterator<Item = &Value> {
        self.objects
            .iter()
            .chain(self.hooks.iter().filter(|it| !it.goes_on_success()).map(|it| &it.0))
    }

    pub(super) fn keeps(&self, live: &DynamicObject) -> bool {
        let live = ObjectRef::of_live(live);
        self.kept().any(|object| is_same(object, &live))
    }

    /// Of what may be applied.
    pub(super) fn kinds(&self) -> AppliedKinds {
        self.applied().map(kind_and_version).collect()
    }

    pub(super) fn kept_kinds(&self) -> AppliedKinds {
        self.kept().map(kind_and_version).collect()
    }

    pub(super) fn has_volumes(&self) -> bool {
        self.applied()
            .any(|it| is_claim(it) || items(&it["spec"]["volumeClaimTemplates"]).count() > 0)
    }

    /// Whether its pods may create others, which Berth has not read.
    pub(super) fn binds_roles(&self) -> bool {
        self.applied().any(roles::is_binding)
    }

    pub(super) fn scaling<'a>(&'a self, ceilings: &'a Ceilings) -> Scaling<'a> {
        Scaling { autoscaled: &self.autoscaled, ceilings }
    }
}

#[cfg(test)]
mod tests;
