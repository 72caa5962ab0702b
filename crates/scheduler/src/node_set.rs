//! The nodes that a cluster has, followed by those that its autoscaler can still add.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Index, Range};
use std::sync::{Arc, Mutex, PoisonError};

use berth_model::allocation::PodScope;
use berth_model::cluster::NodeTemplate;
use berth_model::demand::NodeRules;
use berth_model::objects::{DaemonSet, Lookup};
use berth_model::observation::{Node, Observation, PodGroup};
use berth_model::{Bytes, Labels, Millicores, NodeName, Resources, TemplateName};

use crate::observation_index::ObservationIndex;

pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";
const PLATFORM: [&str; 2] = ["kubernetes.io/os", "kubernetes.io/arch"];
/// Between a template's name and a number. No real node's name has it.
const MARK: char = '+';
/// Callers choose the topology keys, so only the first few are kept.
const KEPT_KEYS: usize = 16;

/// Each node's value of one label, as a number.
pub(crate) type Domains = Arc<[Option<u32>]>;

/// The nodes of one template.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TemplateNodes {
    pub(crate) template: TemplateName,
    pub(crate) existing: u32,
    /// Where those still to come are in the node set.
    pub(crate) to_come: Range<usize>,
    /// Of a new node, less its DaemonSets.
    pub(crate) allocatable: Resources,
    /// An existing one, whose devices and attach limits the new ones are taken to have.
    model: Option<usize>,
    /// The keys of the DaemonSets that would run on a new one.
    daemons: Vec<String>,
}

/// What a fit reads of every node. Whole nodes are too large to stay in the processor's cache.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NodeSummary {
    pub(crate) cpu: Millicores,
    pub(crate) memory: Bytes,
    /// Whether a pod needs no toleration to run there.
    pub(crate) is_open_to_all: bool,
}

impl NodeSummary {
    fn of(node: &Node) -> Self {
        let is_open_to_all = NodeRules::default().obstacle(node).is_none();
        Self { cpu: node.allocatable.cpu, memory: node.allocatable.memory, is_open_to_all }
    }
}

/// A node that is still to come is numbered on from the existing ones of its template. So when a real
/// one arrives the lowest number goes, and what was held there moves.
#[derive(Debug)]
pub(crate) struct NodeSet {
    pub(crate) observation: Arc<Observation>,
    pub(crate) index: ObservationIndex,
    pub(crate) templates: Vec<TemplateNodes>,
    to_come: Vec<Node>,
    pub(crate) summaries: Box<[NodeSummary]>,
    /// Every node's place.
    places: HashMap<NodeName, usize>,
    domains: Mutex<HashMap<String, Domains>>,
    /// Whether it matters which namespace a pod is in.
    pub(crate) has_namespace_policies: bool,
}

/// The other fields follow from these.
impl PartialEq for NodeSet {
    fn eq(&self, other: &Self) -> bool {
        (&self.observation, &self.templates, &self.to_come)
            == (&other.observation, &other.templates, &other.to_come)
    }
}

impl NodeSet {
    pub(crate) fn new(observation: Arc<Observation>, templates: &[NodeTemplate]) -> Self {
        let (mut groups, mut to_come, index) =
            (Vec::new(), Vec::new(), ObservationIndex::of(&observation));
        let loads = if templates.is_empty() { Vec::new() } else { unlisted_loads(&observation) };
        for template in templates {
            let nodes = observation.nodes.iter().enumerate();
            let existing: Vec<_> = nodes.filter(|(_, node)| template.covers(node)).collect();
            let mut labels = inherited_labels(&existing, &observation.nodes);
            labels.extend(template.new_labels());
            let mut node = |number: u32| {
                let name = format!("{}{MARK}{}", template.name, number + 1);
                labels.insert(HOSTNAME.into(), name.clone());
                Node {
                    name: NodeName::trusted(name),
                    labels: Labels::trusted(labels.clone()),
                    taints: template.taints.clone(),
                    ready: true,
                    cordoned: false,
                    capacity: template.allocatable.clone(),
                    allocatable: Resources::default(),
                }
            };

            let mut load = Resources::default();
            existing.iter().for_each(|(index, _)| load.raise_to(&loads[*index]));
            let (sample, mut daemons) = (node(0), Vec::new());
            for (key, daemon) in observation.objects.daemon_sets.iter() {
                if daemon.rules.obstacle(&sample).is_none() {
                    load += &daemon_size(&observation, &index, key, daemon);
                    daemons.push(key.to_owned());
                }
            }
            let allocatable = template.allocatable.less(&load).at_least_zero();
            let count = existing.len().try_into().unwrap_or(u32::MAX);
            let first = observation.nodes.len() + to_come.len();
            let new = (count..template.max_nodes).map(node);
            to_come.extend(new.map(|node| Node { allocatable: allocatable.clone(), ..node }));
            groups.push(TemplateNodes {
                template: template.name.clone(),
                existing: count,
                to_come: first..observation.nodes.len() + to_come.len(),
                allocatable,
                model: existing.iter().find(|(_, node)| node.ready).map(|(index, _)| *index),
                daemons,
            });
        }

        let names = observation.nodes.iter().chain(&to_come).map(|node| node.name.clone());
        Self {
            places: names.zip(0..).collect(),
            summaries: observation.nodes.iter().chain(&to_come).map(NodeSummary::of).collect(),
            domains: Mutex::default(),
            has_namespace_policies: Lookup::of_cluster(&observation.objects)
                .has_namespace_policies(),
            index,
            observation,
            templates: groups,
            to_come,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.to_come().end
    }

    /// Reading a label of every node takes longer than a whole fit otherwise does, so the result
    /// is kept. `may_read` is asked first if it is not, and with no for an answer no node has one.
    pub(crate) fn domains(&self, key: &str, may_read: impl FnOnce() -> bool) -> Domains {
        let kept = || self.domains.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = kept().get(key) {
            return Arc::clone(known);
        }
        if !may_read() {
            return vec![None; self.len()].into();
        }
        let (mut numbers, mut count) = (HashMap::new(), 0..);
        let mut number = |value| *numbers.entry(value).or_insert_with(|| count.next());
        let domains: Domains =
            self.iter().map(|node| node.labels.get(key).and_then(&mut number)).collect();
        let mut kept = kept();
        if kept.len() < KEPT_KEYS {
            kept.insert(key.into(), Arc::clone(&domains));
        }
        domains
    }

    /// The groups of a namespace, each with its place in the observation.
    pub(crate) fn groups_in(
        &self,
        namespace: &str,
    ) -> impl Iterator<Item = (usize, &PodGroup)> + use<'_> {
        self.index
            .groups_in(namespace)
            .iter()
            .map(|place| (*place, &self.observation.pod_groups[*place]))
    }

