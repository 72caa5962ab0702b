//! Whether a namespace's ResourceQuotas have enough left, once other holds have had their share.

use std::collections::{BTreeMap, BTreeSet};

use berth_model::allocation::Workload;
use berth_model::demand::{Component, Demand, PodResources, Requirements};
use berth_model::objects::{
    Claim, DeviceClaimSpec, QuotaScope, ResourceClaim, ResourceQuota, ScopeRequirement,
};
use berth_model::observation::{DeviceClaim, Observation};
use berth_model::{AllocationId, Bytes, Millicores, Operator, Quantity, Resources};

use super::sized;
use crate::capacity::{Capacity, Held, Holding};
use crate::schedule::Applicant;
use crate::schedule::claims::{Place, class_of};

/// Some of a component's pods. Both figures are negative for pods that go.
pub(crate) struct Share<'a> {
    /// As it was declared.
    pub(crate) component: &'a Component,
    pub(crate) pods: i64,
    /// Of them all.
    pub(crate) requests: Resources,
}

impl<'a> Share<'a> {
    pub(super) fn all_of(demand: &'a Demand) -> Vec<Self> {
        let whole = |component| Self { component, pods: 1, requests: Resources::default() };
        demand.components().iter().filter(|it| it.has_pods()).map(whole).collect()
    }
}

/// Amounts by the name that [`canonical`] gives: cpu in millicores, and all else in units.
#[derive(Default)]
struct Usage(BTreeMap<String, i64>);

impl Usage {
    fn add(&mut self, name: impl Into<String>, amount: i64) {
        let sum = self.0.entry(name.into()).or_default();
        *sum = sum.saturating_add(amount);
    }

    fn add_all(&mut self, prefix: &str, resources: &Resources, times: i64) {
        for (resource, amount) in resources.amounts() {
            self.add(format!("{prefix}.{resource}"), amount.saturating_mul(times));
        }
    }

    fn add_devices(&mut self, spec: &DeviceClaimSpec, claims: i64) {
        /// What a quota charges for "all devices": the most that a claim can have.
        const ALL: u32 = 32;
        self.add("count/resourceclaims.resource.k8s.io", claims);
        for request in spec.requests().flatten() {
            let name = format!("{}.deviceclass.resource.k8s.io/devices", request.device_class_name);
            self.add(name, claims.saturating_mul(request.count().unwrap_or(ALL).into()));
        }
    }

    fn get(&self, name: &str) -> i64 {
        self.0.get(name).copied().unwrap_or(0)
    }
}

/// A quota may name some things in two ways.
fn canonical(name: &str) -> String {
    match name {
        "cpu" | "memory" | "ephemeral-storage" => format!("requests.{name}"),
        _ if name.starts_with("hugepages-") => format!("requests.{name}"),
        _ if !name.contains(['.', '/']) => format!("count/{name}"),
        _ => name.into(),
    }
}

fn units(name: &str, amount: Quantity) -> i64 {
    if name.ends_with(".cpu") { amount.millicores().0 } else { amount.units() }
}

fn shown(name: &str, amount: i64) -> String {
    match name {
        _ if name.ends_with(".cpu") => Millicores(amount).to_string(),
        _ if name.ends_with("storage")
            || name.ends_with(".memory")
            || name.contains(".hugepages-") =>
        {
            Bytes(amount).readable()
        }
        _ => amount.to_string(),
    }
}

fn is_in_scope<'a>(
    quota: &ResourceQuota,
    applicant: Applicant<'a>,
    component: &'a Component,
    pod: &PodResources,
) -> bool {
    let has_deadline = component.pod.as_ref().is_some_and(|pod| pod.has_deadline);
    let is_best_effort =
        [pod.requests(), pod.limits()].iter().all(|it| it.cpu.0 == 0 && it.memory.0 == 0);
    let rules = component.pod_rules();
    quota.scopes().iter().all(
        |ScopeRequirement { scope_name, operator, values }| match scope_name {
            QuotaScope::Terminating => has_deadline,
            QuotaScope::NotTerminating => !has_deadline,
            QuotaScope::BestEffort => is_best_effort,
            QuotaScope::NotBestEffort => !is_best_effort,
            QuotaScope::PriorityClass => {
                let class =
                    applicant.priority_class(component).ok().flatten().map(|(name, _)| name);
                let is_listed =
                    class.is_some_and(|class| values.iter().any(|value| value == class));
                match operator {
                    Operator::In => is_listed,
                    Operator::NotIn => !is_listed,
                    operator => class.is_some() == (*operator == Operator::Exists),
                }
            }
            QuotaScope::CrossNamespacePodAffinity => {
                rules.affinity.iter().chain(&rules.anti_affinity).any(|term| !term.is_local())
            }
            QuotaScope::Other => false,
        },
    )
}

