//! What an application needs: its components, with defaults and corrections applied.

mod node_rules;
mod peer_rules;
mod pod_size;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::node_rules::{NodeRules, NodeTerm, Obstacle, Taint, TaintEffect, Toleration};
pub use self::peer_rules::{Avoidance, PeerRules, Spread};
pub use self::pod_size::PodSize;
use crate::allocation::{COMPONENT_LABEL, NodeAssignments};
use crate::decision::Warning;
use crate::observation::PodGroup;
use crate::resources::Resource;
use crate::{
    AtField, Bytes, ComponentName, Error, Invalid, Labels, Millicores, Quantity, ResourceName,
    Resources, check_count, quote,
};

const MAX_COMPONENTS: usize = 200;
const MAX_REPLICAS: u32 = 10_000;
/// Of each of a component's requests, limits and tolerations.
const MAX_ENTRIES: usize = 64;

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

/// A component as a caller wrote it. Empty text means "not given".
#[derive(Clone, Debug, Default)]
pub struct ComponentSpec {
    /// Its name; by default, its kind's.
    pub name: String,
    pub kind: ComponentKind,
    /// How many pods; by default one.
    pub replicas: Option<i32>,
    /// Quantities for each replica, by resource.
    pub requests: BTreeMap<String, String>,
    /// Quantities that stand in for missing requests.
    pub limits: BTreeMap<String, String>,
    /// Persistent storage for all replicas together.
    pub storage: String,
    pub rules: NodeRules,
    /// How many pods more a rollout may have; by default, its kind's share.
    pub surge: Option<i32>,
    /// Whether it has a replica on each node that it may run on.
    pub is_daemon: bool,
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
        }
    }

    pub fn has_pods(&self) -> bool {
        self.replicas > 0 || self.is_daemon
    }

    /// A quarter is a Deployment's default. The other kinds run as StatefulSets, which have none.
    pub fn surge(&self) -> u32 {
        let usual = if self.kind == ComponentKind::App { self.replicas.div_ceil(4) } else { 0 };
        self.surge.unwrap_or(usual).min(self.replicas)
    }
}

/// All the components of one application, in the order given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Demand(Box<[Component]>);

impl Demand {
    /// Checks `specs` and fills them in. No specs means one default component. Each correction
    /// adds to `warnings`.
    pub fn resolve(
        mut specs: Vec<ComponentSpec>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self, Error> {
        check_count(specs.len(), MAX_COMPONENTS).at("components")?;
        if specs.is_empty() {
            specs.push(ComponentSpec::default());
        }
        name_components(&mut specs)?;
        let components = specs.into_iter().enumerate().map(|(i, spec)| resolve(i, spec, warnings));
        Self::new(components.collect::<Result<_, _>>()?).at("components")
    }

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
        Ok(Self(components.into()))
    }

    pub fn components(&self) -> &[Component] {
        &self.0
    }

    pub fn replicas(&self) -> u32 {
        self.0.iter().map(|component| component.replicas).sum()
    }