    /// Those that `scope` covers.
    pub(crate) fn groups_of(&self, scope: &PodScope) -> impl Iterator<Item = (usize, &PodGroup)> {
        self.groups_in(scope.namespace.as_str()).filter(|(_, group)| scope.covers(group))
    }

    /// The DaemonSets that would run on a new node of a kind, each with its namespace.
    pub(crate) fn daemons_of(
        &self,
        kind: &TemplateNodes,
    ) -> impl Iterator<Item = (&str, &DaemonSet)> {
        let all = self.observation.objects.daemon_sets.read().ok();
        kind.daemons.iter().filter_map(move |key| {
            let (key, daemon) = all?.get_key_value(key)?;
            Some((key.split_once('/')?.0, daemon))
        })
    }

    /// The node itself or, for one that is still to come, an existing one of its kind.
    pub(crate) fn model_of(&self, index: usize) -> Option<usize> {
        if self.exists(index) { Some(index) } else { self.template_of(index)?.model }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Node> {
        self.observation.nodes.iter().chain(&self.to_come)
    }

    /// Where the nodes that are still to come are.
    pub(crate) fn to_come(&self) -> Range<usize> {
        let first = self.observation.nodes.len();
        first..first + self.to_come.len()
    }

    pub(crate) fn exists(&self, index: usize) -> bool {
        index < self.observation.nodes.len()
    }

    pub(crate) fn template_of(&self, index: usize) -> Option<&TemplateNodes> {
        self.templates.iter().find(|kind| kind.to_come.contains(&index))
    }

    pub(crate) fn find(&self, name: &NodeName) -> Option<usize> {
        self.places.get(name).copied()
    }
}

impl Index<usize> for NodeSet {
    type Output = Node;

    fn index(&self, index: usize) -> &Node {
        let existing = &self.observation.nodes;
        existing.get(index).unwrap_or_else(|| &self.to_come[index - existing.len()])
    }
}

/// The labels that a kind's nodes share, but for those that name a node. A kind with no nodes gets
/// the platform that all the cluster's have, which most charts and DaemonSets select.
fn inherited_labels(of_kind: &[(usize, &Node)], all: &[Node]) -> BTreeMap<String, String> {
    let nodes: Vec<_> = match of_kind {
        [] => all.iter().collect(),
        _ => of_kind.iter().map(|(_, node)| *node).collect(),
    };
    let Some(first) = nodes.first() else { return BTreeMap::new() };
    let own_names = [Some(first.name.as_str()), first.labels.get(HOSTNAME)];
    let mut shared = first.labels.to_map();
    shared.retain(|key, value| {
        (!of_kind.is_empty() || PLATFORM.contains(&key.as_str()))
            && !own_names.contains(&Some(value))
            && nodes.iter().all(|node| node.labels.get(key) == Some(value))
    });
    shared
}

/// Its running pods also show what admission adds to its template.
fn daemon_size(
    observation: &Observation,
    index: &ObservationIndex,
    key: &str,
    daemon: &DaemonSet,
) -> Resources {
    let mut size = daemon.requests.clone();
    for group in index.daemons.iter().map(|place| &observation.pod_groups[*place]) {
        if key.split_once('/') == Some((group.namespace.as_str(), &group.controller)) {
            size.raise_to(&group.requests);
        }
    }
    size
}

/// What static pods take on each node, and the pods of DaemonSets that are not known.
fn unlisted_loads(observation: &Observation) -> Vec<Resources> {
    let mut loads = vec![Resources::default(); observation.nodes.len()];
    let lookup = Lookup::of_cluster(&observation.objects);
    for group in observation.pod_groups.iter().filter(|group| group.is_daemon) {
        let listed =
            lookup.existing::<DaemonSet>(Some(group.namespace.as_str()), &group.controller);
        let pods =
            group.pods.iter().filter(|pod| !pod.terminating && !matches!(listed, Ok(Some(_))));
        pods.filter_map(|pod| pod.node).for_each(|node| loads[node] += &group.requests);
    }
    loads
}
