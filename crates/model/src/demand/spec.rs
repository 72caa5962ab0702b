//! Checks the components that a caller wrote, and fills in their defaults.

use std::collections::{BTreeMap, BTreeSet};

use super::{Component, ComponentKind, Demand, MAX_COMPONENTS, MAX_REPLICAS, NodeRules};
use crate::decision::Warning;
use crate::resources::Resource;
use crate::{AtField, ComponentName, Error, Quantity, ResourceName, Resources, check_count, quote};

/// Of each of a component's requests, limits and tolerations.
const MAX_ENTRIES: usize = 64;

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
    let has_volumes = !spec.storage.is_empty() && storage.0 > 0;
    let ComponentSpec { kind, rules, is_daemon, .. } = spec;
    Ok(Component {
        has_volumes,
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
