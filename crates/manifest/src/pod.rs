//! Reads one pod template: its size, its nodes, its ports, and what in it is not modelled.

use berth_model::decision::Concern;
use berth_model::demand::{NodeRules, PodResources};
use berth_model::observation::{DeviceClaim, HostPort};
use berth_model::{Labels, check_count};

use crate::field::{Field, Read};
use crate::node::Node;
use crate::requests::{self, Container};
use crate::warnings::Warnings;
use crate::{Source, node_rules};

const MAX_HOST_PORTS: usize = 1024;

pub(crate) struct Pod<'a> {
    /// It has the pod's `metadata` and `spec`.
    pub(crate) template: &'a Node,
    pub(crate) spec: Field<'a>,
    pub(crate) labels: Labels,
    pub(crate) resources: PodResources,
    pub(crate) rules: NodeRules,
    pub(crate) uses_host_network: bool,
    /// By number.
    pub(crate) host_ports: Vec<HostPort>,
}

impl<'a> Pod<'a> {
    pub(crate) fn read(template: &Field<'a>, raises_cpu_limits: bool) -> Read<Self> {
        let spec = template.get("spec")?;
        let containers = requests::containers(&spec)?;
        let uses_host_network = spec.get("hostNetwork")?.flag()?;
        Ok(Self {
            template: template.value,
            resources: requests::read(&spec, &containers, raises_cpu_limits)?,
            host_ports: host_ports(&containers, uses_host_network)?,
            labels: template.get("metadata.labels")?.labels()?,
            rules: node_rules::read(&spec)?,
            uses_host_network,
            spec,
        })
    }

    /// Names what is not modelled. `object` has its template.
    pub(crate) fn warn(&self, object: &'a Source, warnings: &mut Warnings<'a>) -> Read<()> {
        let spec = &self.spec;
        let scheduler = spec.get("schedulerName")?.text()?;
        for (applies, concern) in [
            (requests::has_gap(&self.resources), Concern::NoRequests),
            (!matches!(scheduler, "" | "default-scheduler"), Concern::Scheduler),
            (!spec.get("nodeName")?.text()?.is_empty(), Concern::NodeName),
            (!spec.get("schedulingGates")?.items()?.is_empty(), Concern::SchedulingGates),
        ] {
            warnings.add_if(applies, concern, object);
        }
        Ok(())
    }

    /// The name in a field of its spec, if there is one.
    pub(crate) fn name_at(&self, path: &'static str) -> Read<Option<String>> {
        Ok(Some(self.spec.get(path)?.name()?).filter(|name| !name.is_empty()).map(Into::into))
    }

    pub(crate) fn device_claims(&self) -> Read<Vec<DeviceClaim>> {
        let read = |claim: &Field<'_>| {
            let template = claim.get("resourceClaimTemplateName")?.name()?;
            match (claim.get("resourceClaimName")?.name()?, template) {
                ("", "") => {
                    Err(claim.refuse("needs resourceClaimName or resourceClaimTemplateName"))
                }
                ("", name) => Ok(DeviceClaim::FromTemplate { template: name.into(), made: None }),
                (name, _) => Ok(DeviceClaim::Named(name.into())),
            }
        };
        self.spec.get("resourceClaims")?.rules()?.iter().map(read).collect()
    }
}

fn host_ports(containers: &[Container<'_>], on_host: bool) -> Read<Vec<HostPort>> {
    /// Addresses and protocols of one port. More would make comparing two pods slow.
    const MAX_VARIANTS: usize = 8;
    let mut ports: Vec<HostPort> = Vec::new();
    for container in containers.iter().filter(|container| container.is_lasting) {
        for port in container.spec.get("ports")?.items()? {
            let inner = || port.get("containerPort")?.count();
            let number = match port.get("hostPort")?.count()? {
                None | Some(0) if on_host => inner()?,
                given if on_host && given != inner()? => {
                    return Err(
                        port.refuse("must have hostPort equal containerPort on hostNetwork")
                    );
                }
                given => given,
            };
            let Some(number @ 1..) = number else { continue };
            if number > u16::MAX.into() {
                return Err(port.refuse("must have a number from 1 to 65535"));
            }
            let protocol = port.get("protocol")?.choice(["TCP", "UDP", "SCTP"])?;
            ports.push(HostPort::new(number, protocol, port.get("hostIP")?.text()?));
            let variants = ports.iter().filter(|other| other.number == number).count();
            port.check(check_count(variants, MAX_VARIANTS))?;
            port.check(check_count(ports.len(), MAX_HOST_PORTS))?;
        }
    }
    ports.sort_by_key(|port| port.number);
    Ok(ports)
}
