//! Which of a cluster's devices are free, and whether a node has those that a pod claims.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use berth_model::decision::Subject;
use berth_model::objects::{
    Device, DeviceClaimSpec, DeviceClass, DeviceRequest, NodeSelector, ResourceClaim,
    ResourceClaimTemplate,
};
use berth_model::observation::DeviceClaim;
use berth_model::{NodeName, quote};

use super::selector::Condition;
use super::{Key, Place};
use crate::node_set::NodeSet;
use crate::schedule::{Remarks, Violation};

struct Offered<'a> {
    driver: &'a str,
    device: &'a Device,
    /// For one that is not part of a node: the nodes that can use it, unless all can.
    selector: Option<&'a NodeSelector>,
}

/// The devices of the cluster's ResourceSlices.
#[derive(Default)]
struct Inventory<'a> {
    all: Vec<Offered<'a>>,
    /// Places in `all`. Those under `None` are part of no node.
    by_node: HashMap<Option<usize>, Vec<usize>>,
}

/// A place in the inventory, and the node that it is part of. A node that is still to come has the
/// devices of one of its kind.
type DeviceId = (usize, Option<usize>);

/// One way to meet a request.
#[derive(Clone)]
struct Ask<'a> {
    request: &'a DeviceRequest,
    conditions: Vec<Condition<'a>>,
}

/// One of a pod's resource claims.
#[derive(Clone, Default)]
pub(super) struct Want<'a> {
    /// `None` where each pod gets a claim of its own.
    key: Option<Key>,
    /// The nodes that can use the devices that it has already.
    selector: Option<&'a NodeSelector>,
    /// Each request's alternatives.
    requests: Vec<Vec<Ask<'a>>>,
}

/// What a pod would take.
#[derive(Default)]
pub(super) struct Picked {
    devices: Vec<DeviceId>,
    shared: Vec<(Key, Option<usize>)>,
}

#[derive(Clone)]
pub(super) struct Devices<'a> {
    node_set: &'a NodeSet,
    inventory: Rc<Inventory<'a>>,
    taken: HashSet<DeviceId>,
    /// The claims that have been given devices here, each with the node that those tie it to.
    shared: HashMap<Key, Option<usize>>,
}

impl<'a> Devices<'a> {
    pub(super) fn new(node_set: &'a NodeSet, keeps: impl Fn(&str) -> bool) -> Self {
        let observation = &node_set.observation;
        let slices = || observation.objects.slices.iter().map(|(_, slice)| &slice.spec);
        let mut generations = HashMap::new();
        for slice in slices() {
            let latest = generations.entry((&slice.driver, &slice.pool.name)).or_insert(0);
            *latest = slice.pool.generation.max(*latest);
        }
        let claims = observation.objects.device_claims.iter().filter(|it| keeps(it.0));
        let allocated: HashSet<_> = claims.flat_map(|(_, claim)| claim.devices()).collect();

        let (mut inventory, mut taken) = (Inventory::default(), HashSet::new());
        for slice in
            slices().filter(|it| generations[&(&it.driver, &it.pool.name)] == it.pool.generation)
        {
            for device in &slice.devices {
                let name = device.node_name.as_deref().or(slice.node_name.as_deref());
                let node = match name.map(|name| observation.node_index(&NodeName::trusted(name))) {
                    Some(None) => continue,
                    node => node.flatten(),
                };
                if allocated.contains(&[&*slice.driver, &*slice.pool.name, &*device.name]) {
                    taken.insert((inventory.all.len(), node));
                }
                inventory.by_node.entry(node).or_default().push(inventory.all.len());
                let selector = device.node_selector.as_deref().or(slice.node_selector.as_ref());
                inventory.all.push(Offered { driver: &slice.driver, device, selector });
            }
        }
        Self { node_set, inventory: Rc::new(inventory), taken, shared: HashMap::new() }
    }

