//! Names what affects scheduling and is not modelled: one short line for each concern.

use std::collections::BTreeMap;

use crate::Object;

const NAMES_SHOWN: usize = 3;
const NAME_LENGTH: usize = 80;

/// In the order in which they are reported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Concern {
    UnknownWorkload,
    NoRequests,
    Suspended,
    HelmHook,
    Repeated,
    Autoscaler,
    NamespacePolicy,
    NodeName,
    PodAffinity,
    OutsideAntiAffinity,
    OutsideSpread,
    HostPorts,
    RuntimeClass,
    Scheduler,
    Priority,
    ResourceClaims,
    SchedulingGates,
    OutsideClaim,
    SharedClaim,
    DaemonStorage,
}

impl Concern {
    fn text(self) -> &'static str {
        match self {
            Self::UnknownWorkload => "may run pods, which are not counted: the kind is unknown",
            Self::NoRequests => "a container with no cpu or memory request counts as none",
            Self::Suspended => "suspended, so counted as no pods",
            Self::HelmHook => "not counted: a Helm hook that no install or upgrade runs",
            Self::Repeated => "given more than once; the last one counts",
            Self::Autoscaler => "autoscaling is not modelled; workloads count as written",
            Self::NamespacePolicy => "its defaults and limits are not applied",
            Self::NodeName => "nodeName is set, so only a node of that name fits",
            Self::PodAffinity => "required pod affinity is not checked",
            Self::OutsideAntiAffinity => {
                "anti-affinity against pods outside this request is not checked"
            }
            Self::OutsideSpread => "topology spread does not count pods outside this request",
            Self::HostPorts => "host ports are not checked against pods outside this request",
            Self::RuntimeClass => "runtimeClassName's overhead and node rules are not applied",
            Self::Scheduler => "has another schedulerName, but is judged by kube-scheduler's rules",
            Self::Priority => "priorityClassName is ignored: no room is made by preemption",
            Self::ResourceClaims => "resourceClaims are not checked",
            Self::SchedulingGates => "schedulingGates are ignored: the pods count at once",
            Self::OutsideClaim => {
                "mounts a claim from outside this request, whose size and zone are not checked"
            }
            Self::SharedClaim => "several pods mount a claim for one node, which is not checked",
            Self::DaemonStorage => "its ephemeral volumes count once, not once for each node",
        }
    }
}

/// The objects that raise each concern.
#[derive(Default)]
pub(crate) struct Warnings<'a>(BTreeMap<Concern, Vec<&'a Object>>);

impl<'a> Warnings<'a> {
    pub(crate) fn add(&mut self, concern: Concern, object: &'a Object) {
        let objects = self.0.entry(concern).or_default();
        if !objects.last().is_some_and(|last| std::ptr::eq(*last, object)) {
            objects.push(object);
        }
    }

    pub(crate) fn add_if(&mut self, applies: bool, concern: Concern, object: &'a Object) {
        if applies {
            self.add(concern, object);
        }
    }

    pub(crate) fn lines(self) -> impl Iterator<Item = String> {
        self.0.into_iter().map(|(concern, objects)| {
            let names: Vec<_> = objects.iter().take(NAMES_SHOWN).map(|o| title(o)).collect();
            let more = match objects.len() - names.len() {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            format!("{}{more}: {}", names.join(", "), concern.text())
        })
    }
}

fn title(object: &Object) -> String {
    let title = format!("{}/{}", object.kind, object.stem());
    title.chars().filter(|c| !c.is_control()).take(NAME_LENGTH).collect()
}
