//! The volumes and devices that pods claim: who has which, and whether a node can serve one more pod.

mod devices;
mod mounts;
mod selector;
mod unmounted;
mod volumes;

use std::collections::HashSet;
use std::rc::Rc;

use berth_model::decision::Subject;
use berth_model::demand::{ClaimTemplate, Component, PodTemplate};
use berth_model::objects::{self, Claim, Sharing};
use berth_model::observation::{DeviceClaim, PodGroup};

use self::devices::{Devices, Picked, Want};
pub(super) use self::mounts::class_of;
use self::mounts::{FreeVolumes, Mount, Resolver, Supply};
use self::volumes::{Attachment, Volumes};
use super::{Applicant, Fate, Remarks, Violation};
use crate::node_set::NodeSet;
use crate::work::LOOKUP;

/// Tells one claim from every other in the cluster.
type Key = Rc<str>;

/// Where an applicant's pods find their claims.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) applicant: Applicant<'a>,
    pub(super) namespace: Option<&'a str>,
}

impl<'a> Place<'a> {
    pub(super) fn of(applicant: Applicant<'a>, component: &'a Component) -> Self {
        Self { applicant, namespace: applicant.namespace(component) }
    }

    /// Two allocations that name no namespace are taken to have their own.
    fn key(&self, name: &str) -> Key {
        match (self.namespace, self.applicant.id) {
            (None, Some(id)) => format!("{id}:{name}").into(),
            (namespace, _) => objects::key(namespace.unwrap_or_default(), name).into(),
        }
    }

    fn lacks(&self, kind: &str, name: &str) -> String {
        let namespace = self.namespace.unwrap_or_default();
        format!("namespace {namespace} has no {kind} {name}, and the request brings none")
    }

    /// The applicant's components whose pods are here.
    fn pods(self) -> impl Iterator<Item = (&'a Component, &'a PodTemplate)> {
        let all = self.applicant.components.iter();
        let here = all.filter(move |it| self.applicant.namespace(it) == self.namespace);
        here.filter_map(|it| Some((it, it.pod.as_deref()?)))
    }

    /// The claim that one of the applicant's StatefulSets makes under a name.
    fn made(self, name: &str) -> Option<&'a Claim> {
        self.pods().find_map(|(component, pod)| {
            let mut templates = pod.claim_templates.iter();
            Some(&templates.find(|it| it.makes(name, component.replicas))?.claim)
        })
    }

    /// Whether the cluster has the claim that a template makes for one replica.
    pub(super) fn has(&self, template: &ClaimTemplate, replica: u32) -> bool {
        let find =
            |name: String| self.applicant.lookup.existing::<Claim>(self.namespace, &name).ok()?;
        template.name_for(replica).and_then(find).is_some()
    }
}

/// What each replica of a component claims.
#[derive(Clone, Default)]
pub(crate) struct Needs<'a> {
    shared: Vec<Mount<'a>>,
    /// The own claims of each replica that has not been given a node, where one exists, has a
    /// volume reserved or is mounted by another pod.
    particular: Vec<Vec<Mount<'a>>>,
    /// Those of any other replica.
    fresh: Vec<Mount<'a>>,
    /// How many of those are still to be given a node.
    fresh_left: usize,
    wants: Vec<Want<'a>>,
}

impl Needs<'_> {
    /// The most steps of asking whether one node can serve a replica.
    pub(super) fn steps(&self) -> usize {
        let mounts = self.shared.len() + self.fresh.len();
        let supplies = self.shared.iter().chain(&self.fresh).map(|mount| match &mount.supply {
            Supply::Unbound { free, .. } => free.len(),
            Supply::Bound(_) | Supply::Unknown => 0,
        });
        LOOKUP * (mounts + self.particular.len() + 10 * self.wants.len()) + supplies.sum::<usize>()
    }
}

/// What a replica would take on a node.
struct Plan<'a> {
    /// Its place in [`Needs::particular`].
    replica: Option<usize>,
    attachments: Vec<Attachment<'a>>,
    devices: Picked,
}

#[derive(Clone)]
pub(crate) struct Claims<'a> {
    node_set: &'a NodeSet,
    free_volumes: FreeVolumes<'a>,
    volumes: Volumes<'a>,
    devices: Devices<'a>,
}

impl<'a> Claims<'a> {
    /// `keeps` says whether the ResourceClaim of a key keeps the devices that it has.
    fn new(node_set: &'a NodeSet, keeps: impl Fn(&str) -> bool) -> Self {
        Self {
            node_set,
            free_volumes: mounts::free_volumes(node_set.observation.objects.volumes.iter()),
            volumes: Volumes::new(node_set),
            devices: Devices::new(node_set, keeps),
        }
    }

