//! What to send to an API server in a dry run: the objects, and one pod of each template.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_model::demand::{Component, PodTemplate, Verified};
use berth_model::{ComponentName, Labels};
use serde_json::json;

use crate::catalog::Kind;
use crate::field::Read;
use crate::node::{NULL, Node};
use crate::object::sources;
use crate::pod::Pod;
use crate::workload::Workload;
use crate::{MAX_BYTES, Source, brought, peers, requests};

/// What `kubectl get` prints, and a creation would be refused for.
const SERVER_FIELDS: [&str; 5] =
    ["creationTimestamp", "managedFields", "ownerReferences", "resourceVersion", "uid"];
/// The kinds that admission looks up for a pod, each with the fields of its spec that name one.
const PREREQUISITES: [(&str, &[&str]); 3] = [
    ("ServiceAccount", &["serviceAccountName", "serviceAccount"]),
    ("PriorityClass", &["priorityClassName", "priority"]),
    ("RuntimeClass", &["runtimeClassName", "overhead"]),
];

/// It holds the users' text, so nothing in it has a `Debug`.
#[derive(Default)]
pub struct Drafts {
    pub objects: Vec<Draft>,
    pub pods: Vec<PodDraft>,
    /// The components whose pods an operator builds, and which so cannot be asked about.
    pub built_by_operators: Vec<ComponentName>,
}

/// An object to create.
pub struct Draft {
    pub api_version: String,
    pub kind: String,
    /// `None` is the request's.
    pub namespace: Option<String>,
    /// `None` where it has none that is safe in a URL, or where a change would be judged by a
    /// Secret's stand-in values.
    pub name_to_change: Option<String>,
    /// As `Kind/name`.
    pub title: String,
    /// Whether the manifests bring its CRD, so that a cluster's is missing or about to be replaced.
    pub brings_definition: bool,
    pub json: Vec<u8>,
}

#[derive(Clone)]
pub struct PodDraft {
    /// Its place in the demand.
    pub component: usize,
    /// `None` is the request's.
    pub namespace: Option<String>,
    /// Completes "a pod of ...".
    pub title: String,
    pod: Node,
    /// Those of the [`PREREQUISITES`] that it names and the manifests bring.
    brought: Vec<(&'static str, &'static [&'static str])>,
}

impl Drafts {
    /// `workloads` are those of the first of `components`.
    pub(crate) fn of(
        applied: &[&Source],
        workloads: &[Workload<'_>],
        components: &[Component],
    ) -> Read<Self> {
        let (defined, mut drafts) = (brought::defined_kinds(applied)?, Self::default());
        drafts.objects = applied.iter().map(|object| Draft::of(object, &defined)).collect();
        let names: HashSet<_> = applied.iter().map(|it| (&*it.kind, &*it.name)).collect();
        for (index, (workload, component)) in workloads.iter().zip(components).enumerate() {
            if component.expects_pods() && workload.is_whole {
                drafts.pods.push(PodDraft::of(index, workload, &names));
            } else if component.expects_pods() {
                drafts.built_by_operators.push(component.name.clone());
            }
        }
        Ok(drafts)
    }
}

impl Draft {
    fn of(object: &Source, defined: &BTreeSet<(String, String)>) -> Self {
        let metadata = object.value["metadata"].without(&SERVER_FIELDS);
        let mut value = object.value.without(&["status"]).with("metadata", metadata);
        let is_secret = (object.group(), &*object.kind) == ("", "Secret");
        if is_secret {
            value = masked(&value);
        }
        let Source { api_version, kind, namespace, name, .. } = object.clone();
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c));
        Self {
            name_to_change: (is_plain && !is_secret).then_some(name),
            brings_definition: defined.contains(&(api_version.clone(), kind.clone())),
            api_version,
            kind,
            namespace,
            title: object.title(),
            json: value.to_json(),
        }
    }
}

/// A cluster that is only asked may never get the application, so it does not get its secrets. A
/// value stays as valid or as invalid as it was.
fn masked(secret: &Node) -> Node {
    let mask = |secret: Node, key, stand_in: fn(&str) -> &'static str| {
        let entries = secret[key].entries().iter().map(|(name, value)| {
            let value = match value.as_str() {
                Some(text) => stand_in(text).into(),
                None if value.is_null() => Node::default(),
                None => json!(0).into(),
            };
            (name.clone(), value)
        });
        let masked = Some(Node::map(entries.collect())).filter(|_| !secret[key].is_null());
        secret.with(key, masked.unwrap_or_default())
    };
    let metadata = &secret["metadata"];
    let annotations =
        metadata["annotations"].without(&["kubectl.kubernetes.io/last-applied-configuration"]);
    let secret = secret.with("metadata", metadata.with("annotations", annotations));
    // `{}` also passes for a Docker configuration.
    mask(mask(secret, "stringData", |_| "{}"), "data", |text| {
        if STANDARD.decode(text.replace(['\r', '\n'], "")).is_ok() { "e30=" } else { "!" }
    })
}

