//! What an application needs: its components, with defaults and corrections applied.

mod likeness;
mod node_rules;
mod peer_rules;
mod pod_size;
mod pod_template;
mod spec;
mod verified;

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

pub use self::likeness::{Evidence, Likeness};
pub use self::node_rules::{NodeRules, NodeTerm, Obstacle, Taint, TaintEffect, Toleration};
pub use self::peer_rules::{Avoidance, PeerRules, Spread};
pub use self::pod_size::PodSize;
pub use self::pod_template::{
    Brought, ClaimTemplate, Container, PodResources, PodTemplate, Portion, Requirements, Scaling,
    SecurityBreaches,
};
pub use self::spec::ComponentSpec;
pub use self::verified::Verified;
use crate::allocation::{NodeAssignments, PodScope};
use crate::observation::{PodIdentity, PodRules};
use crate::resources::Resource;
use crate::{Bytes, ComponentName, Invalid, Labels, Millicores, Resources};

pub const MAX_COMPONENTS: usize = 200;
/// Of a whole demand.
pub const MAX_REPLICAS: u32 = 10_000;

/// What a component is, which decides its defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ComponentKind {
    #[default]
    App,
    Database,
    Redis,
    Rabbitmq,
}

impl ComponentKind {
    /// One replica's requests, and the component's storage.
    fn defaults(self) -> (Resources, Bytes) {
        let (mebibytes, gibibytes) = match self {
            Self::App => (128, 2),
            Self::Database => (256, 1),
            Self::Redis | Self::Rabbitmq => (128, 1),
        };
        (Resources::new(Millicores(100), Bytes(mebibytes << 20), 1), Bytes(gibibytes << 30))
    }
}

/// How long a workload's pods are meant to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Runs {
    Always,
    /// A Job, or a Pod that is not always restarted.
    Once,
    /// A CronJob.
    OnSchedule,
}

/// Identical pods, and their storage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Component {
    /// Unique within the demand.
    pub name: ComponentName,
    pub kind: ComponentKind,
    pub replicas: u32,
    /// What one replica takes, its pod slot included.
    pub requests: Resources,
    /// Recorded for the caller; placement does not use them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<Resources>,
    /// Persistent storage for all replicas together.
    pub storage: Bytes,
    #[serde(default, skip_serializing_if = "NodeRules::is_empty")]
    pub rules: NodeRules,
    /// How its pods keep apart from those of the same demand.
    #[serde(default, skip_serializing_if = "PeerRules::is_empty")]
    pub peers: PeerRules,
    /// Whether it has a replica on each node that it may run on. Its `replicas` are then zero until
    /// it is fitted to a cluster.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_daemon: bool,
    /// How many pods more than `replicas` a rollout may have; `None` is its kind's share.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub surge: Option<u32>,
    /// Labels that tell its pods from those of the other components, where any are known.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub pod_labels: Labels,
    /// A digest of its pod template, which changes when its pods will be replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<u64>,
    /// Known only from manifests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runs: Option<Runs>,
    /// Whether it is known to have volumes, whatever its `storage`. See [`Demand::has_volumes`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_volumes: bool,
    /// Stored in its allocation's [`crate::allocation::Extension`].
    #[serde(skip)]
    pub pod: Option<Arc<PodTemplate>>,
}

impl Component {
    /// Pods that each take `requests` and a pod slot, with no storage and no rules.
    pub fn new(name: ComponentName, replicas: u32, mut requests: Resources) -> Self {
        requests.pods = 1;
        Self {
            name,
            kind: ComponentKind::App,
            replicas,
            requests,
            limits: None,
            storage: Bytes(0),
            rules: NodeRules::default(),
            peers: PeerRules::default(),
            is_daemon: false,
            surge: None,
            pod_labels: Labels::default(),
            template: None,
            runs: None,
            has_volumes: false,
            pod: None,
        }
    }

    /// What selectors see of its pods. `scope` is its workload's.
    pub fn identity<'a>(&'a self, scope: Option<&'a PodScope>) -> PodIdentity<'a> {
        static NO_LABELS: LazyLock<Labels> = LazyLock::new(Labels::default);
        let own = self.pod.as_ref().and_then(|pod| pod.namespace.as_deref());
        PodIdentity {
            namespace: own.or(scope.map(|scope| scope.namespace.as_str())),
            labels: self.pod.as_ref().map_or(&NO_LABELS, |pod| &pod.labels),
            selected_by: scope.filter(|_| self.pod.is_none()).map(|scope| &scope.selector),
        }
    }

    pub fn pod_rules(&self) -> &PodRules {
        self.pod.as_ref().map_or(PodRules::NONE, |pod| &pod.rules)
    }

    /// Whether it may use a cordoned node.
    pub fn tolerates_cordon(&self) -> bool {
        self.is_daemon || self.rules.tolerates_cordon()
    }

