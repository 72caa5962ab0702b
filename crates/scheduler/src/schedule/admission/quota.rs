//! Whether a namespace's ResourceQuotas have enough left, once other holds have had their share.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use berth_model::allocation::Workload;
use berth_model::decision::Subject;
use berth_model::demand::{Component, Demand, PodResources, Requirements};
use berth_model::objects::{Claim, QuotaScope, ResourceClaim, ResourceQuota, ScopeRequirement};
use berth_model::observation::DeviceClaim;
use berth_model::{AllocationId, Operator, Resources};

use super::sized;
use super::usage::{Usage, canonical, is_of_objects, is_of_pods, shown, units};
use crate::capacity::{Capacity, Held, Holding};
use crate::cluster_entry::Manifests;
use crate::hold_index::Trait;
use crate::node_set::NodeSet;
use crate::schedule::claims::{Place, class_of};
use crate::schedule::{Applicant, Remarks};
use crate::work::{LOOKUP, Work};

/// Kubernetes makes `kube-root-ca.crt` and `default`.
const IN_EVERY_NAMESPACE: [&str; 2] = ["count/configmaps", "count/serviceaccounts"];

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

/// Whether a quota of the cluster's, or one that either brings, may count both workloads.
pub(crate) fn may_share_quota<'a>(
    one: Applicant<'a>,
    ours: &'a Demand,
    other: Applicant<'a>,
    theirs: &'a Demand,
) -> bool {
    let has_quota = |namespace: &Option<&str>| {
        [one, other].iter().any(|it| !it.lookup.policies::<ResourceQuota>(*namespace).is_empty())
    };
    namespaces(one, ours)
        .intersection(&namespaces(other, theirs))
        .filter(|it| it.is_some())
        .any(has_quota)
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
    fn new(namespace: Option<&'a str>, quota: &'a ResourceQuota) -> Self {
        Self { namespace, quota, usage: Usage::default() }
    }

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
        let size = |claim: &Claim| claim.spec.size().units();
        let new = new_claims(applicant, self.namespace, shares).into_iter();
        let new = new.map(|(claim, count)| (claim, count, size(claim).saturating_mul(count)));
        let grown =
            applicant.lookup.brought_to::<Claim>(self.namespace).filter_map(|(claim, old)| {
                Some((old?, 0, size(claim).saturating_sub(size(old?)).max(0)))
            });
        for (claim, count, size) in new.chain(grown) {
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
    fn add_holds(&mut self, capacity: &'a Capacity, except: Option<AllocationId>, work: &Work) {
        let Some(namespace) = self.namespace else { return };
        let others = capacity.hold_index.within(Trait::Present, Some(namespace));
        for (id, Holding { workload, held, is_first }) in
            capacity.holds_of(others.filter(|id| Some(*id) != except))
        {
            if !work.spend(30 * LOOKUP * workload.demand.components().len() + held.len()) {
                return;
            }
            let applicant = Applicant::new(Some(id), workload, &capacity.observation().objects);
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
    /// quota is seen to count it, and a quota that is still to be made has no status.
    fn used(&self, live: Option<&ResourceQuota>, node_set: &NodeSet, work: &Work) -> Usage {
        let mut used = Usage::default();
        let namespace = self.namespace.filter(|_| self.quota.scopes().is_empty());
        let groups = namespace.into_iter().flat_map(|namespace| node_set.groups_in(namespace));
        for (_, group) in groups.take_while(|(_, group)| work.spend(5 * LOOKUP + group.pods.len()))
        {
            let pods = group.pods.iter().map(|pod| i64::from(!pod.terminating)).sum();
            used.add("count/pods", pods);
            used.add_all("requests", &group.requests, pods);
        }
        match live {
            Some(live) => live.used().iter().for_each(|(name, amount)| {
                let name = canonical(name);
                used.raise_to(&name, units(&name, *amount));
            }),
            None => IN_EVERY_NAMESPACE.into_iter().for_each(|name| used.add(name, 1)),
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

impl<'a> Change<'_, 'a> {
    /// Each quota that it meets, by name, with what it needs of that.
    fn accounts(&self, applicant: Applicant<'a>) -> Vec<(&'a str, Account<'a>)> {
        let (lookup, mut accounts) = (applicant.lookup, Vec::new());
        if !lookup.cluster.quotas.has_any() && lookup.brought.is_none_or(|it| !it.quotas.has_any())
        {
            return accounts;
        }
        for namespace in namespaces(applicant, &self.workload.demand) {
            for (name, quota) in lookup.policies::<ResourceQuota>(namespace) {
                let (mut own, added) = (Account::new(namespace, quota), (self.added)());
                own.add_pods(applicant, &added);
                own.add_claims(applicant, &added);
                // One that was adopted, or given as components, has objects that Berth has not seen.
                if self.before.is_none_or(|(old, _)| old.demand.brought.is_some()) {
                    own.add_objects(self.workload, 1);
                }
                if let Some((old, removed)) = self.before {
                    own.add_pods(Applicant::new(applicant.id, old, lookup.cluster), removed);
                    own.add_objects(old, -1);
                }
                accounts.push((name, own));
            }
        }
        accounts
    }

    /// The error is a sentence.
    pub(crate) fn check(
        &self,
        applicant: Applicant<'a>,
        capacity: &'a Capacity,
        manifests: &Manifests,
        work: &Work,
        remarks: &mut Remarks,
    ) -> Result<(), String> {
        for (quota_name, own) in self.accounts(applicant) {
            let Account { namespace, quota, .. } = own;
            let mut holds = Account::new(namespace, quota);
            holds.add_holds(capacity, applicant.id, work);
            // Berth does not see these objects come, and they may come after their pods.
            let promised = LazyCell::new(|| {
                let mut promised = Account::new(namespace, quota);
                let all =
                    manifests.values().take_while(|_| namespace.is_some() && work.spend(LOOKUP));
                all.for_each(|workload| promised.add_objects(workload, 1));
                promised.usage
            });
            let live = applicant.lookup.existing(namespace, quota_name).ok().flatten();
            let used = own.used(live, &capacity.node_set, work);

            for (given, hard) in quota.hard() {
                let name = &canonical(given);
                let (needed, mut held) = (own.usage.get(name), holds.usage.get(name));
                if needed > 0 && is_of_objects(name) {
                    held = held.max(promised.get(name) - used.get(name));
                }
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
                let is_in_use = used.get("count/pods") > 0;
                if live.is_none() && is_in_use && needed > 0 && !is_of_pods(name) {
                    let why = format!(
                        "{quota_name} is new, and Berth cannot tell how much of its {given} the namespace uses"
                    );
                    remarks.unchecked(Subject::Quota, why);
                }
            }
        }
        Ok(())
    }

    /// The same, as if the namespace were empty.
    pub(crate) fn check_alone(&self, applicant: Applicant<'a>) -> Result<(), String> {
        for (quota_name, Account { quota, usage, .. }) in self.accounts(applicant) {
            for (given, hard) in quota.hard() {
                let name = &canonical(given);
                let (needed, hard) = (usage.get(name), units(name, *hard));
                if needed > hard {
                    let (needed, hard) = (shown(name, needed), shown(name, hard));
                    return Err(format!(
                        "the ResourceQuota {quota_name} is short of {given} ({needed} needed, {hard} in all)"
                    ));
                }
            }
        }
        Ok(())
    }
}
