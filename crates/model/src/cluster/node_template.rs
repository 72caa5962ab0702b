//! A kind of node that a cluster's autoscaler adds on demand.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::demand::Taint;
use crate::observation::Node;
use crate::{
    Invalid, Labels, Quantity, ResourceName, Resources, Selector, TemplateName, check_count,
};

const MAX_TEMPLATES: usize = 32;
/// As many as Kubernetes supports in a cluster.
const MAX_NODES: u64 = 5000;
/// The kubelet's default.
const POD_SLOTS: i64 = 110;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeTemplate {
    /// Unique in its cluster.
    pub name: TemplateName,
    /// What pods may use of one node.
    pub allocatable: Resources,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// Finds the existing nodes of this kind. If it is empty, `labels` do.
    pub selector: Selector,
    /// How many there can be, the existing ones included.
    pub max_nodes: u32,
}

impl NodeTemplate {
    pub fn parse_size(mut given: BTreeMap<String, String>) -> Result<Resources, Invalid> {
        let slots = given.remove("pods").map(|slots| slots.parse::<Quantity>()).transpose();
        let slots = slots.map_err(|error| Invalid(format!("pods: {error}")))?;
        let mut size = Resources::parse(&given)?;
        size.pods = POD_SLOTS;
        if let Some(slots) = slots {
            size.set(&ResourceName::trusted("pods"), slots);
        }
        if size.cpu.0 == 0 || size.memory.0 == 0 || size.pods == 0 {
            return Err(Invalid("needs cpu, memory and pods above zero".into()));
        }
        Ok(size)
    }

    /// Checks what concerns a cluster's templates together.
    pub fn check_all(templates: &[Self]) -> Result<(), Invalid> {
        check_count(templates.len(), MAX_TEMPLATES)?;
        let mut names = BTreeSet::new();
        if let Some(twin) = templates.iter().find(|template| !names.insert(&template.name)) {
            return Err(Invalid(format!("two are named {}", twin.name)));
        }
        match templates.iter().map(|template| u64::from(template.max_nodes)).sum() {
            ..=MAX_NODES => Ok(()),
            nodes => Err(Invalid(format!("{nodes} nodes in all; the limit is {MAX_NODES}"))),
        }
    }

    /// Refuses a template whose new nodes would not count against its maximum.
    pub fn check(&self) -> Result<(), Invalid> {
        let labels = self.new_labels();
        self.selector.unmet(|key| labels.get(key).map(String::as_str)).map_or(Ok(()), |unmet| {
            Err(Invalid(format!("a node with the template's labels would not match {unmet}")))
        })
    }

    pub fn covers(&self, node: &Node) -> bool {
        if self.selector.is_empty() {
            return self.labels.are_among(&node.labels);
        }
        self.selector.unmet(|key| node.labels.get(key)).is_none()
    }

    pub fn new_labels(&self) -> BTreeMap<String, String> {
        let all = self.selector.equalities().chain(self.labels.iter());
        all.map(|(key, value)| (key.into(), value.into())).collect()
    }
}
