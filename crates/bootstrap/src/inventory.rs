//! Finds the objects that Berth has made in a cluster, and which of them may go.

use berth_kube::objects::{
    ApiKind, DynamicObject, FIELD_MANAGER, ObjectError, ObjectExt, ObjectRef, Objects, ResourceExt,
    text,
};
use berth_model::objects::group_of;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinitionNames;
use serde::Deserialize;
use serde_json::Value;

use crate::render::references;
use crate::territory::Territory;
use crate::{Data, OWNER_LABEL, Profile, Step, StepError};

/// The order to apply objects in, and the reverse of that to delete them in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Namespace,
    Definition,
    Configuration,
    Workload,
    /// Custom resources and webhooks, which may need a running workload.
    Extension,
}

impl Stage {
    pub(crate) fn of(object: &Value) -> Self {
        Self::of_kind(text(&object["apiVersion"]), text(&object["kind"]))
    }

    pub(crate) fn of_live(live: &DynamicObject) -> Self {
        let ObjectRef { api_version, kind, .. } = ObjectRef::of_live(live);
        Self::of_kind(&api_version, &kind)
    }

    fn of_kind(api_version: &str, kind: &str) -> Self {
        match (group_of(api_version), kind) {
            ("", "Namespace") => Self::Namespace,
            ("apiextensions.k8s.io", _) => Self::Definition,
            ("apps" | "batch", _) | ("", "Pod") => Self::Workload,
            (
                ""
                | "policy"
                | "networking.k8s.io"
                | "node.k8s.io"
                | "rbac.authorization.k8s.io"
                | "scheduling.k8s.io"
                | "storage.k8s.io",
                _,
            ) => Self::Configuration,
            _ => Self::Extension,
        }
    }
}

/// The step that made an object, or nothing.
pub(crate) fn owner(live: &impl ObjectExt) -> &str {
    live.label(OWNER_LABEL).unwrap_or_default()
}

pub(crate) fn is_owned(live: &impl ObjectExt) -> bool {
    !owner(live).is_empty()
}

fn is_data(live: &DynamicObject) -> bool {
    let ObjectRef { api_version, kind, .. } = ObjectRef::of_live(live);
    api_version == "v1" && matches!(&*kind, "PersistentVolumeClaim" | "PersistentVolume")
}

/// Controllers copy labels, to a Service's Endpoints for one, so the label alone is not proof. The
/// claims of an add-on's StatefulSet do get it that way.
pub(crate) fn was_made_by_berth(live: &DynamicObject) -> bool {
    let mut managers = live.managed_fields().iter();
    is_data(live) || managers.any(|entry| entry.manager.as_deref() == Some(FIELD_MANAGER))
}

/// Whether `wanted` means the object `live`, at whichever version.
pub(crate) fn means(wanted: &ObjectRef, live: &ObjectRef) -> bool {
    (wanted.group(), &wanted.kind, &wanted.name) == (live.group(), &live.kind, &live.name)
        && (live.namespace.is_none() || live.namespace == wanted.namespace)
}

/// The objects of one kind that have Berth's label, whoever made them.
pub(crate) async fn labelled(
    objects: &Objects,
    api_version: &str,
    kind: &str,
) -> Result<Vec<DynamicObject>, ObjectError> {
    objects.list(api_version, kind, None, OWNER_LABEL).await
}

/// Berth's objects of one kind.
pub(crate) async fn of_kind(
    objects: &Objects,
    api_version: &str,
    kind: &str,
) -> Result<Vec<DynamicObject>, ObjectError> {
    let mut found = labelled(objects, api_version, kind).await?;
    let territory = Territory::read(objects).await?;
    found.retain(|live| territory.has(live));
    Ok(found)
}

/// The kinds that every profile may have.
const BUILT_IN: [&str; 8] = [
    "configmaps",
    "daemonsets",
    "deployments",
    "namespaces",
    "persistentvolumeclaims",
    "secrets",
    "serviceaccounts",
    "services",
];