impl PodDraft {
    fn of(component: usize, workload: &Workload<'_>, names: &HashSet<(&str, &str)>) -> Self {
        let Workload { object, kind, pod, .. } = workload;
        let mut spec = pod.template["spec"].clone();
        if *kind == Kind::StatefulSet {
            let claims = object.value["spec"]["volumeClaimTemplates"].items().iter();
            let claims: Vec<_> = claims.map(|it| &it["metadata"]["name"]).collect();
            let own = spec["volumes"].items().iter().filter(|it| !claims.contains(&&it["name"]));
            let made = claims.iter().map(|&name| {
                let source = NULL.with("claimName", name.clone());
                NULL.with("name", name.clone()).with("persistentVolumeClaim", source)
            });
            spec = spec.with("volumes", Node::list(own.cloned().chain(made)));
        }

        // Policies refuse a pod with no controller, and injectors go by its name.
        let name = object.stem();
        let (version, owner) = match kind {
            Kind::Deployment => ("apps/v1", "ReplicaSet"),
            Kind::CronJob => ("batch/v1", "Job"),
            _ => (&*object.api_version, &*object.kind),
        };
        let uid = "00000000-0000-0000-0000-000000000000";
        let owner = json!([{"apiVersion": version, "kind": owner, "name": name, "uid": uid, "controller": true}]);
        let metadata = Node::from(json!({
            "generateName": format!("{name}-"),
            "labels": pod.labels,
            "ownerReferences": (*kind != Kind::Pod).then_some(owner),
        }));
        let metadata =
            metadata.with("annotations", pod.template["metadata"]["annotations"].clone());

        let is_brought = |(kind, fields): &(&str, &[&str])| {
            fields.iter().filter_map(|it| spec[it].as_str()).any(|it| names.contains(&(kind, it)))
        };
        Self {
            component,
            namespace: object.namespace.clone(),
            title: object.title(),
            brought: PREREQUISITES.into_iter().filter(is_brought).collect(),
            pod: Node::from(json!({"apiVersion": "v1", "kind": "Pod"}))
                .with("metadata", metadata)
                .with("spec", spec),
        }
    }

    pub fn to_json(&self) -> Vec<u8> {
        self.pod.to_json()
    }

    /// If `refusal` is for lack of something that the manifests bring, stops naming that, and
    /// returns its kind.
    pub fn do_without(&mut self, refusal: &str) -> Option<&'static str> {
        let refusal = refusal.to_lowercase();
        let is_missing = |kind: &str| {
            refusal.contains(&format!("{} \"", kind.to_lowercase()))
                && refusal.contains("not found")
                || refusal.contains(&format!("no {} with name", kind.to_lowercase()))
        };
        let place = self.brought.iter().position(|(kind, _)| is_missing(kind))?;
        let (kind, fields) = self.brought.remove(place);
        self.pod = self.pod.with("spec", self.pod["spec"].without(fields));
        Some(kind)
    }

    /// The component as the cluster runs it, given the pod that its API server sent back.
    pub fn admitted(&self, declared: &Component, answer: &str) -> Option<Component> {
        let answer = sources(answer, MAX_BYTES).ok()?.pop()?;
        self.read_answer(declared, declared.pod.as_deref()?, &answer).ok()
    }

    fn read_answer(
        &self,
        declared: &Component,
        template: &PodTemplate,
        answer: &Source,
    ) -> Read<Component> {
        let mut pod = Pod::read(&answer.root(), false)?;
        let mut labels = template.labels.to_map();
        labels.extend(pod.labels.to_map());
        let labels = Labels::trusted(labels);

        let spec = &self.pod["spec"];
        let own = spec["initContainers"].items().iter().chain(spec["containers"].items());
        let own: HashSet<_> = own.map(|it| it["name"].as_str()).collect();
        let all = requests::containers(&pod.spec)?.into_iter().zip(&pod.resources.containers);
        let injected = all.filter(|(it, _)| !own.contains(&it.spec.value["name"].as_str()));
        let sidecars = injected.map(|(_, container)| container.clone()).collect();
        // The scheduler's model adds the RuntimeClass's, on whichever cluster.
        pod.resources.overhead.clone_from(&template.resources.overhead);
        pod.rules
            .tolerations
            .retain(|it| declared.rules.tolerations.contains(it) || !it.is_usual());
        if declared.is_daemon {
            // Its controller chooses the nodes before admission adds to the pods.
            pod.rules.clone_from(&declared.rules);
        }

        let declared_rules = declared.rules.clone();
        let template = PodTemplate {
            rules: peers::rules(&pod, &labels)?,
            labels,
            runtime_class: pod.name_at("runtimeClassName")?.or(template.runtime_class.clone()),
            resources: pod.resources,
            verified: Some(Verified { is_current: true, sidecars, declared_rules }),
            ..template.clone()
        };
        Ok(Component {
            requests: template.resources.requests(),
            rules: pod.rules,
            pod: Some(Arc::new(template)),
            ..declared.clone()
        })
    }
}