    /// Only manifests say that its storage is each replica's own, and so goes with them.
    pub fn scale_to(&mut self, replicas: u32) {
        if self.pod.is_some() && self.replicas > 0 {
            let each = self.storage.0 / i64::from(self.replicas);
            self.storage = Bytes(each.saturating_mul(replicas.into()));
        }
        self.replicas = replicas;
    }

    pub fn has_pods(&self) -> bool {
        self.replicas > 0 || self.is_daemon
    }

    /// A suspended Job has no pods, but is still to run.
    pub fn expects_pods(&self) -> bool {
        self.has_pods() || matches!(self.runs, Some(Runs::Once | Runs::OnSchedule))
    }

    /// Its requests without the pod slot, and without those that may be only its kind's defaults.
    pub fn stated_requests(&self) -> Resources {
        let (mut stated, (defaults, _)) = (self.requests.clone(), self.kind.defaults());
        stated.pods = 0;
        for resource in [Resource::Cpu, Resource::Memory] {
            if self.template.is_none() && stated.get(resource) == defaults.get(resource) {
                stated.put(resource, 0);
            }
        }
        stated
    }

    /// A quarter is a Deployment's default. The other kinds run as StatefulSets, which have none.
    pub fn surge(&self) -> u32 {
        let usual = if self.kind == ComponentKind::App { self.replicas.div_ceil(4) } else { 0 };
        self.surge.unwrap_or(usual).min(self.replicas)
    }

    /// Whether its rollout may stop no old pod until a new one runs. `None` where that is not known.
    pub fn must_surge(&self) -> Option<bool> {
        let unavailable = self.pod.as_ref()?.max_unavailable?.rounded_down(self.replicas);
        Some(unavailable == 0 && self.surge() > 0)
    }
}

/// All the components of one application, in the order given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Demand {
    components: Box<[Component]>,
    /// Known only from manifests. Stored in its allocation's [`crate::allocation::Extension`].
    #[serde(skip)]
    pub brought: Option<Arc<Brought>>,
}

impl Demand {
    /// Takes components that are whole, and whose names differ, if they are within the limits.
    pub fn new(components: Vec<Component>) -> Result<Self, Invalid> {
        if components.len() > MAX_COMPONENTS {
            let count = components.len();
            return Err(Invalid(format!("{count} components; the limit is {MAX_COMPONENTS}")));
        }
        let replicas: u64 = components.iter().map(|c| u64::from(c.replicas)).sum();
        if replicas > MAX_REPLICAS.into() {
            return Err(Invalid(format!(
                "{replicas} replicas in all; the limit is {MAX_REPLICAS}"
            )));
        }
        Ok(Self { components: components.into(), brought: None })
    }

    pub fn components(&self) -> &[Component] {
        &self.components
    }

    pub fn component_mut(&mut self, index: usize) -> &mut Component {
        &mut self.components[index]
    }

    pub fn replicas(&self) -> u32 {
        self.components.iter().map(|component| component.replicas).sum()
    }

    /// What all replicas take together.
    pub fn total(&self) -> Resources {
        let mut total = Resources::default();
        for component in &self.components {
            total += &component.requests.times(component.replicas);
        }
        total
    }

    /// With `overhead` added to each pod.
    pub fn with_overhead(&self, overhead: Option<&Resources>) -> Cow<'_, Self> {
        let Some(overhead) = overhead else { return Cow::Borrowed(self) };
        Cow::Owned(self.changed(|_, component| component.requests += overhead))
    }

    /// With as many replicas of each daemon as `assignments` has.
    pub fn with_daemons_on(&self, assignments: &[NodeAssignments]) -> Cow<'_, Self> {
        if !self.components.iter().any(|component| component.is_daemon) {
            return Cow::Borrowed(self);
        }
        Cow::Owned(self.changed(|index, component| {
            if component.is_daemon {
                component.replicas =
                    assignments.get(index).map_or(0, |assignments| assignments.values().sum());
            }
        }))
    }

    pub fn with_daemons_uncounted(&self) -> Self {
        self.with_daemons_on(&[]).into_owned()
    }

    pub fn changed(&self, change: impl Fn(usize, &mut Component)) -> Self {
        let mut demand = self.clone();
        demand
            .components
            .iter_mut()
            .enumerate()
            .for_each(|(index, component)| change(index, component));
        demand
    }

    /// Whether it has data that a move would leave behind. A kind's default storage is only a guess.
    pub fn has_volumes(&self) -> bool {
        self.components.iter().any(|component| {
            component.has_volumes
                || ![Bytes(0), component.kind.defaults().1].contains(&component.storage)
        })
    }

    pub fn storage(&self) -> Bytes {
        Bytes(
            self.components
                .iter()
                .map(|component| component.storage.0)
                .fold(0, i64::saturating_add),
        )
    }
}
