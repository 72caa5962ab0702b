//! Finds the members of a control plane.

pub(crate) mod link;

use std::collections::BTreeMap;

use berth_kube::{ClusterClient, ClusterError, ListParams};
use berth_model::NodeName;
use berth_model::checks::{CheckSettings, MemberAddress, MemberAddresses};
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};

use crate::nodes::{self, NodeView};
use crate::read::printable;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// Its node's name, or else its IP address.
    pub name: NodeName,
    /// Where it listens, unless its node has no address.
    pub address: Option<MemberAddress>,
}

impl Member {
    /// At the address that `overrides` gives for its name or its host, if any.
    pub(crate) fn overridden(&self, overrides: &MemberAddresses) -> Self {
        let host = self.address.as_ref().map(|address| NodeName::trusted(address.host()));
        let given = overrides.get(&self.name).or_else(|| overrides.get(host.as_ref()?));
        Self { name: self.name.clone(), address: given.or(self.address.as_ref()).cloned() }
    }
}

fn addresses(slice: EndpointSlice) -> Option<Vec<MemberAddress>> {
    let port = slice.ports?.first()?.port?.try_into().ok()?;
    let address = |endpoint: Endpoint| MemberAddress::new(endpoint.addresses.first()?, port).ok();
    Some(slice.endpoints.into_iter().filter_map(address).collect())
}

/// The members by name, from the `kubernetes` EndpointSlice or else the control plane's nodes. It
/// dials none of them. `server` is the host and port in the kubeconfig.
pub async fn discover(
    client: &ClusterClient,
    server: (&str, u16),
) -> Result<Vec<Member>, ClusterError> {
    let slices = client.list(
        "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices",
        ListParams::default().labels("kubernetes.io/service-name=kubernetes"),
        "list endpointslices.discovery.k8s.io in the namespace default",
        addresses,
    );
    // Either source will do where the other is forbidden. A passing fault must not change the list.
    let slices = match slices.await {
        Err(error) if !matches!(error, ClusterError::Permission(_)) => return Err(error),
        slices => slices.map(|slices| slices.concat()),
    };
    let (slices, nodes) = match (slices, nodes::of_control_plane(client).await) {
        (Ok(slices), Ok(nodes)) => (slices, nodes),
        (Ok(slices), Err(ClusterError::Permission(_))) if !slices.is_empty() => (slices, vec![]),
        (Err(ClusterError::Permission(_)), Ok(nodes)) if !nodes.is_empty() => (vec![], nodes),
        (Err(error), _) | (_, Err(error)) => return Err(error),
    };
    Ok(join(&slices, &nodes, server))
}

fn join(endpoints: &[MemberAddress], nodes: &[NodeView], server: (&str, u16)) -> Vec<Member> {
    let node_at =
        |host: &str| nodes.iter().find(|node| node.addresses.iter().any(|a| a.address == host));
    let mut members = BTreeMap::new();
    for endpoint in endpoints {
        let by_host = || NodeName::trusted(printable(endpoint.host()));
        let name = node_at(endpoint.host()).map_or_else(by_host, |node| node.name.clone());
        members.entry(name).or_insert_with(|| Some(endpoint.clone()));
    }
    // A member that goes down leaves the slice, and only its node still tells of it. But where the
    // slice has other addresses than the nodes', they would be the same members twice.
    if endpoints.iter().all(|endpoint| node_at(endpoint.host()).is_some()) {
        let port = (endpoints.first().map(MemberAddress::port))
            .or_else(|| node_at(server.0).map(|_| server.1))
            .unwrap_or(MemberAddress::DEFAULT_PORT);
        for node in nodes {
            let of_kind = |kind| node.addresses.iter().find(|address| address.kind == kind);
            let host = of_kind("InternalIP").or_else(|| of_kind("ExternalIP"));
            let address = host.and_then(|host| MemberAddress::new(&host.address, port).ok());
            members.entry(node.name.clone()).or_insert(address);
        }
    }
    let members = members.into_iter().map(|(name, address)| Member { name, address });
    members.take(CheckSettings::MAX_MEMBERS).collect()
}
