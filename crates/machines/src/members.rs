//! A group's machines, each joined with its node.

use berth_health::nodes::{self, NodeAddress, NodeView, Problem};
use berth_kube::objects::{DynamicObject, ObjectExt, ResourceExt, items, text};
use berth_kube::timestamp;
use berth_model::{Selector, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use crate::credentials::Literals;
use crate::dialect::DEPLOYMENT_LABEL;
use crate::providers::ssh_user;
use crate::{Dialect, Group, MachineApi, MachineError};

/// Something that is wrong with a machine or its node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// Whether the node reports it, and not the machine.
    pub is_of_node: bool,
    /// Whether the machine's controller has given up.
    pub is_final: bool,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub create_time: Option<Timestamp>,
    pub delete_time: Option<Timestamp>,
    /// What it was told to install.
    pub kubelet_version: String,
    /// Its node's or, until it has one, the cloud's.
    pub addresses: Vec<NodeAddress>,
    /// Whom its image lets in, if that is known.
    pub ssh_user: Option<&'static str>,
    /// Its node, once that has joined.
    pub node: Option<NodeView>,
    own_faults: Vec<Fault>,
}

impl Member {
    fn new(group: &Group, machine: &DynamicObject, nodes: &[NodeView]) -> Self {
        let (node, status) =
            (node_of(group.dialect, machine, nodes).cloned(), &machine.data["status"]);
        let addresses = match &node {
            Some(node) if !node.addresses.is_empty() => node.addresses.clone(),
            _ => items(&status["addresses"]).flat_map(NodeAddress::deserialize).collect(),
        };
        // During a rollout, a machine may be of an older template than the group's.
        let own = group.dialect.read_template(&machine.data);
        let (literals, of_group) = (Literals::within(&own), group.literals());
        let mut own_faults = faults_of(status);
        for fault in &mut own_faults {
            fault.message = of_group.scrub(&literals.scrub(&fault.message));
        }
        Self {
            name: machine.name_any(),
            create_time: machine.metadata.creation_timestamp.as_ref().map(timestamp),
            delete_time: machine.metadata.deletion_timestamp.as_ref().map(timestamp),
            ssh_user: ssh_user(&own.operating_system, &own.cloud.provider),
            kubelet_version: own.kubelet_version,
            addresses,
            node,
            own_faults,
        }
    }

    /// The machine's, and then its node's.
    pub fn faults(&self) -> Vec<Fault> {
        let of_node = |problem: &Problem| {
            let Problem { condition, status, reason, message, .. } = problem;
            let colon = if message.is_empty() { "" } else { ": " };
            Fault {
                is_of_node: true,
                is_final: false,
                reason: if reason.is_empty() { condition } else { reason }.clone(),
                message: format!("{condition} is {status}{colon}{message}"),
            }
        };
        let problems = self.node.iter().flat_map(|node| &node.problems);
        self.own_faults.iter().cloned().chain(problems.map(of_node)).collect()
    }
}

fn node_of<'a>(
    dialect: Dialect,
    machine: &DynamicObject,
    nodes: &'a [NodeView],
) -> Option<&'a NodeView> {
    let find = |wanted: &str, field: fn(&NodeView) -> &str| {
        nodes.iter().find(|node| !wanted.is_empty() && field(node) == wanted)
    };
    let reference = &machine.data["status"]["nodeRef"];
    match dialect {
        Dialect::MachineController => find(text(&reference["uid"]), |node| &node.uid)
            .or_else(|| find(&machine.name_any(), |node| node.name.as_str())),
        _ => find(text(&machine.data["spec"]["providerID"]), |node| &node.provider_id)
            .or_else(|| find(text(&reference["name"]), |node| node.name.as_str())),
    }
}

fn faults_of(status: &Value) -> Vec<Fault> {
    let fault = |is_final, reason: &Value, message: &Value| {
        let (reason, message) = (text(reason).to_owned(), text(message).to_owned());
        let message = if message.is_empty() { reason.clone() } else { message };
        (!message.is_empty()).then_some(Fault { is_of_node: false, is_final, reason, message })
    };
    // The names of machine-controller, of Cluster API's v1beta1, and of its v1beta2.
    let deprecated = &status["deprecated"]["v1beta1"];
    let terminal = fault(true, &status["errorReason"], &status["errorMessage"])
        .or_else(|| fault(true, &status["failureReason"], &status["failureMessage"]))
        .or_else(|| fault(true, &deprecated["failureReason"], &deprecated["failureMessage"]));
    // Cluster API sums the other conditions up in this one. v1beta1 marks mere progress as Info.
    let unready = items(&status["conditions"])
        .find(|it| it["type"] == "Ready" && it["status"] == "False" && it["severity"] != "Info")
        .and_then(|it| fault(false, &it["reason"], &it["message"]));
    terminal.into_iter().chain(unready).collect()
}

fn owner_uid<'a>(object: &'a DynamicObject, kind: &str) -> Option<&'a str> {
    Some(&object.owner_references().iter().find(|owner| owner.kind == kind)?.uid)
}

/// The objects that a MachineDeployment has made.
pub(crate) struct Descendants {
    pub(crate) sets: Vec<DynamicObject>,
    pub(crate) machines: Vec<DynamicObject>,
}

impl MachineApi {
    /// Two groups may share a selector, so an owner counts for more than the labels do.
    pub(crate) async fn descendants(&self, group: &Group) -> Result<Descendants, MachineError> {
        let selector = group.selector();
        let (mut sets, mut machines) =
            tokio::try_join!(self.all("MachineSet", &selector), self.all("Machine", &selector))?;
        let would_adopt = |orphan: &DynamicObject| match self.dialect {
            Dialect::MachineController => !selector.is_empty(),
            _ => orphan.label(DEPLOYMENT_LABEL) == Some(group.name()),
        };
        sets.retain(|set| match owner_uid(set, "MachineDeployment") {
            Some(owner) => owner == group.object.uid_str(),
            None => would_adopt(set),
        });
        machines.retain(|machine| match owner_uid(machine, "MachineSet") {
            Some(owner) => sets.iter().any(|set| set.uid_str() == owner),
            None => would_adopt(machine),
        });
        machines.sort_by_key(ResourceExt::name_any);
        Ok(Descendants { sets, machines })
    }

    /// A group's machines, by name.
    pub async fn members(&self, group: &Group) -> Result<Vec<Member>, MachineError> {
        self.members_among(group, &self.nodes().await?).await
    }

    pub(crate) async fn nodes(&self) -> Result<Vec<NodeView>, MachineError> {
        Ok(nodes::list(&self.cluster.client, &Selector::default()).await?)
    }

    pub(crate) async fn members_among(
        &self,
        group: &Group,
        nodes: &[NodeView],
    ) -> Result<Vec<Member>, MachineError> {
        let machines = self.descendants(group).await?.machines;
        Ok(machines.iter().map(|machine| Member::new(group, machine, nodes)).collect())
    }

    /// The cluster that the nodes are in.
    pub fn client(&self) -> &berth_kube::ClusterClient {
        &self.cluster.client
    }
}
