//! A cluster's nodes, pods, Jobs and other objects in memory, with no more of each than placement needs.
//!
//! kube's reflector keeps every object whole. A prober holds a whole fleet's pods, so here the
//! replicas of a workload share one copy of what they have in common.

use std::borrow::Borrow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::convert::Infallible;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use berth_model::demand::NodeRules;
use berth_model::observation::{Node, Observation, Phase, Pod, PodGroup, PodTraits};
use berth_model::{Labels, Namespace, NodeName, Resources, Timestamp};
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use crate::cluster_objects::ObjectCache;
use crate::jobs::Jobs;
use crate::node::NodeObject;
use crate::pod::PodObject;
use crate::rbac::Feature;
use crate::slim::Metadata;
use crate::watch::{Change, Table};
use crate::{ClusterClient, ClusterError, timestamp};

/// How soon Jobs that could not be read are asked for again.
const RETRY_JOBS: Duration = Duration::from_secs(30);

/// A table, and how its watch is doing.
#[derive(Default)]
struct Watched<T> {
    /// Missing until it is whole, and while it is outdated.
    table: Option<T>,
    is_interrupted: bool,
    /// What has kept the watch down for more than a moment.
    failure: Option<ClusterError>,
}

impl<T: Table> Watched<T> {
    fn current(&self) -> Option<&T> {
        self.table.as_ref().filter(|_| !self.is_interrupted)
    }

    /// Returns whether anything changed.
    fn apply(&mut self, change: Change<T>) -> bool {
        match change {
            Change::Applied(object) => {
                return self.table.as_mut().is_some_and(|it| it.apply(object));
            }
            Change::Deleted(object) => {
                return self.table.as_mut().is_some_and(|it| it.delete(&object));
            }
            Change::Listed(whole) => self.table = Some(whole),
            Change::Outdated => *self = Self::default(),
            Change::Interrupted(failure) => {
                self.is_interrupted = true;
                self.failure = failure.or(self.failure.take());
            }
            Change::Resumed => (self.is_interrupted, self.failure) = (false, None),
        }
        true
    }
}

/// What the watches have shown.
#[derive(Default)]
pub struct ClusterCache {
    nodes: Watched<Nodes>,
    pods: Watched<Pods>,
    /// Placement does without them, and while they are behind a Job only seems to finish later.
    jobs: Watched<Jobs>,
    pub(crate) objects: ObjectCache,
}

impl ClusterCache {
    /// Why its nodes or pods cannot be followed, though the watches go on trying.
    pub fn failure(&self) -> Option<ClusterError> {
        self.nodes.failure.clone().or_else(|| self.pods.failure.clone())
    }

    /// A snapshot, if the cache is current.
    pub fn observation(&self) -> Option<Observation> {
        let (nodes, pods) = self.nodes.current().zip(self.pods.current())?;
        let jobs = match &self.jobs.failure {
            _ if !self.objects.is_ready => return None,
            Some(error) => Err(Arc::from(Feature::Accounts.explain(error))),
            None => Ok(self.jobs.table.as_ref()?.list()),
        };
        let mut observation = Observation {
            nodes: nodes.0.values().cloned().collect(),
            pod_groups: Vec::new(),
            jobs_unread: jobs.as_ref().err().cloned(),
            jobs: jobs.unwrap_or_default(),
            objects: Arc::new(self.objects.known.clone()),
            lacks_traits: false,
        };
        let mut places = HashMap::with_capacity(pods.templates.len());
        let shared =
            pods.nodes.0.iter().map(|name| (Arc::as_ptr(name), observation.node_index(name)));
        let node_places: HashMap<_, _> = shared.collect();
        observation.pod_groups.reserve_exact(pods.templates.len());
        for entry in pods.entries.values() {
            let node = match entry.node.as_ref().map(|name| *node_places.get(&Arc::as_ptr(name))?) {
                // Its node is gone, and with it the room that the pod took.
                Some(None) => continue,
                node => node.flatten(),
            };
            let groups = &mut observation.pod_groups;
            let place = *places.entry(Arc::as_ptr(&entry.template)).or_insert_with(|| {
                let PodTemplate {
                    namespace,
                    labels,
                    requests,
                    rules,
                    traits,
                    controller,
                    is_daemon,
                    is_job,
                } = PodTemplate::clone(&entry.template);
                let (rules, pods) = (rules.map(|rules| *rules).unwrap_or_default(), Vec::new());
                groups.push(PodGroup {
                    namespace,
                    labels,
                    requests,
                    rules,
                    traits,
                    controller,
                    is_daemon,
                    is_job,
                    pods,
                });
                groups.len() - 1
            });
            groups[place].pods.push(Pod {
                create_time: Timestamp(i64::from(entry.create_seconds) * 1000),
                node,
                terminating: entry.terminating,
                phase: entry.phase,
            });
        }
        observation.pod_groups.sort_by(|one, other| sort_key(one).cmp(&sort_key(other)));
        Some(observation)
    }
}

