//! Reads a pod's requests and limits, with the defaults that an API server would add.

use std::collections::BTreeSet;

use berth_model::demand::{self, PodResources, Requirements};
use berth_model::objects::Amounts;
use berth_model::{ResourceName, check_count};

use crate::field::{Field, Read};
use crate::node::Node;

const MAX_RESOURCES: usize = 64;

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

/// With `raises_cpu_limits`, a cpu limit that is below its request is no error.
pub(crate) fn read(
    pod: &Field<'_>,
    containers: &[Container<'_>],
    raises_cpu_limits: bool,
) -> Read<PodResources> {
    let requirements = |owner| requirements(owner, raises_cpu_limits);
    let (mut all, mut named) = (Vec::new(), BTreeSet::new());
    for Container { spec, is_lasting } in containers {
        let Requirements { requests: given, limits } = requirements(spec)?;
        let requests: Amounts = limits.clone().into_iter().chain(given).collect();
        named.extend(requests.keys().cloned());
        spec.get("resources")?.check(check_count(named.len(), MAX_RESOURCES))?;
        let resources = Requirements { requests, limits };
        all.push(demand::Container { resources, is_init: !is_lasting });
    }
    let overhead = amounts(&pod.get("overhead")?)?;
    Ok(PodResources { containers: all, whole: requirements(pod)?, overhead })
}

/// Whether a lasting container asks for neither cpu nor memory, and the pod does not for it.
pub(crate) fn has_gap(pod: &PodResources) -> bool {
    let asks =
        |it: &Requirements| ["cpu", "memory"].iter().any(|name| it.requests.contains_key(*name));
    pod.whole == Requirements::default()
        && pod.containers.iter().any(|it| !it.is_init && !asks(&it.resources))
}

fn requirements(owner: &Field<'_>, raises_cpu_limits: bool) -> Read<Requirements> {
    let (given, limits) = (owner.get("resources.requests")?, owner.get("resources.limits")?);
    let all = Requirements { limits: amounts(&limits)?, requests: amounts(&given)? };
    for (name, request) in given.entries()? {
        let Some(amount) = all.requests.get(name) else { continue };
        // Only these cannot be overcommitted.
        let is_exact = name.starts_with("hugepages-")
            || (name.contains('/') && !name.contains("kubernetes.io/"));
        let shown = |amount: &Node| amount.scalar_text().unwrap_or_default().trim().to_owned();
        match all.limits.get(name) {
            Some(most) if amount > most && !(raises_cpu_limits && name == "cpu") => {
                let (amount, limit) = (shown(request.value), shown(&limits.value[name]));
                let source = if request.value.line == 0 { ", the operator's default," } else { "" };
                return Err(
                    request.refuse(format_args!("{amount}{source} is above its limit of {limit}"))
                );
            }
            most if is_exact && most != Some(amount) => {
                return Err(request.refuse("needs a limit of the same amount"));
            }
            _ => {}
        }
    }
    Ok(all)
}

fn amounts(list: &Field<'_>) -> Read<Amounts> {
    let read = |(name, amount): (&str, Field<'_>)| {
        amount.check(name.parse::<ResourceName>())?;
        Ok((name.to_owned(), amount.quantity()?))
    };
    list.entries()?.into_iter().filter(|(_, amount)| amount.is_set()).map(read).collect()
}