    /// The error is a sentence about something that the cluster lacks.
    pub(super) fn want(
        &self,
        place: Place<'a>,
        claim: &DeviceClaim,
        remarks: &mut Remarks,
    ) -> Result<Want<'a>, String> {
        let Some((spec, live)) = remarks.known(Subject::Devices, place.device_claim(claim)?) else {
            return Ok(Want::default());
        };
        if let Some(live) = live.filter(|live| live.is_allocated()) {
            return Ok(Want { selector: live.node_selector(), ..Want::default() });
        }
        let objects = place.applicant.lookup.cluster;
        let is_read = objects
            .slices
            .read()
            .and(objects.device_claims.read())
            .and(objects.device_classes.read());
        if remarks.known(Subject::Devices, is_read).is_none() {
            return Ok(Want::default());
        }
        if spec.has_constraints() {
            remarks.unchecked(Subject::Devices, "a claim's constraints are not applied");
        }
        let mut requests: Vec<Vec<_>> = (spec.requests())
            .map(|all| all.iter().map(|request| self.ask(place, request, remarks)).collect())
            .collect::<Result<_, _>>()?;
        // The choosiest go first, so that the others do not take their devices.
        requests.sort_by_key(|asks| std::cmp::Reverse(asks[0].conditions.len()));
        let key = if let DeviceClaim::Named(name) = claim { Some(place.key(name)) } else { None };
        Ok(Want { key, selector: None, requests })
    }

    fn ask(
        &self,
        place: Place<'a>,
        request: &'a DeviceRequest,
        remarks: &mut Remarks,
    ) -> Result<Ask<'a>, String> {
        let name = &request.device_class_name;
        let class = place.applicant.lookup.get::<DeviceClass>(name).ok().flatten();
        let class = class.ok_or_else(|| format!("it has no DeviceClass {}", quote(name)))?;
        let mut conditions = Vec::new();
        for selector in class.selectors().iter().chain(&request.selectors) {
            let all = Condition::all_in(selector.expression());
            if all.contains(&None) {
                let why =
                    format!("Berth does not evaluate {}", quote(selector.expression().trim()));
                remarks.unchecked(Subject::DeviceSelector, why);
            }
            conditions.extend(all.into_iter().flatten());
        }
        let ask = Ask { request, conditions };
        if self.inventory.all.iter().any(|it| !it.device.is_countable() && ask.matches(it)) {
            let why = format!("some of {} are partitioned, shared or tainted", quote(name));
            remarks.unchecked(Subject::Devices, why + ", and each counts as one");
        }
        Ok(ask)
    }

    pub(super) fn pick(&self, wants: &[Want<'a>], node: usize) -> Result<Picked, Violation> {
        let mut picked = Picked::default();
        for Want { key, selector, requests } in wants {
            let earlier = key.as_ref().and_then(|key| self.shared.get(key));
            if selector.is_some_and(|it| !it.matches(&self.node_set[node]))
                || earlier.is_some_and(|tied| tied.is_some_and(|tied| tied != node))
            {
                return Err(Violation::Devices);
            }
            let before = picked.devices.len();
            for asks in requests.iter().filter(|_| earlier.is_none()) {
                let found = asks.iter().find_map(|ask| self.find(ask, node, &picked.devices));
                picked.devices.extend(found.ok_or(Violation::Devices)?);
            }
            let tied = picked.devices[before..].iter().find_map(|(_, node)| *node);
            picked.shared.extend(key.clone().filter(|_| earlier.is_none()).map(|key| (key, tied)));
        }
        Ok(picked)
    }

    fn find(&self, ask: &Ask<'_>, node: usize, picked: &[DeviceId]) -> Option<Vec<DeviceId>> {
        let Inventory { all, by_node } = &*self.inventory;
        let own = self.node_set.model_of(node).and_then(|model| by_node.get(&Some(model)));
        let own = own.into_iter().flatten().map(|place| (*place, Some(node)));
        let others = by_node.get(&None).into_iter().flatten().map(|place| (*place, None));
        let matching: Vec<DeviceId> = (own.chain(others))
            .filter(|(place, _)| {
                all[*place].selector.is_none_or(|it| it.matches(&self.node_set[node]))
            })
            .filter(|(place, _)| ask.matches(&all[*place]))
            .collect();
        let count = ask.request.count().map_or(matching.len().max(1), |count| count as usize);
        if ask.request.admin_access {
            return (matching.len() >= count).then(Vec::new);
        }
        let free =
            matching.into_iter().filter(|id| !self.taken.contains(id) && !picked.contains(id));
        Some(free.take(count).collect::<Vec<_>>()).filter(|found| found.len() == count)
    }

    pub(super) fn take(&mut self, picked: Picked) {
        self.taken.extend(picked.devices);
        self.shared.extend(picked.shared);
    }
}

impl Ask<'_> {
    fn matches(&self, offered: &Offered<'_>) -> bool {
        self.conditions.iter().all(|condition| condition.holds(offered.driver, offered.device))
    }
}

/// What a claim asks for and, if it exists, the claim.
type Resolved<'a> = (&'a DeviceClaimSpec, Option<&'a ResourceClaim>);

impl<'a> Place<'a> {
    /// The outer error says that there is no such claim, and the inner why that is not known.
    pub(in crate::schedule) fn device_claim(
        &self,
        claim: &DeviceClaim,
    ) -> Result<Result<Resolved<'a>, &'a str>, String> {
        let (lookup, namespace) = (self.applicant.lookup, self.namespace);
        let of_claim = |claim: &'a ResourceClaim| (&claim.spec, Some(claim));
        let (found, kind, name) = match claim {
            DeviceClaim::Named(name) => (
                lookup.immutable(namespace, name).map(|it| it.map(of_claim)),
                "ResourceClaim",
                name,
            ),
            DeviceClaim::FromTemplate { template, made } => {
                let made = made.as_ref().and_then(|name| lookup.existing(namespace, name).ok()?);
                let found = match made {
                    Some(made) => Ok(Some(of_claim(made))),
                    None => (lookup.immutable::<ResourceClaimTemplate>(namespace, template))
                        .map(|it| it.map(|template| (template.spec(), None))),
                };
                (found, "ResourceClaimTemplate", template)
            }
        };
        found.transpose().ok_or_else(|| self.lacks(kind, name))
    }
}
