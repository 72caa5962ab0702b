//! A pod as its controller would create it, and what is made of the one that comes back.

use std::collections::HashSet;
use std::sync::Arc;

use berth_model::Labels;
use berth_model::demand::{Component, NodeRules, PodTemplate, Verified};
use serde_json::json;

use crate::catalog::Kind;
use crate::field::Read;
use crate::node::{NULL, Node};
use crate::object::sources;
use crate::pod::Pod;
use crate::workload::Workload;
use crate::{MAX_BYTES, Source, peers, requests};

/// The kinds that admission looks up for a pod, each with the fields of its spec that name one.
const PREREQUISITES: [(&str, &[&str]); 3] = [
    ("ServiceAccount", &["serviceAccountName", "serviceAccount"]),
    ("PriorityClass", &["priorityClassName", "priority"]),
    ("RuntimeClass", &["runtimeClassName", "overhead"]),
];

pub(super) fn is_prerequisite(kind: &str) -> bool {
    PREREQUISITES.iter().any(|(own, _)| *own == kind)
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
    /// The names of the containers that the manifests have.
    own_containers: HashSet<String>,
    /// Those of the [`PREREQUISITES`] that it names and the manifests bring.
    brought: Vec<(&'static str, &'static [&'static str])>,
}

impl PodDraft {
    /// `names` are the kinds and names of the prerequisites that the manifests bring.
    pub(super) fn of(
        component: usize,
        workload: &Workload<'_>,
        names: &HashSet<(String, String)>,
    ) -> Self {
        let Workload { object, kind, pod, .. } = workload;
        let (mut spec, mut labels) = (pod.template["spec"].clone(), pod.labels.to_map());
        if *kind == Kind::StatefulSet {
            // It is what a long name makes too long.
            labels.insert("controller-revision-hash".into(), format!("{}-0000000000", object.name));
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
            "labels": labels,
            "ownerReferences": (*kind != Kind::Pod).then_some(owner),
        }));
        let metadata =
            metadata.with("annotations", pod.template["metadata"]["annotations"].clone());

        let is_brought = |(kind, fields): &(&str, &[&str])| {
            fields
                .iter()
                .filter_map(|it| spec[it].as_str())
                .any(|it| names.contains(&((*kind).into(), it.into())))
        };
        let containers = spec["initContainers"].items().iter().chain(spec["containers"].items());
        Self {
            component,
            own_containers: containers
                .filter_map(|it| it["name"].as_str())
                .map(Into::into)
                .collect(),
            namespace: object.namespace.clone(),
            title: object.title(),
            brought: PREREQUISITES.into_iter().filter(is_brought).collect(),
            pod: Node::from(json!({"apiVersion": "v1", "kind": "Pod"}))
                .with("metadata", metadata)
                .with("spec", spec),
        }
    }

    /// For the pod of a workload that admission has changed: what that added was injected too.
    pub(super) fn follow(&mut self, as_written: &Self) {
        self.own_containers.clone_from(&as_written.own_containers);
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

    /// The component as the cluster runs it, given the pod that its API server sent back. `sent`
    /// is the one that the pod was made from, and `written` that of the manifests.
    pub fn admitted(
        &self,
        written: &Component,
        sent: &Component,
        answer: &str,
    ) -> Option<Component> {
        let answer = sources(answer, MAX_BYTES).ok()?.pop()?;
        self.read_answer(&written.rules, sent, sent.pod.as_deref()?, &answer).ok()
    }

    fn read_answer(
        &self,
        declared_rules: &NodeRules,
        sent: &Component,
        template: &PodTemplate,
        answer: &Source,
    ) -> Read<Component> {
        let mut pod = Pod::read(&answer.root(), false)?;
        let mut labels = template.labels.to_map();
        labels.extend(pod.labels.to_map());
        let labels = Labels::trusted(labels);

        let all = requests::containers(&pod.spec)?.into_iter().zip(&pod.resources.containers);
        let is_own = |name: &Node| name.as_str().is_none_or(|it| self.own_containers.contains(it));
        let injected = all.filter(|(it, _)| !is_own(&it.spec.value["name"]));
        let sidecars = injected.map(|(_, container)| container.clone()).collect();
        // The scheduler's model adds the RuntimeClass's, on whichever cluster.
        pod.resources.overhead.clone_from(&template.resources.overhead);
        pod.rules.tolerations.retain(|it| sent.rules.tolerations.contains(it) || !it.is_usual());
        if sent.is_daemon {
            // Its controller chooses the nodes before admission adds to the pods.
            pod.rules.clone_from(&sent.rules);
        }

        let declared_rules = declared_rules.clone();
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
            ..sent.clone()
        })
    }
}