    /// The steps of gathering what a cluster's pods have claimed.
    pub(super) fn steps(node_set: &NodeSet) -> usize {
        let (objects, groups) = (&node_set.observation.objects, &node_set.observation.pod_groups);
        let pods: usize = node_set.index.with_claims.iter().map(|it| groups[*it].pods.len()).sum();
        objects.volumes.count()
            + 10 * LOOKUP * (objects.slices.count() + objects.device_claims.count() + pods)
    }

    /// As if the cluster had no pods.
    pub(super) fn unused(node_set: &'a NodeSet) -> Self {
        Self::new(node_set, |_| false)
    }

    /// With what the pods have that have a node. `fate` is given a group's place in the observation.
    pub(crate) fn of_pods(node_set: &'a NodeSet, fate: impl Fn(usize) -> Fate) -> Self {
        let groups = node_set
            .index
            .with_claims
            .iter()
            .map(|it| (*it, &node_set.observation.pod_groups[*it]));
        let groups =
            groups.filter_map(|(index, group)| Some((fate(index), group, group.traits.as_ref()?)));
        let mut freed = HashSet::new();
        for (_, group, traits) in groups.clone().filter(|(fate, ..)| *fate == Fate::Leaves) {
            freed.extend(traits.device_claims.iter().filter_map(|claim| match claim {
                DeviceClaim::FromTemplate { made, .. } => {
                    Some(objects::key(group.namespace.as_str(), made.as_ref()?))
                }
                DeviceClaim::Named(_) => None,
            }));
        }
        let mut claims = Self::new(node_set, |claim| !freed.contains(claim));
        for (_, group, _) in groups.filter(|(fate, ..)| *fate == Fate::Stays) {
            group
                .pods
                .iter()
                .filter_map(|pod| pod.node)
                .for_each(|node| claims.add_pod(group, node));
        }
        claims
    }

    /// Counts a pod that exists, on the node that it has or is expected to get.
    pub(crate) fn add_pod(&mut self, group: &'a PodGroup, node: usize) {
        let Some(traits) = &group.traits else { return };
        let applicant = Applicant::nobody(&self.node_set.observation.objects);
        let place = Place { applicant, namespace: Some(group.namespace.as_str()) };
        let remarks = &mut Remarks::default();
        for name in &traits.claims {
            if let Ok(mount) = self.resolver(place, remarks).named(name) {
                self.volumes.force(&mount, node);
            }
        }
        let wants =
            traits.device_claims.iter().flat_map(|it| self.devices.want(place, it, remarks));
        if let Ok(picked) = self.devices.pick(&wants.collect::<Vec<_>>(), node) {
            self.devices.take(picked);
        }
    }