    /// What all replicas take together.
    pub fn total(&self) -> Resources {
        let mut total = Resources::default();
        for component in &self.0 {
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
        if !self.0.iter().any(|component| component.is_daemon) {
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
        demand.0.iter_mut().enumerate().for_each(|(index, component)| change(index, component));
        demand
    }

    /// The components that a pod's labels name: by the hint, else by their own pod labels.
    fn named_by(&self, group: &PodGroup) -> Vec<usize> {
        let hint = group.labels.get(COMPONENT_LABEL);
        if let Some(hinted) = self.0.iter().position(|c| Some(c.name.as_str()) == hint) {
            return vec![hinted];
        }
        let is_named = |index: &usize| {
            let Component { pod_labels, .. } = &self.0[*index];
            !pod_labels.is_empty() && pod_labels.are_among(&group.labels)
        };
        (0..self.0.len()).filter(is_named).collect()
    }

    pub fn recognises(&self, group: &PodGroup) -> bool {
        !self.named_by(group).is_empty()
    }

    /// The components that a pod is likeliest a replica of, and how far from theirs its size is:
    /// the nearest of those that its labels name, or else of all.
    pub fn nearest(&self, group: &PodGroup) -> (Vec<usize>, u64) {
        let mut nearest = self.named_by(group);
        if nearest.is_empty() {
            nearest.extend(0..self.0.len());
        }
        nearest.retain(|index| self.0[*index].has_pods());
        let distance = |index: &usize| self.0[*index].requests.distance(&group.requests);
        let least = nearest.iter().map(distance).min().unwrap_or(u64::MAX);
        nearest.retain(|index| distance(index) == least);
        (nearest, least)
    }

    pub fn storage(&self) -> Bytes {
        Bytes(self.0.iter().map(|component| component.storage.0).fold(0, i64::saturating_add))
    }
}

/// Refuses a name given twice, and names the unnamed `app`, `app-2` and so on.
fn name_components(specs: &mut [ComponentSpec]) -> Result<(), Error> {
    let mut taken = BTreeSet::new();
    for (index, spec) in specs.iter().enumerate().filter(|(_, spec)| !spec.name.is_empty()) {
        if !taken.insert(spec.name.clone()) {
            let problem = format!("{} names an earlier component too", quote(&spec.name));
            return Err(Error::invalid(format_args!("components[{index}].name"), problem));
        }
    }
    for spec in specs.iter_mut().filter(|spec| spec.name.is_empty()) {
        spec.name = spec.kind.to_string();
        for number in 2.. {
            if taken.insert(spec.name.clone()) {
                break;
            }
            spec.name = format!("{}-{number}", spec.kind);
        }
    }
    Ok(())
}

fn resolve(
    index: usize,
    spec: ComponentSpec,
    warnings: &mut Vec<Warning>,
) -> Result<Component, Error> {
    let field = |name: &str| format!("components[{index}].{name}");
    let name: ComponentName = spec.name.parse().at(field("name"))?;
    let count = |given: i32, name: &str| {
        u32::try_from(given).ok().filter(|count| *count <= MAX_REPLICAS).ok_or_else(|| {
            Error::invalid(field(name), format_args!("must be from 0 to {MAX_REPLICAS}"))
        })
    };
    let replicas = if spec.is_daemon { 0 } else { count(spec.replicas.unwrap_or(1), "replicas")? };
    let surge = spec.surge.map(|surge| count(surge, "max_surge")).transpose()?;
    check_count(spec.rules.tolerations.len(), MAX_ENTRIES).at(field("tolerations"))?;

    let given_requests = quantities(&spec.requests, &field("requests"), warnings)?;
    let given_limits = quantities(&spec.limits, &field("limits"), warnings)?;
    let (mut requests, default_storage) = spec.kind.defaults();
    for (resource, quantity) in given_limits.iter().chain(&given_requests) {
        requests.set(resource, *quantity);
    }

    let mut limits = Resources::default();
    for (resource, limit) in &given_limits {
        limits.set(resource, *limit);
        let resource = Resource::named(resource);
        let (limit, request) = (limits.get(resource), requests.get(resource));
        if limit < request {
            warnings.push(Warning::LimitRaised {
                component: name.clone(),
                resource: resource.to_string(),
                limit: resource.readable(limit),
                request: resource.readable(request),
            });
            limits.put(resource, request);
        }
    }

    let storage = match spec.storage.as_str() {
        "" => default_storage,
        text => text.parse::<Quantity>().at(field("storage"))?.bytes(),
    };
    let limits = (!given_limits.is_empty()).then_some(limits);
    let ComponentSpec { kind, rules, is_daemon, .. } = spec;
    Ok(Component {
        kind,
        limits,
        storage,
        rules,
        is_daemon,
        surge,
        ..Component::new(name, replicas, requests)
    })
}

fn quantities(
    given: &BTreeMap<String, String>,
    field: &str,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<(ResourceName, Quantity)>, Error> {
    check_count(given.len(), MAX_ENTRIES).at(field)?;
    let parse = |(name, text): (&String, &String)| {
        let name: ResourceName = name.parse().at(field)?;
        let field = format_args!("{field}[{name}]");
        let quantity: Quantity = text.parse().at(field)?;
        match Resource::named(&name) {
            _ if quantity.is_whole() => {}
            Resource::Cpu => {}
            resource if !resource.is_bytes() => {
                return Err(Error::invalid(field, format_args!("{text} is not a whole number")));
            }
            _ if text.ends_with('m') && quantity.units() < 1 << 20 => {
                warnings
                    .push(Warning::Millibytes { field: field.to_string(), quantity: text.clone() });
            }
            _ => {}
        }
        Ok((name.clone(), quantity))
    };
    given.iter().map(parse).collect()
}