/// A quota on cpu or memory refuses a container that does not state them. The error is a sentence.
pub(super) fn check_stated<'a>(
    quotas: &BTreeMap<&str, &ResourceQuota>,
    applicant: Applicant<'a>,
    component: &'a Component,
    pod: &PodResources,
) -> Result<(), String> {
    let quotas = quotas.iter().filter(|_| pod.whole == Requirements::default());
    for (quota_name, quota) in quotas.filter(|(_, it)| is_in_scope(it, applicant, component, pod)) {
        for name in quota.hard().keys().map(|name| canonical(name)) {
            let is_stated = |Requirements { requests, limits }: &Requirements| match name
                .split_once('.')
            {
                Some(("requests", resource @ ("cpu" | "memory"))) => {
                    requests.contains_key(resource)
                }
                Some(("limits", resource @ ("cpu" | "memory"))) => limits.contains_key(resource),
                _ => true,
            };
            if !pod.containers.iter().all(|container| is_stated(&container.resources)) {
                let component = &component.name;
                return Err(format!(
                    "the ResourceQuota {quota_name} refuses {component}, which has a container with no {name}"
                ));
            }
        }
    }
    Ok(())
}

/// Those that a demand puts anything in, and whose policies the applicant may see.
pub(super) fn namespaces<'a>(
    applicant: Applicant<'a>,
    demand: &'a Demand,
) -> BTreeSet<Option<&'a str>> {
    let of_pods = demand.components().iter().map(|it| applicant.identity(it).namespace);
    let named = demand.brought.iter().flat_map(|it| it.counts.keys());
    let of_objects =
        named.map(|name| Some(name.as_str()).filter(|it| !it.is_empty()).or(applicant.lookup.home));
    of_pods.chain(of_objects).filter(|it| it.is_none_or(|it| applicant.may_see(it))).collect()
}

/// The claims that are still to be made in a namespace, each with how many there are like it.
pub(super) fn new_claims<'a>(
    applicant: Applicant<'a>,
    namespace: Option<&'a str>,
    shares: &[Share<'a>],
) -> Vec<(&'a Claim, i64)> {
    let mut claims: Vec<_> =
        applicant.lookup.new_in::<Claim>(namespace).map(|it| (it, 1)).collect();
    for Share { component, pods, .. } in shares {
        let place = Place::of(applicant, component);
        for template in component
            .pod
            .iter()
            .filter(|_| place.namespace == namespace)
            .flat_map(|it| &it.claim_templates)
        {
            let is_new = |replica: &u32| {
                let is_brought =
                    |name: String| applicant.lookup.bringing::<Claim>(namespace, &name).is_some();
                !place.has(template, *replica)
                    && !template.name_for(*replica).is_some_and(is_brought)
            };
            let count = match template.stem {
                Some(_) if *pods > 0 => (0..component.replicas).filter(is_new).map(|_| 1).sum(),
                Some(_) => 0,
                None => *pods,
            };
            claims.extend((count != 0).then_some((&template.claim, count)));
        }
    }
    claims
}

/// One quota, and what is charged to it.
struct Account<'a> {
    namespace: Option<&'a str>,
    quota: &'a ResourceQuota,
    usage: Usage,
}