    fn resolver<'s>(&'s self, place: Place<'a>, remarks: &'s mut Remarks) -> Resolver<'s, 'a> {
        Resolver { place, node_set: self.node_set, free: &self.free_volumes, remarks }
    }

    /// What the pods of a group claim. `None` if the cluster lacks some of that.
    pub(crate) fn needs_of_pod(&self, group: &'a PodGroup) -> Option<Needs<'a>> {
        let Some(traits) = &group.traits else { return Some(Needs::default()) };
        let applicant = Applicant::nobody(&self.node_set.observation.objects);
        let place = Place { applicant, namespace: Some(group.namespace.as_str()) };
        self.shared_needs(place, &traits.claims, &traits.device_claims, &mut Remarks::default())
            .ok()
    }

    fn shared_needs(
        &self,
        place: Place<'a>,
        claims: &[String],
        device_claims: &[DeviceClaim],
        remarks: &mut Remarks,
    ) -> Result<Needs<'a>, String> {
        let shared = claims.iter().map(|name| self.resolver(place, remarks).named(name));
        let shared = shared.collect::<Result<_, _>>()?;
        let wants = device_claims.iter().map(|claim| self.devices.want(place, claim, remarks));
        Ok(Needs { shared, wants: wants.collect::<Result<_, _>>()?, ..Needs::default() })
    }

    /// For `count` of a component's replicas. The error is a sentence about what the cluster lacks.
    pub(crate) fn needs(
        &self,
        applicant: Applicant<'a>,
        component: &'a Component,
        count: usize,
        remarks: &mut Remarks,
    ) -> Result<Needs<'a>, String> {
        let Some(pod) = component.pod.as_deref().filter(|_| count > 0) else {
            return Ok(Needs::default());
        };
        let (place, lookup) = (Place::of(applicant, component), applicant.lookup);
        let mut needs = self.shared_needs(place, &pod.claims, &pod.device_claims, remarks)?;
        if pod.has_volumes() {
            remarks.known(Subject::AttachLimit, lookup.cluster.csi_nodes.read());
            remarks.known(Subject::Volumes, lookup.cluster.claims.read());
        }

        let mut resolver = self.resolver(place, remarks);
        let is_stateful = pod.claim_templates.iter().any(|template| template.stem.is_some());
        let mut awaited = HashSet::new();
        if is_stateful {
            let mounted = place.pods().flat_map(|(_, pod)| &pod.claims).map(String::as_str);
            awaited.extend(mounted.chain(resolver.reserved_for()));
        }
        for replica in (0..component.replicas).filter(|_| is_stateful) {
            let names = || pod.claim_templates.iter().filter_map(|it| it.name_for(replica));
            let is_known = |name: &str| {
                awaited.contains(name)
                    || matches!(lookup.immutable::<Claim>(place.namespace, name), Ok(Some(_)))
            };
            if names().any(|name| is_known(&name))
                && !names().any(|name| self.volumes.is_mounted(&place.key(&name)))
            {
                let mount = |template: &'a ClaimTemplate| match template.name_for(replica) {
                    Some(name) if is_known(&name) => resolver.named(&name),
                    name => resolver.mount(&name.unwrap_or_default(), &template.claim),
                };
                needs
                    .particular
                    .push(pod.claim_templates.iter().map(mount).collect::<Result<_, _>>()?);
            }
        }
        needs.fresh_left = count.saturating_sub(needs.particular.len());
        for template in pod.claim_templates.iter().filter(|_| needs.fresh_left > 0) {
            let name = template
                .stem
                .as_ref()
                .map_or_else(|| format!("of {}", component.name), |it| it.0.clone());
            needs.fresh.push(resolver.mount(&name, &template.claim)?);
        }
        Ok(needs)
    }

    /// Warns of the single-node claims whose pods the scheduler may part.
    pub(super) fn review(
        &self,
        components: &'a [Component],
        needs: &[Needs<'a>],
        remarks: &mut Remarks,
    ) {
        let own = needs.iter().flat_map(|it| it.particular.iter().flatten());
        let mut seen: HashSet<_> = own.filter_map(|mount| mount.key.as_ref()).collect();
        for (component, needs) in components.iter().zip(needs) {
            let names = component.pod.iter().flat_map(|pod| &pod.claims);
            for (name, Mount { key, sharing, supply }) in names.zip(&needs.shared) {
                let is_shared =
                    key.as_ref().is_some_and(|it| !seen.insert(it) || self.volumes.is_mounted(it));
                let mut nodes = self.node_set.iter().filter(|node| {
                    component.rules.obstacle(node).is_none()
                        && !matches!(supply, Supply::Bound(volume) if !volume.reaches(node))
                });
                if *sharing == Sharing::OneNode
                    && (is_shared || component.replicas > 1)
                    && !component
                        .pod_rules()
                        .affinity
                        .iter()
                        .any(|it| it.topology_key.ends_with("/hostname"))
                    && nodes.nth(1).is_some()
                {
                    let why = format!(
                        "the pods that mount {name} fit on one node, as they must, but nothing makes the scheduler keep them together"
                    );
                    remarks.unchecked(Subject::Volumes, why);
                }
            }
        }
    }

    fn plan(&self, needs: &Needs<'a>, node: usize) -> Result<Plan<'a>, Violation> {
        let devices = self.devices.pick(&needs.wants, node)?;
        // A replica whose volumes exist has the fewest nodes to choose from, so it goes first.
        let particular = needs.particular.iter().enumerate().map(|(place, own)| (Some(place), own));
        let has_fresh = needs.fresh_left > 0 || needs.particular.is_empty();
        let mut violation = Violation::VolumeElsewhere;
        for (replica, own) in particular.chain(has_fresh.then_some((None, &needs.fresh))) {
            match self.volumes.plan(needs.shared.iter().chain(own), node) {
                Ok(attachments) => return Ok(Plan { replica, attachments, devices }),
                Err(other) => violation = other,
            }
        }
        Err(violation)
    }

    pub(crate) fn violation(&self, needs: &Needs<'a>, node: usize) -> Option<Violation> {
        self.plan(needs, node).err()
    }

    /// Gives one replica what it claims on a node. Returns whether the node has that.
    pub(crate) fn take(&mut self, needs: &mut Needs<'a>, node: usize) -> bool {
        let Ok(Plan { replica, attachments, devices }) = self.plan(needs, node) else {
            return false;
        };
        match replica {
            Some(place) => drop(needs.particular.remove(place)),
            None => needs.fresh_left = needs.fresh_left.saturating_sub(1),
        }
        self.volumes.attach(attachments, node);
        self.devices.take(devices);
        true
    }
}
