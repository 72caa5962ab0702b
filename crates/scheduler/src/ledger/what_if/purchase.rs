//! Supposes that nodes have joined some clusters.

use std::sync::Arc;

use berth_model::cluster::{Cluster, NodeTemplate};
use berth_model::observation::{Node, Observation};
use berth_model::{ClusterName, Error, Labels, NodeName, Selector, TemplateName, Timestamp};

use crate::ledger::Ledger;
use crate::node_set::{HOSTNAME, NodeSet};

const MAX_NODES: u64 = 100_000;
/// It sorts after the first character of any real node's name.
const MARK: char = '~';

#[derive(Clone, Debug)]
pub struct NodeAddition {
    pub clusters: Selector,
    pub kind: NodeKind,
    /// For each of the clusters.
    pub count: u32,
}

#[derive(Clone, Debug)]
pub enum NodeKind {
    /// Each cluster's own template of this name.
    Declared(TemplateName),
    Given(NodeTemplate),
}

/// One cluster's kinds and counts.
type Purchase = Vec<(NodeTemplate, u32)>;

impl NodeKind {
    fn in_cluster<'a>(&'a self, cluster: &'a Cluster) -> Option<&'a NodeTemplate> {
        match self {
            Self::Declared(name) => {
                cluster.settings.node_templates.iter().find(|it| it.name == *name)
            }
            Self::Given(template) => Some(template),
        }
    }
}

/// As an autoscaler's would be: with the labels that their kind shares, and less their DaemonSets.
fn new_nodes(observation: &Arc<Observation>, kind: &NodeTemplate, count: u32) -> Vec<Node> {
    let existing = observation.nodes.iter().filter(|node| kind.covers(node)).count();
    let max_nodes = count.saturating_add(existing.try_into().unwrap_or(u32::MAX));
    let nodes =
        NodeSet::new(Arc::clone(observation), &[NodeTemplate { max_nodes, ..kind.clone() }]);
    nodes.to_come().map(|place| nodes[place].clone()).collect()
}

/// They come last, since the nodes are in order of name and pods refer to them by place.
fn with_nodes(observation: &Observation, nodes: Vec<Node>) -> Observation {
    let mut grown = observation.clone();
    for (number, node) in nodes.into_iter().enumerate() {
        let (name, mut labels) = (format!("{MARK}new-{number:06}"), node.labels.to_map());
        labels.insert(HOSTNAME.into(), name.clone());
        let (name, labels) = (NodeName::trusted(name), Labels::trusted(labels));
        grown.nodes.push(Node { name, labels, ..node });
    }
    grown
}

impl Ledger {
    fn purchases(&self, additions: &[NodeAddition]) -> Result<Vec<(ClusterName, Purchase)>, Error> {
        let (mut all, mut is_used) = (Vec::new(), vec![false; additions.len()]);
        for cluster in self.clusters() {
            let mut own = Vec::new();
            for (NodeAddition { clusters, kind, count }, is_used) in
                additions.iter().zip(&mut is_used)
            {
                let is_selected = clusters.unmet(|key| cluster.label(key)).is_none();
                if let Some(kind) = kind.in_cluster(cluster).filter(|_| is_selected)
                    && self.observed(&cluster.name).is_some()
                {
                    own.push((kind.clone(), *count));
                    *is_used = true;
                }
            }
            all.extend((!own.is_empty()).then(|| (cluster.name.clone(), own)));
        }
        let Some(index) = is_used.iter().position(|is_used| !is_used) else { return Ok(all) };
        let problem = match &additions[index].kind {
            NodeKind::Declared(name) => {
                format!("selects no observed cluster that has a node template named {name}")
            }
            NodeKind::Given(_) => "selects no cluster that has been observed".into(),
        };
        Err(Error::invalid(format_args!("add_nodes[{index}]"), problem))
    }

    /// Returns how many there are in all.
    pub(super) fn add_nodes(
        &mut self,
        additions: &[NodeAddition],
        now: Timestamp,
    ) -> Result<u64, Error> {
        let purchases = self.purchases(additions)?;
        let counts = purchases.iter().flat_map(|(_, own)| own).map(|(_, count)| u64::from(*count));
        let total = counts.sum();
        if total > MAX_NODES {
            let problem = format!("{total} nodes in all; the limit is {MAX_NODES}");
            return Err(Error::invalid("add_nodes", problem));
        }
        for (cluster, own) in purchases {
            let observed = self.observed(&cluster).filter(|_| !self.effort.has_run_out());
            let Some(observation) = observed.map(|it| it.capacity.observation()) else { break };
            let nodes = own.iter().flat_map(|(kind, count)| new_nodes(observation, kind, *count));
            self.suppose_observed(&cluster, with_nodes(observation, nodes.collect()), now);
        }
        Ok(total)
    }
}
