//! Reads one pod template: its size, its nodes, its ports, and what in it is not modelled.

use berth_model::decision::Concern;
use berth_model::demand::NodeRules;
use berth_model::{Labels, Resources, check_count};

use crate::field::{Field, Read};
use crate::requests::{self, Container};
use crate::warnings::Warnings;
use crate::{Object, node_rules};

const MAX_HOST_PORTS: usize = 1024;

pub(crate) struct Pod<'a> {
    pub(crate) spec: Field<'a>,
    pub(crate) labels: Labels,
    pub(crate) requests: Resources,
    pub(crate) rules: NodeRules,
    pub(crate) uses_host_network: bool,
    /// By number.
    host_ports: Vec<HostPort<'a>>,
}

struct HostPort<'a> {
    number: u32,
    protocol: &'a str,
    /// `None` is every address.
    address: Option<&'a str>,
}

impl<'a> Pod<'a> {
    /// `template` has the pod's `metadata` and `spec`, and is part of `object`.
    pub(crate) fn read(
        template: &Field<'a>,
        object: &'a Object,
        warnings: &mut Warnings<'a>,
    ) -> Read<Self> {
        let spec = template.get("spec")?;
        let containers = requests::containers(&spec)?;
        let requests = requests::read(&spec, &containers)?;
        let uses_host_network = spec.get("hostNetwork")?.flag()?;
        let host_ports = host_ports(&containers, uses_host_network)?;

        let names = |path| Read::Ok(!spec.get(path)?.text()?.is_empty());
        let lists = |path| Read::Ok(!spec.get(path)?.items()?.is_empty());
        let scheduler = spec.get("schedulerName")?.text()?;
        let affinity = "affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution";
        for (applies, concern) in [
            (requests.has_gap, Concern::NoRequests),
            (!host_ports.is_empty(), Concern::HostPorts),
            (!matches!(scheduler, "" | "default-scheduler"), Concern::Scheduler),
            (names("nodeName")?, Concern::NodeName),
            (names("runtimeClassName")?, Concern::RuntimeClass),
            (names("priorityClassName")?, Concern::Priority),
            (lists(affinity)?, Concern::PodAffinity),
            (lists("resourceClaims")?, Concern::ResourceClaims),
            (lists("schedulingGates")?, Concern::SchedulingGates),
        ] {
            warnings.add_if(applies, concern, object);
        }

        Ok(Self {
            labels: template.get("metadata.labels")?.labels()?,
            requests: requests.total,
            rules: node_rules::read(&spec)?,
            uses_host_network,
            host_ports,
            spec,
        })
    }

    /// Whether the two want the same host port, and so cannot share a node.
    pub(crate) fn clashes_with(&self, other: &Self) -> bool {
        self.host_ports.iter().any(|ours| {
            let first = other.host_ports.partition_point(|port| port.number < ours.number);
            let same = other.host_ports.iter().skip(first).take_while(|p| p.number == ours.number);
            same.filter(|theirs| theirs.protocol == ours.protocol)
                .any(|theirs| ours.address.zip(theirs.address).is_none_or(|(a, b)| a == b))
        })
    }
}

fn host_ports<'a>(containers: &[Container<'a>], on_host: bool) -> Read<Vec<HostPort<'a>>> {
    /// Addresses and protocols of one port. More would make comparing two pods slow.
    const MAX_VARIANTS: usize = 8;
    let mut ports: Vec<HostPort<'_>> = Vec::new();
    for container in containers.iter().filter(|container| container.is_lasting) {
        for port in container.spec.get("ports")?.items()? {
            let number = match port.get("hostPort")?.count()? {
                None | Some(0) if on_host => port.get("containerPort")?.count()?,
                given => given,
            };
            let Some(number @ 1..) = number else { continue };
            let protocol = Some(port.get("protocol")?.text()?).filter(|name| !name.is_empty());
            let address =
                Some(port.get("hostIP")?.text()?).filter(|a| !matches!(*a, "" | "0.0.0.0"));
            ports.push(HostPort { number, protocol: protocol.unwrap_or("TCP"), address });
            let variants = ports.iter().filter(|other| other.number == number).count();
            port.check(check_count(variants, MAX_VARIANTS))?;
            port.check(check_count(ports.len(), MAX_HOST_PORTS))?;
        }
    }
    ports.sort_by_key(|port| port.number);
    Ok(ports)
}
