//! Works out a pod's request from its spec, with the defaults that an API server would add.

use std::collections::{BTreeMap, BTreeSet};

use berth_model::demand::PodSize;
use berth_model::{Quantity, ResourceName, Resources, check_count};

use crate::field::{Field, Read};

const MAX_RESOURCES: usize = 64;

type Amounts = BTreeMap<ResourceName, Quantity>;

pub(crate) struct Requests {
    pub(crate) total: Resources,
    /// Whether a lasting container asks for neither cpu nor memory, and the pod does not for it.
    pub(crate) has_gap: bool,
}

/// A container, and whether it runs for as long as its pod does.
pub(crate) struct Container<'a> {
    pub(crate) spec: Field<'a>,
    pub(crate) is_lasting: bool,
}

/// A pod's containers, in the order in which they start.
pub(crate) fn containers<'a>(pod: &Field<'a>) -> Read<Vec<Container<'a>>> {
    let mut containers = Vec::new();
    for spec in pod.get("initContainers")?.items()? {
        let is_lasting = spec.get("restartPolicy")?.text()? == "Always";
        containers.push(Container { spec, is_lasting });
    }
    let list = pod.get("containers")?;
    let ordinary = list.items()?;
    if ordinary.is_empty() {
        return Err(list.refuse("is required"));
    }
    containers.extend(ordinary.into_iter().map(|spec| Container { spec, is_lasting: true }));
    Ok(containers)
}

pub(crate) fn read(pod: &Field<'_>, containers: &[Container<'_>]) -> Read<Requests> {
    let (mut size, mut named, mut has_gap) = (PodSize::default(), BTreeSet::new(), false);
    for Container { spec, is_lasting } in containers {
        let mut given = amounts(&spec.get("resources.limits")?)?;
        given.extend(amounts(&spec.get("resources.requests")?)?);
        if *is_lasting {
            has_gap |= !given.keys().any(|name| matches!(name.as_str(), "cpu" | "memory"));
            size.add_lasting(&resources(&given));
        } else {
            size.add_init(resources(&given));
        }
        named.extend(given.into_keys());
        spec.get("resources")?.check(check_count(named.len(), MAX_RESOURCES))?;
    }

    // A pod's limit stands in for its request only where no container has one. Huge pages cannot
    // be overcommitted, so their limit always does.
    let mut whole = amounts(&pod.get("resources.limits")?)?;
    whole.retain(|name, _| !named.contains(name) || name.as_str().starts_with("hugepages-"));
    whole.extend(amounts(&pod.get("resources.requests")?)?);
    let mut total = size.peak();
    for (name, quantity) in &whole {
        total.set(name, *quantity);
    }
    total += &resources(&amounts(&pod.get("overhead")?)?);
    Ok(Requests { total, has_gap: has_gap && whole.is_empty() })
}

fn amounts(list: &Field<'_>) -> Read<Amounts> {
    let given = list.entries()?.into_iter().filter(|(_, amount)| amount.is_set());
    given.map(|(name, amount)| Ok((amount.check(name.parse())?, amount.quantity()?))).collect()
}

fn resources(amounts: &Amounts) -> Resources {
    let mut resources = Resources::default();
    for (name, quantity) in amounts {
        resources.set(name, *quantity);
    }
    resources
}