fn sort_key(group: &PodGroup) -> (&Namespace, &str, &str) {
    (&group.namespace, &group.controller, group.labels.packed())
}

impl ClusterClient {
    /// Keeps `cache` current until a list fails or a watch is refused for good. Its receivers wake
    /// only for changes that matter to placement.
    pub async fn keep_current(&self, cache: &watch::Sender<ClusterCache>) -> ClusterError {
        tokio::select! {
            error = self.follow(|change| _ = cache.send_if_modified(|it| it.nodes.apply(change))) => error,
            error = self.follow(|change| _ = cache.send_if_modified(|it| it.pods.apply(change))) => error,
            never = self.follow_jobs(cache) => match never {},
            never = self.follow_objects(cache) => match never {},
        }
    }

    async fn follow_jobs(&self, cache: &watch::Sender<ClusterCache>) -> Infallible {
        let apply = |change| {
            cache.send_if_modified(|ClusterCache { jobs, .. }| match change {
                Change::Outdated | Change::Interrupted(None) => false,
                Change::Interrupted(failure) if failure == jobs.failure => false,
                Change::Resumed if jobs.failure.is_none() => false,
                Change::Listed(_) => jobs.apply(change) && jobs.apply(Change::Resumed),
                change => jobs.apply(change),
            });
        };
        loop {
            let error = self.follow(apply).await;
            let wait = RETRY_JOBS.max(error.retry_after().unwrap_or_default());
            apply(Change::Interrupted(Some(error)));
            tokio::time::sleep(wait).await;
        }
    }
}

#[derive(Default)]
struct Nodes(BTreeMap<NodeName, Node>);

impl Table for Nodes {
    type Object = NodeObject;

    fn apply(&mut self, object: NodeObject) -> bool {
        let node = Node::from(object);
        let is_changed = self.0.get(&node.name) != Some(&node);
        self.0.insert(node.name.clone(), node);
        is_changed
    }

    fn delete(&mut self, object: &NodeObject) -> bool {
        self.0.remove(&NodeName::trusted(object.metadata.name.as_str())).is_some()
    }

    fn packed(self) -> Self {
        Self(self.0.into_iter().collect())
    }
}

/// What a workload's replicas have in common, kept once for all of them.
#[derive(Clone, PartialEq, Eq, Hash)]
struct PodTemplate {
    namespace: Namespace,
    labels: Labels,
    requests: Resources,
    /// Few pods have any.
    rules: Option<Box<NodeRules>>,
    traits: Option<Arc<PodTraits>>,
    controller: Arc<str>,
    is_daemon: bool,
    is_job: bool,
}

/// A prober may have a million, so it is kept to three words.
#[derive(PartialEq)]
struct Entry {
    template: Arc<PodTemplate>,
    node: Option<Arc<NodeName>>,
    /// Since 1970. Kubernetes gives no finer time.
    create_seconds: u32,
    terminating: bool,
    phase: Phase,
}

/// Of a pod's namespace and name, which would take four times the memory. It is too long for two
/// pods to share one.
type Key = [u8; 16];

#[derive(Default)]
struct Pods {
    entries: BTreeMap<Key, Entry>,
    templates: HashSet<Arc<PodTemplate>>,
    nodes: Names<NodeName>,
    namespaces: Names<str>,
}

/// Keeps each name once.
struct Names<T: ?Sized>(HashSet<Arc<T>>);