impl<'a> Account<'a> {
    fn add_pods(&mut self, applicant: Applicant<'a>, shares: &[Share<'a>]) {
        for Share { component, pods, requests } in shares {
            let place = Place::of(applicant, component);
            if place.namespace != self.namespace {
                continue;
            }
            let pod = sized(applicant, component);
            if is_in_scope(self.quota, applicant, component, &pod) {
                self.usage.add("count/pods", *pods);
                self.usage.add_all("requests", requests, 1);
                self.usage.add_all("limits", &pod.limits(), *pods);
            }
            let claims = component.pod.iter().flat_map(|pod| &pod.device_claims);
            for claim in claims.filter(|it| matches!(it, DeviceClaim::FromTemplate { .. })) {
                if let Ok(Ok((spec, _))) = place.device_claim(claim) {
                    self.usage.add_devices(spec, *pods);
                }
            }
        }
    }

    fn add_claims(&mut self, applicant: Applicant<'a>, shares: &[Share<'a>]) {
        for (claim, count) in new_claims(applicant, self.namespace, shares) {
            let size = claim.spec.size().units().saturating_mul(count);
            self.usage.add("count/persistentvolumeclaims", count);
            self.usage.add("requests.storage", size);
            if let Ok((class, _)) = class_of(claim, &applicant.lookup) {
                let of_class = |name| format!("{class}.storageclass.storage.k8s.io/{name}");
                self.usage.add(of_class("persistentvolumeclaims"), count);
                self.usage.add(of_class("requests.storage"), size);
            }
        }
        for claim in applicant.lookup.new_in::<ResourceClaim>(self.namespace) {
            self.usage.add_devices(&claim.spec, 1);
        }
    }

    fn add_objects(&mut self, workload: &Workload, times: i64) {
        let home = workload.pods.as_ref().map(|scope| scope.namespace.as_str());
        for (namespace, counts) in workload.demand.brought.iter().flat_map(|it| &it.counts) {
            if Some(namespace.as_str()).filter(|it| !it.is_empty()).or(home) == self.namespace {
                counts
                    .iter()
                    .for_each(|(name, count)| self.usage.add(name, times * i64::from(*count)));
            }
        }
    }

    /// Adds what the namespace's other holds will use.
    fn add_holds(&mut self, capacity: &'a Capacity, except: Option<AllocationId>) {
        let others = capacity.holds.iter().filter(|(id, _)| Some(**id) != except);
        for (id, Holding { workload, held, is_first }) in others {
            let home = workload.pods.as_ref().map(|scope| scope.namespace.as_str());
            if self.namespace.is_none()
                || (workload.demand.brought.is_none() && home != self.namespace)
            {
                continue;
            }
            let applicant = Applicant::new(Some(*id), workload, &capacity.observation().objects);
            let share = |held: &[Held]| Share {
                component: &workload.demand.components()[held[0].component],
                pods: held.iter().map(|it| i64::from(it.pods)).sum(),
                requests: held.iter().map(|it| &it.amount).sum(),
            };
            let shares: Vec<_> =
                held.chunk_by(|a, b| a.component == b.component).map(share).collect();
            self.add_pods(applicant, &shares);
            self.add_claims(applicant, &shares);
            self.add_objects(workload, (*is_first).into());
        }
    }

    /// What the namespace uses now. A pod can be seen, and end its hold, before the status of its
    /// quota is seen to count it.
    fn used(&self, live: Option<&ResourceQuota>, observation: &Observation) -> Usage {
        let mut used = Usage::default();
        let groups = observation.pod_groups.iter().filter(|_| self.quota.scopes().is_empty());
        for group in groups.filter(|group| Some(group.namespace.as_str()) == self.namespace) {
            let pods = group.pods.iter().map(|pod| i64::from(!pod.terminating)).sum();
            used.add("count/pods", pods);
            used.add_all("requests", &group.requests, pods);
        }
        for (name, amount) in live.into_iter().flat_map(ResourceQuota::used) {
            let name = canonical(name);
            let more = units(&name, *amount).saturating_sub(used.get(&name));
            used.add(name, more.max(0));
        }
        used
    }
}

/// A change in what a workload has in a cluster.
pub(crate) struct Change<'s, 'a> {
    pub(crate) workload: &'a Workload,
    pub(crate) added: &'s dyn Fn() -> Vec<Share<'a>>,
    /// In a resize, the workload as it was, and its pods that make way.
    pub(crate) before: Option<(&'a Workload, &'s [Share<'a>])>,
}

/// The error is a sentence.
pub(crate) fn check<'a>(
    capacity: &'a Capacity,
    applicant: Applicant<'a>,
    Change { workload, added, before }: Change<'_, 'a>,
) -> Result<(), String> {
    let lookup = applicant.lookup;
    if !lookup.cluster.quotas.has_any() && lookup.brought.is_none_or(|it| !it.quotas.has_any()) {
        return Ok(());
    }
    for namespace in namespaces(applicant, &workload.demand) {
        for (quota_name, quota) in lookup.policies::<ResourceQuota>(namespace) {
            let mut own = Account { namespace, quota, usage: Usage::default() };
            let added = added();
            own.add_pods(applicant, &added);
            own.add_claims(applicant, &added);
            own.add_objects(workload, 1);
            if let Some((old, removed)) = before {
                own.add_pods(Applicant::new(applicant.id, old, lookup.cluster), removed);
                own.add_objects(old, -1);
            }
            let mut others = Account { namespace, quota, usage: Usage::default() };
            others.add_holds(capacity, applicant.id);
            let live = lookup.existing(namespace, quota_name).ok().flatten();
            let used = own.used(live, capacity.observation());

            for (given, hard) in quota.hard() {
                let name = &canonical(given);
                let (needed, held) = (own.usage.get(name), others.usage.get(name));
                let left =
                    units(name, *hard).saturating_sub(used.get(name)).saturating_sub(held).max(0);
                if needed > left {
                    let after = if held > 0 {
                        format!(" after {} held for others", shown(name, held))
                    } else {
                        String::new()
                    };
                    let (needed, left) = (shown(name, needed), shown(name, left));
                    return Err(format!(
                        "the ResourceQuota {quota_name} is short of {given} ({needed} needed, {left} left{after})"
                    ));
                }
            }
        }
    }
    Ok(())
}