/// Berth's objects of every kind. One that the user may not list is passed over, unless every
/// profile may have it: no add-on is applied without that permission.
pub(crate) async fn all(objects: &Objects) -> Result<Vec<DynamicObject>, StepError> {
    let mut found = Vec::new();
    for ApiKind { resource: kind, verbs, .. } in objects.kinds().await? {
        let can = |verb: &str| verbs.iter().any(|known| known == verb);
        if !can("list") || !can("patch") || kind.plural == "events" {
            continue;
        }
        let is_required = matches!(kind.api_version.as_str(), "v1" | "apps/v1")
            && BUILT_IN.contains(&kind.plural.as_str());
        match labelled(objects, &kind.api_version, &kind.kind).await {
            Err(ObjectError::Forbidden { .. } | ObjectError::NotFound(_)) if !is_required => {}
            listed => found.extend(listed?),
        }
    }
    let territory = Territory::read(objects).await?;
    found.retain(|live| territory.has(live));
    Ok(found)
}

/// Those of `found` that the profile does not have.
pub(crate) fn unwanted(mut found: Vec<DynamicObject>, profile: &Profile) -> Vec<DynamicObject> {
    let wanted = references(profile);
    found.retain(|live| !wanted.iter().any(|wanted| means(wanted, &ObjectRef::of_live(live))));
    found
}

/// What must go before a step: under an old name, it would keep the volume or the node port from
/// its successor.
pub(crate) async fn predecessors(
    objects: &Objects,
    profile: &Profile,
    step: &Step,
) -> Result<Vec<DynamicObject>, StepError> {
    let mut found = match step {
        Step::Registry => of_kind(objects, "apps/v1", "Deployment").await?,
        Step::NodePort => of_kind(objects, "v1", "Service").await?,
        _ => return Ok(Vec::new()),
    };
    found.retain(|live| owner(live) == step.label());
    Ok(unwanted(found, profile))
}

/// Those of `found` whose deletion would take no data with it that is to be kept.
pub(crate) async fn deletable(
    objects: &Objects,
    found: Vec<DynamicObject>,
    data: Data,
) -> Result<Vec<DynamicObject>, StepError> {
    let mut deletable = Vec::new();
    for live in found {
        if data == Data::Delete || !holds_data(objects, &live).await? {
            deletable.push(live);
        }
    }
    Ok(deletable)
}

async fn holds_data(objects: &Objects, live: &DynamicObject) -> Result<bool, ObjectError> {
    let contents = match Stage::of_live(live) {
        Stage::Namespace => {
            let namespace = live.metadata.name.as_deref();
            objects.list("v1", "PersistentVolumeClaim", namespace, "").await?
        }
        // Deleting a definition deletes everyone's objects of its kind.
        Stage::Definition => {
            let Some((api_version, kind)) = served_kinds(&live.data).into_iter().next() else {
                return Ok(true);
            };
            let territory = Territory::read(objects).await?;
            match objects.list(&api_version, &kind, None, "").await {
                Err(ObjectError::Forbidden { .. }) => return Ok(true),
                listed => listed?.into_iter().filter(|live| !territory.has(live)).collect(),
            }
        }
        _ => return Ok(is_data(live)),
    };
    Ok(!contents.is_empty())
}

/// Each API version and kind that a CustomResourceDefinition serves.
pub(crate) fn served_kinds(definition: &Value) -> Vec<(String, String)> {
    // k8s-openapi's type would decode the whole schema.
    #[derive(Deserialize)]
    struct Spec {
        group: String,
        names: CustomResourceDefinitionNames,
        versions: Vec<Version>,
    }
    #[derive(Deserialize)]
    struct Version {
        name: String,
        #[serde(default)]
        served: bool,
    }
    let Ok(Spec { group, names, versions }) = Spec::deserialize(&definition["spec"]) else {
        return Vec::new();
    };
    let served = versions.into_iter().filter(|version| version.served);
    served.map(|version| (format!("{group}/{}", version.name), names.kind.clone())).collect()
}

/// The profile's obsolete objects that exist, but for any that it also installs.
pub(crate) async fn obsolete(
    objects: &Objects,
    profile: &Profile,
) -> Result<Vec<DynamicObject>, StepError> {
    let mut found = Vec::new();
    for object in &profile.obsolete {
        found.extend(objects.get(object).await?);
    }
    Ok(unwanted(found, profile))
}
