//! The steps of a bootstrap and of its undoing. Their names are stored, so they never change.

use std::fmt;
use std::str::FromStr;

use berth_model::Invalid;
use strum::IntoEnumIterator;

use crate::Profile;

/// One step of a bootstrap. It displays as its name, and parses from it.
#[derive(Clone, Debug, PartialEq, Eq, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Step {
    /// Changes nothing, and fails if any object's name is taken by one that is not Berth's.
    Check,
    /// The build namespace and the builder's ServiceAccount.
    Build,
    /// The registry's claim, password file, Service and Deployment.
    Registry,
    /// The Secret that builders sign in with.
    Credentials,
    /// The registry's NodePort Service.
    NodePort,
    /// The namespace of the DaemonSets that change nodes.
    NodeNamespace,
    /// The registry as a mirror on each node.
    Mirror,
    /// The Service through which nodes reach the cluster's DNS.
    DnsService,
    /// The cluster's domain on each node.
    NodeDns,
    /// The add-on of this name.
    Addon(String),
    /// Deletes the objects that the profile lists as obsolete.
    Obsolete,
    /// Deletes what Berth made earlier and the profile no longer has.
    Prune,
}

/// A profile's steps, in the order to run them.
pub fn steps(profile: &Profile) -> Vec<Step> {
    let (registry, nodes) = (&profile.settings.registry, &profile.settings.nodes);
    let optional = [
        (registry.node_port.enabled, Step::NodePort),
        (nodes.mirror.enabled || nodes.dns.enabled, Step::NodeNamespace),
        (nodes.mirror.enabled, Step::Mirror),
        (nodes.dns.enabled, Step::DnsService),
        (nodes.dns.enabled, Step::NodeDns),
    ];
    [Step::Check, Step::Build, Step::Registry, Step::Credentials]
        .into_iter()
        .chain(optional.into_iter().filter_map(|(is_on, step)| is_on.then_some(step)))
        .chain(profile.addons.iter().map(|addon| Step::Addon(addon.name.to_string())))
        .chain((!profile.obsolete.is_empty()).then_some(Step::Obsolete))
        .chain([Step::Prune])
        .collect()
}

impl Step {
    /// The value of the owner label on its objects.
    pub(crate) fn label(&self) -> &'static str {
        self.into()
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Addon(name) => write!(f, "addon:{name}"),
            _ => f.write_str(self.label()),
        }
    }
}

impl FromStr for Step {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        let addon = name.strip_prefix("addon:").map(|addon| Self::Addon(addon.into()));
        let step = addon.or_else(|| Self::iter().find(|step| step.to_string() == name));
        step.ok_or_else(|| Invalid(format!("there is no step named {name}")))
    }
}

/// One step of an unbootstrap. It displays as its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum UnbootstrapStep {
    /// Takes Berth's settings off each node, one node at a time.
    RestoreNodes,
    /// Deletes Berth's objects, and waits until they are gone.
    DeleteObjects,
}

/// The steps of an unbootstrap, in the order to run them.
pub fn unbootstrap_steps() -> Vec<UnbootstrapStep> {
    vec![UnbootstrapStep::RestoreNodes, UnbootstrapStep::DeleteObjects]
}
