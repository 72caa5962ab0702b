//! Sorts a manifest's objects into workloads and claims, so that each thing counts once.

use std::collections::HashMap;

use berth_model::decision::Concern;
use berth_model::objects::group_of;

use crate::Source;
use crate::autoscalers::is_autoscaler;
use crate::kinds::Kinds;
use crate::node::Node;
use crate::warnings::Warnings;

/// The kinds whose pods are counted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Deployment,
    StatefulSet,
    ReplicaSet,
    ReplicationController,
    DaemonSet,
    Job,
    CronJob,
    Pod,
    /// An operator's, for which there is a description.
    Described,
}

impl Kind {
    fn of(object: &Source, kinds: &Kinds) -> Option<Self> {
        Some(match (object.group(), object.kind.as_str()) {
            ("apps" | "extensions", "Deployment") => Self::Deployment,
            ("apps" | "extensions", "ReplicaSet") => Self::ReplicaSet,
            ("apps" | "extensions", "DaemonSet") => Self::DaemonSet,
            ("apps", "StatefulSet") => Self::StatefulSet,
            ("batch", "Job") => Self::Job,
            ("batch", "CronJob") => Self::CronJob,
            ("", "ReplicationController") => Self::ReplicationController,
            ("", "Pod") => Self::Pod,
            _ => return kinds.of(object).map(|_| Self::Described),
        })
    }
}

/// What makes demand, in the order given.
#[derive(Default)]
pub(crate) struct Catalog<'a> {
    pub(crate) workloads: Vec<(Kind, &'a Source)>,
    pub(crate) claims: Vec<&'a Source>,
    pub(crate) autoscalers: Vec<&'a Source>,
    /// Every object that an install creates, whatever its kind.
    pub(crate) applied: Vec<&'a Source>,
}

/// Group, kind, namespace and name.
type Identity<'a> = (&'a str, &'a str, Option<&'a str>, &'a str);

impl<'a> Catalog<'a> {
    pub(crate) fn of(objects: &'a [Source], kinds: &Kinds, warnings: &mut Warnings<'a>) -> Self {
        let mut distinct: Vec<&Source> = Vec::new();
        let mut places = HashMap::<Identity<'_>, usize>::new();
        for object in objects {
            let identity =
                (object.group(), &*object.kind, object.namespace.as_deref(), &*object.name);
            match places.get(&identity).filter(|_| !object.name.is_empty()) {
                Some(&place) => {
                    let is_changed = distinct[place].value != object.value;
                    let matters = is_changed && Kind::of(object, kinds).is_some();
                    warnings.add_if(matters, Concern::Repeated, object);
                    distinct[place] = object;
                }
                None => {
                    places.insert(identity, distinct.len());
                    distinct.push(object);
                }
            }
        }

        let mut catalog = Self::default();
        for &object in &distinct {
            let is_claim = (object.group(), &*object.kind) == ("", "PersistentVolumeClaim");
            let is_described =
                |owner| places.get(&owner).is_some_and(|at| kinds.of(distinct[*at]).is_some());
            let kind = Kind::of(object, kinds);
            let is_made = kind.is_some_and(|kind| is_owned(kind, object, &places))
                || possible_makers(object).any(is_described);
            if !is_made && !object.is_idle_hook() {
                catalog.applied.push(object);
            }
            match kind {
                _ if is_made => {}
                None if is_autoscaler(object) => catalog.autoscalers.push(object),
                None if !is_claim => note_other(object, warnings),
                _ if object.is_idle_hook() => warnings.add(Concern::HelmHook, object),
                None => catalog.claims.push(object),
                Some(kind) if is_finished(kind, object) => {}
                Some(kind) => catalog.workloads.push((kind, object)),
            }
        }
        catalog
    }
}

/// The kind and name of each of an object's owners.
pub(crate) fn owners(object: &Source) -> impl Iterator<Item = (&str, &str)> {
    let owners = object.value["metadata"]["ownerReferences"].items().iter();
    owners.filter_map(|owner| Some((owner["kind"].as_str()?, owner["name"].as_str()?)))
}

fn possible_makers(object: &Source) -> impl Iterator<Item = Identity<'_>> {
    object.value["metadata"]["ownerReferences"].items().iter().filter_map(|owner| {
        let (group, kind) = (group_of(owner["apiVersion"].as_str()?), owner["kind"].as_str()?);
        Some((group, kind, object.namespace.as_deref(), owner["name"].as_str()?))
    })
}

/// Whether a workload in the same text made this object, and so stands for it.
fn is_owned(kind: Kind, object: &Source, present: &HashMap<Identity<'_>, usize>) -> bool {
    let namespace = object.namespace.as_deref();
    let has = |group, kind, name| present.contains_key(&(group, kind, namespace, name));
    owners(object).any(|(owner, name)| {
        // A ReplicaSet or a Job that is left out is named after its own owner, with a suffix.
        let stem = name.rsplit_once('-').map_or("", |(stem, _)| stem);
        match (kind, owner) {
            (Kind::ReplicaSet, "Deployment") | (Kind::Pod, "StatefulSet" | "DaemonSet") => {
                has("apps", owner, name)
            }
            (Kind::Job, "CronJob") => has("batch", owner, name),
            (Kind::Pod, "ReplicationController") => has("", owner, name),
            (Kind::Pod, "ReplicaSet") => {
                has("apps", owner, name) || has("apps", "Deployment", stem)
            }
            (Kind::Pod, "Job") => has("batch", owner, name) || has("batch", "CronJob", stem),
            _ => false,
        }
    })
}

fn is_finished(kind: Kind, object: &Source) -> bool {
    let status = &object.value["status"];
    let is_final = |condition: &Node| {
        condition["status"] == "True"
            && matches!(condition["type"].as_str(), Some("Complete" | "Failed"))
    };
    match kind {
        Kind::Pod => matches!(status["phase"].as_str(), Some("Succeeded" | "Failed")),
        Kind::Job => status["conditions"].items().iter().any(is_final),
        _ => false,
    }
}

fn note_other<'a>(object: &'a Source, warnings: &mut Warnings<'a>) {
    let concern = match object.kind.as_str() {
        "VerticalPodAutoscaler" if object.value["spec"]["updatePolicy"]["updateMode"] == "Off" => {
            return;
        }
        "VerticalPodAutoscaler" => Concern::Autoscaler,
        "CustomResourceDefinition" | "LimitRange" | "ResourceQuota" => return,
        // These install charts, so their pods are described elsewhere.
        "HelmRelease" | "HelmChart" | "Application" => Concern::UnknownWorkload,
        _ if describes_pods(&object.value["spec"]) => Concern::UnknownWorkload,
        _ => return,
    };
    warnings.add(concern, object);
}

fn describes_pods(value: &Node) -> bool {
    value.items().iter().any(describes_pods)
        || value.entries().iter().any(|(key, value)| match &**key {
            "containers" | "nodeSets" => value.is_list(),
            "replicas" | "instances" => value.as_number().is_some(),
            "image" => value.as_str().is_some(),
            "resources" if value.get("requests").or(value.get("limits")).is_some() => true,
            _ => describes_pods(value),
        })
}
