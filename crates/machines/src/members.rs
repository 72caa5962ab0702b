//! A group's machines, each joined with its node.

use berth_health::nodes::{self, NodeAddress, NodeView, Problem};
use berth_kube::dynamic::{items, text};
use berth_model::{Selector, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use crate::credentials::Literals;
use crate::dialect::DEPLOYMENT_LABEL;
use crate::json::{name_of, owner, time};
use crate::providers::ssh_user;
use crate::{Dialect, Group, MachineApi, MachineError};

/// Something that is wrong with a machine or its node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// Whether the node reports it, and not the machine.
    pub is_of_node: bool,
    /// Whether the machine's controller has given up.
    pub is_final: bool,
    /// For programs.
    pub reason: String,
    /// For people.
    pub message: String,
}

/// A machine of a group.
#[derive(Clone, Debug)]
pub struct Member {
    /// The Machine's name.
    pub name: String,
    /// When it was made.
    pub create_time: Option<Timestamp>,
    /// When its deletion began.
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
    fn new(group: &Group, machine: &Value, nodes: &[NodeView]) -> Self {
        let (node, spec) = (node_of(group.dialect, machine, nodes).cloned(), &machine["spec"]);
        let told = items(&machine["status"]["addresses"]);
        let addresses = match &node {
            Some(node) if !node.addresses.is_empty() => node.addresses.clone(),
            _ => told.filter_map(|address| NodeAddress::deserialize(address).ok()).collect(),
        };
        // During a rollout, a machine may be of an older template than the group's.
        let own = group.dialect.read(&serde_json::json!({"spec": {"template": {"spec": spec}}}));
        let (literals, of_group) = (Literals::within(&own), group.literals());
        let mut own_faults = faults_of(&machine["status"]);
        for fault in &mut own_faults {
            fault.message = of_group.scrub(&literals.scrub(&fault.message));
        }
        Self {
            name: name_of(machine).into(),
            create_time: time(&machine["metadata"]["creationTimestamp"]),
            delete_time: time(&machine["metadata"]["deletionTimestamp"]),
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

fn node_of<'a>(dialect: Dialect, machine: &Value, nodes: &'a [NodeView]) -> Option<&'a NodeView> {
    let find = |wanted: &str, field: fn(&NodeView) -> &str| {
        nodes.iter().find(|node| !wanted.is_empty() && field(node) == wanted)
    };
    let (reference, provider_id) =
        (&machine["status"]["nodeRef"], text(&machine["spec"]["providerID"]));
    match dialect {
        Dialect::MachineController => find(text(&reference["uid"]), |node| &node.uid)
            .or_else(|| find(name_of(machine), |node| node.name.as_str())),
        _ => find(provider_id, |node| &node.provider_id)
            .or_else(|| find(text(&reference["name"]), |node| node.name.as_str())),
    }
}

fn faults_of(status: &Value) -> Vec<Fault> {
    let fault = |is_final, reason: &Value, message: &Value| {
        let (reason, message) = (text(reason).to_owned(), text(message).to_owned());
        let message = if message.is_empty() { reason.clone() } else { message };
        (!message.is_empty()).then_some(Fault { is_of_node: false, is_final, reason, message })
    };
    let deprecated = &status["deprecated"]["v1beta1"];
    let last_word = fault(true, &status["errorReason"], &status["errorMessage"])
        .or_else(|| fault(true, &status["failureReason"], &status["failureMessage"]))
        .or_else(|| fault(true, &deprecated["failureReason"], &deprecated["failureMessage"]));
    // Cluster API sums the other conditions up in this one. v1beta1 marks mere progress as Info.
    let unready = items(&status["conditions"])
        .find(|it| it["type"] == "Ready" && it["status"] == "False" && it["severity"] != "Info")
        .and_then(|it| fault(false, &it["reason"], &it["message"]));
    last_word.into_iter().chain(unready).collect()
}

/// The objects that a MachineDeployment has made.
pub(crate) struct Family {
    pub(crate) sets: Vec<Value>,
    pub(crate) machines: Vec<Value>,
}

impl MachineApi {
    /// Two groups may share a selector, so an owner counts for more than the labels do.
    pub(crate) async fn family(&self, group: &Group) -> Result<Family, MachineError> {
        let selector = group.selector();
        let (mut sets, mut machines) =
            tokio::try_join!(self.all("MachineSet", &selector), self.all("Machine", &selector))?;
        let would_adopt = |orphan: &Value| match self.dialect {
            Dialect::MachineController => !selector.is_empty(),
            _ => orphan["metadata"]["labels"][DEPLOYMENT_LABEL] == group.name(),
        };
        sets.retain(|set| match owner(set, "MachineDeployment") {
            Some(owner) => owner["uid"] == group.uid(),
            None => would_adopt(set),
        });
        machines.retain(|machine| match owner(machine, "MachineSet") {
            Some(owner) => sets.iter().any(|set| set["metadata"]["uid"] == owner["uid"]),
            None => would_adopt(machine),
        });
        machines.sort_by(|a, b| name_of(a).cmp(name_of(b)));
        Ok(Family { sets, machines })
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
        let machines = self.family(group).await?.machines;
        Ok(machines.iter().map(|machine| Member::new(group, machine, nodes)).collect())
    }

    /// The cluster that the nodes are in.
    pub fn client(&self) -> &berth_kube::ClusterClient {
        &self.cluster.client
    }
}
