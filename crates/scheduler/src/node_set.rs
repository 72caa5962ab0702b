//! The nodes that a cluster has, followed by those that its autoscaler can still add.

use std::ops::{Index, Range};
use std::sync::Arc;

use berth_model::cluster::NodeTemplate;
use berth_model::observation::{Node, Observation};
use berth_model::{Labels, NodeName, Resources, TemplateName};

const HOSTNAME: &str = "kubernetes.io/hostname";
/// Between a template's name and a number. No real node's name has it.
const MARK: char = '+';

/// The nodes of one template.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TemplateNodes {
    pub(crate) template: TemplateName,
    pub(crate) existing: u32,
    /// Where those still to come are in the node set.
    pub(crate) to_come: Range<usize>,
    /// Of a new node, less its DaemonSets.
    pub(crate) allocatable: Resources,
}

/// A node that is still to come is numbered on from the existing ones of its template. So when a real
/// one arrives the lowest number goes, and what was held there moves.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NodeSet {
    pub(crate) observation: Arc<Observation>,
    pub(crate) templates: Vec<TemplateNodes>,
    to_come: Vec<Node>,
}

impl NodeSet {
    pub(crate) fn new(observation: Arc<Observation>, templates: &[NodeTemplate]) -> Self {
        let (mut groups, mut to_come) = (Vec::new(), Vec::new());
        let loads = if templates.is_empty() { Vec::new() } else { daemon_loads(&observation) };
        for template in templates {
            let (mut existing, mut load) = (0_u32, Resources::default());
            for (node, daemons) in observation.nodes.iter().zip(&loads) {
                if template.covers(node) {
                    existing += 1;
                    load.raise_to(daemons);
                }
            }
            let allocatable = template.allocatable.less(&load).at_least_zero();
            let (first, mut labels) =
                (observation.nodes.len() + to_come.len(), template.new_labels());
            for number in existing..template.max_nodes {
                let name = format!("{}{MARK}{}", template.name, number + 1);
                labels.insert(HOSTNAME.into(), name.clone());
                to_come.push(Node {
                    name: NodeName::trusted(name),
                    labels: Labels::trusted(labels.clone()),
                    taints: template.taints.clone(),
                    ready: true,
                    cordoned: false,
                    capacity: template.allocatable.clone(),
                    allocatable: allocatable.clone(),
                });
            }
            let to_come = first..observation.nodes.len() + to_come.len();
            groups.push(TemplateNodes {
                template: template.name.clone(),
                existing,
                to_come,
                allocatable,
            });
        }
        Self { observation, templates: groups, to_come }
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
        self.observation.node_index(name).or_else(|| {
            let (template, number) = name.as_str().split_once(MARK)?;
            let kind = self.templates.iter().find(|kind| kind.template.as_str() == template)?;
            let place = number.parse::<u32>().ok()?.checked_sub(kind.existing + 1)?;
            kind.to_come.clone().nth(place.try_into().ok()?)
        })
    }
}

impl Index<usize> for NodeSet {
    type Output = Node;

    fn index(&self, index: usize) -> &Node {
        let existing = &self.observation.nodes;
        existing.get(index).unwrap_or_else(|| &self.to_come[index - existing.len()])
    }
}

/// What DaemonSets take on each node.
fn daemon_loads(observation: &Observation) -> Vec<Resources> {
    let mut loads = vec![Resources::default(); observation.nodes.len()];
    for group in observation.pod_groups.iter().filter(|group| group.is_daemon) {
        for node in group.pods.iter().filter(|pod| !pod.terminating).filter_map(|pod| pod.node) {
            loads[node] += &group.requests;
        }
    }
    loads
}
