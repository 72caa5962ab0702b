//! Reads a demand from running pods: for an adoption, and for an allocation that has drifted.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use berth_model::allocation::{Allocation, JobState};
use berth_model::demand::{Component, Demand, Evidence, PodTemplate, Runs};
use berth_model::observation::PodGroup;
use berth_model::{ComponentName, Invalid, Resources};

use super::ownership::OwnedPod;

/// Groups, each with how many of its pods count.
pub(super) type Counted<'a> = Vec<(&'a PodGroup, u32)>;

/// Those that are not terminating.
pub(super) fn staying<'a>(pods: &[OwnedPod<'a>]) -> Counted<'a> {
    let count = |pods: &[OwnedPod<'_>]| pods.iter().map(|it| u32::from(!it.pod.terminating)).sum();
    let counted = OwnedPod::by_group(pods).map(|(group, pods)| (group, count(pods)));
    counted.filter(|(_, count)| *count > 0).collect()
}

/// `known`, followed by a component for each controller's pods of one size. If that makes too many,
/// controllers whose pods are alike share one. Each pod's `overhead` is left out of its requests.
pub(super) fn of_pods(
    known: &[Component],
    groups: &Counted<'_>,
    overhead: Option<&Resources>,
) -> Result<Demand, Invalid> {
    let gather = |is_by_controller: bool| {
        let mut names = BTreeSet::from_iter(known.iter().map(|it| it.name.to_string()));
        let (mut places, mut found) = (HashMap::new(), Vec::<(Component, &PodGroup)>::new());
        for &(group, count) in groups {
            let controller = if is_by_controller { &*group.controller } else { "" };
            let rules = if group.is_daemon { group.rules.unpinned() } else { group.rules.clone() };
            let key =
                (controller, &group.requests, rules.clone(), group.pod_rules(), group.is_daemon);
            let place = *places.entry(key).or_insert_with(|| {
                let name = ComponentName::unique(&group.controller, &mut names);
                let component = Component::new(name, 0, without(overhead, &group.requests));
                found.push((Component { rules, is_daemon: group.is_daemon, ..component }, group));
                found.len() - 1
            });
            found[place].0.replicas += count;
        }
        found.sort_by(|(a, _), (b, _)| a.name.cmp(&b.name));
        let (components, groups): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        // The limits are checked first, since each component's rules look at every other.
        let demand = Demand::new([known, &components].concat())?;
        Ok(with_pod_rules(&demand, known.len(), &groups))
    };
    gather(true).or_else(|_: Invalid| gather(false))
}

/// `groups` has one of each component's, from the `first` on. Their claims are left out, since those
/// stay behind in a move.
fn with_pod_rules(demand: &Demand, first: usize, groups: &[&PodGroup]) -> Demand {
    let mut demand = demand.changed(|index, component| {
        if let Some(group) = index.checked_sub(first).map(|index| groups[index]) {
            let (labels, rules) = (group.labels.clone(), group.pod_rules().clone());
            component.pod = Some(Arc::new(PodTemplate { labels, rules, ..PodTemplate::default() }));
        }
    });
    demand.resolve_peers_anywhere();
    demand
}

fn without(overhead: Option<&Resources>, size: &Resources) -> Resources {
    let mut requests = overhead.map_or_else(|| size.clone(), |it| size.less(it).at_least_zero());
    requests.pods = 1;
    requests
}

/// An allocation's demand with the replicas and requests that its pods have, and a count for each
/// daemon. Components keep their names, storage and rules. Jobs that have no pods now are unchanged.
pub(super) fn as_observed(
    allocation: &Allocation,
    groups: &Counted<'_>,
) -> Result<Demand, Invalid> {
    let mut components = allocation.workload.demand.components().to_vec();
    let mut sizes = BTreeMap::<usize, Vec<Counted<'_>>>::new();
    let (mut others, mut taken) = (Counted::new(), vec![0; components.len()]);
    let mut groups: Vec<_> = groups.iter().map(|it| (allocation.likeness(it.0), *it)).collect();
    groups.sort_by_key(|(likeness, _)| (std::cmp::Reverse(likeness.evidence), likeness.distance));
    for (likeness, member @ (group, count)) in groups {
        let nearest = likeness.components.iter().copied();
        let of_its_kind = nearest.filter(|index| {
            components[*index].is_daemon == group.is_daemon || group.controller.is_empty()
        });
        let index = of_its_kind.min_by_key(|index| taken[*index] >= components[*index].replicas);
        let is_stray =
            likeness.evidence == Evidence::Size && !likeness.is_sure && group.controller.is_empty();
        let Some(index) = index.filter(|_| !is_stray) else {
            others.push(member);
            continue;
        };
        taken[index] += count;
        let sizes = sizes.entry(index).or_default();
        match sizes.iter_mut().find(|same| same[0].0.requests == group.requests) {
            Some(same) => same.push(member),
            None => sizes.push(vec![member]),
        }
    }

    for (index, component) in components.iter_mut().enumerate() {
        let mut sizes = sizes.remove(&index).unwrap_or_default().into_iter();
        let is_job = component.runs.is_some_and(|runs| runs != Runs::Always)
            || allocation.jobs.state(component).is_some_and(|state| state != JobState::NotAJob);
        match sizes.next() {
            Some(likeliest) => {
                let size = &likeliest[0].0.requests;
                component.replicas = likeliest.iter().map(|(_, count)| count).sum();
                if *size != component.requests {
                    component.requests = without(allocation.overhead.as_ref(), size);
                    component.limits = None;
                }
            }
            None if is_job => {}
            None => component.replicas = 0,
        }
        others.extend(sizes.flatten());
    }
    let mut demand = of_pods(&components, &others, allocation.overhead.as_ref())?;
    demand.brought.clone_from(&allocation.workload.demand.brought);
    Ok(demand)
}

/// The declared demand, raised wherever the pods have more. `None` if that is past a demand's limits.
pub(super) fn larger(allocation: &Allocation, groups: &Counted<'_>) -> Option<Demand> {
    let declared = allocation.workload.demand.components();
    let larger = as_observed(allocation, groups).ok()?.changed(|index, component| {
        if let Some(declared) = declared.get(index) {
            component.replicas = component.replicas.max(declared.replicas);
            component.requests.raise_to(&declared.requests);
        }
    });
    let larger = larger.with_daemons_uncounted();
    Demand::new(larger.components().to_vec()).is_ok().then_some(larger)
}