impl<T: ?Sized> Default for Names<T> {
    fn default() -> Self {
        Self(HashSet::new())
    }
}

impl<T: ?Sized + Eq + Hash> Names<T> {
    fn share(&mut self, name: impl Borrow<T> + Into<Arc<T>>) -> Arc<T> {
        if let Some(shared) = self.0.get(name.borrow()) {
            return Arc::clone(shared);
        }
        // Unused names go whenever the set would otherwise grow.
        if self.0.len() == self.0.capacity() {
            self.0.retain(|name| Arc::strong_count(name) > 1);
            self.0.reserve(self.0.len());
        }
        let shared = name.into();
        self.0.insert(Arc::clone(&shared));
        shared
    }
}

impl Pods {
    fn key(object: &PodObject) -> Key {
        let Metadata { namespace, name, .. } = &object.metadata;
        let digest = Sha256::new().chain_update(namespace).chain_update("/").chain_update(name);
        let digest = digest.finalize();
        std::array::from_fn(|index| digest[index])
    }

    fn share(&mut self, template: PodTemplate) -> Arc<PodTemplate> {
        let shared = self.templates.get(&template).cloned().unwrap_or_else(|| Arc::new(template));
        self.templates.insert(Arc::clone(&shared));
        shared
    }

    /// Drops an entry, and its template if no other pod has that.
    fn discard(&mut self, entry: Entry) {
        if Arc::strong_count(&entry.template) == 2 {
            self.templates.remove(&entry.template);
        }
    }
}

impl Table for Pods {
    type Object = PodObject;

    fn apply(&mut self, object: PodObject) -> bool {
        if !object.counts() {
            return self.delete(&object);
        }
        let (key, requests) = (Self::key(&object), object.requests());
        let (controller, is_daemon) = object.controller();
        let (controller, is_job) = (controller.into(), object.is_of_job());
        let (traits, phase) = (object.traits().map(Arc::new), object.phase());
        let PodObject { metadata, spec, .. } = object;
        let node = (!spec.node_name.is_empty())
            .then(|| self.nodes.share(NodeName::trusted(spec.node_name.as_str())));
        let mut rules = spec.into_rules();
        if is_daemon && node.is_some() {
            rules = rules.unpinned();
        }
        let namespace = Namespace::trusted(self.namespaces.share(metadata.namespace));
        let template = self.share(PodTemplate {
            namespace,
            labels: Labels::trusted(metadata.labels),
            requests,
            rules: (rules != NodeRules::default()).then(|| Box::new(rules)),
            traits,
            controller,
            is_daemon,
            is_job,
        });
        let create_time = metadata.creation_timestamp.as_ref().map(timestamp).unwrap_or_default();
        let entry = Entry {
            template,
            node,
            create_seconds: (create_time.0 / 1000).try_into().unwrap_or_default(),
            terminating: metadata.deletion_timestamp.is_some(),
            phase,
        };
        if self.entries.get(&key) == Some(&entry) {
            return false;
        }
        if let Some(old) = self.entries.insert(key, entry) {
            self.discard(old);
        }
        true
    }

    fn delete(&mut self, object: &PodObject) -> bool {
        self.entries.remove(&Self::key(object)).map(|old| self.discard(old)).is_some()
    }

    fn packed(self) -> Self {
        Self { entries: self.entries.into_iter().collect(), ..self }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(name: &str, phase: &str) -> PodObject {
        let metadata = json!({"name": name, "namespace": "shop", "labels": {"app": "web"}});
        serde_json::from_value(json!({"metadata": metadata, "status": {"phase": phase}})).unwrap()
    }

    #[test]
    fn replicas_share_one_shape_which_goes_with_the_last_of_them() {
        let mut pods = Pods::default();
        assert!(pods.apply(pod("a", "Pending")) && pods.apply(pod("b", "Pending")));
        assert!(
            !pods.apply(pod("a", "Running")),
            "a pod with no node is pending, whatever it says"
        );
        assert_eq!(pods.templates.len(), 1);
        assert!(pods.delete(&pod("a", "Running")));
        assert_eq!(pods.templates.len(), 1);
        assert!(pods.apply(pod("b", "Succeeded")));
        assert_eq!((pods.entries.len(), pods.templates.len()), (0, 0));
    }
}
