//! The workload whose pods are being judged, as one cluster sees it.

use std::collections::BTreeMap;

use berth_model::allocation::{PodScope, Workload};
use berth_model::decision::{Subject, Warning};
use berth_model::demand::Component;
use berth_model::objects::{
    Claim, ClusterObjects, Found, Lookup, NamespaceSettings, PriorityClass,
};
use berth_model::observation::PodIdentity;
use berth_model::{AllocationId, TenantName};

#[derive(Clone, Copy)]
pub(crate) struct Applicant<'a> {
    /// Its allocation, once it has one.
    pub(crate) id: Option<AllocationId>,
    pub(crate) scope: Option<&'a PodScope>,
    tenant: Option<&'a TenantName>,
    /// As they were declared.
    pub(super) components: &'a [Component],
    pub(crate) lookup: Lookup<'a>,
}

impl<'a> Applicant<'a> {
    pub(crate) fn new(
        id: Option<AllocationId>,
        workload: &'a Workload,
        cluster: &'a ClusterObjects,
    ) -> Self {
        let (scope, tenant) = (workload.pods.as_ref(), workload.tenant.as_ref());
        Self {
            id,
            scope,
            tenant,
            components: workload.demand.components(),
            lookup: workload.lookup(cluster),
        }
    }

    /// For a pod that exists already.
    pub(crate) fn nobody(cluster: &'a ClusterObjects) -> Self {
        Self {
            id: None,
            scope: None,
            tenant: None,
            components: &[],
            lookup: Lookup::of_cluster(cluster),
        }
    }

    pub(crate) fn identity(&self, component: &'a Component) -> PodIdentity<'a> {
        component.identity(self.scope)
    }

    /// The namespace in which a component's pods find their claims and their limits.
    pub(crate) fn namespace(&self, component: &'a Component) -> Option<&'a str> {
        self.identity(component).namespace.filter(|namespace| self.may_see(namespace))
    }

    /// A refusal must not tell one tenant what another has in its namespace.
    pub(crate) fn may_see(&self, namespace: &str) -> bool {
        let owner = || self.lookup.cluster.namespaces.read().ok()?.get(namespace)?.tenant();
        self.tenant.is_none_or(|tenant| owner().is_none_or(|owner| owner == tenant.as_str()))
    }

    /// The claims that it brings, each with its namespace, if it may see that, and its name.
    pub(super) fn claims(self) -> impl Iterator<Item = (Option<&'a str>, &'a str, &'a Claim)> {
        self.lookup.brought.into_iter().flat_map(|it| it.claims.iter()).map(move |(key, claim)| {
            let (namespace, name) = self.lookup.place_of(key);
            (namespace.filter(|it| self.may_see(it)), name, claim)
        })
    }

    pub(super) fn settings(&self, namespace: &str) -> Found<'a, Option<&'a NamespaceSettings>> {
        self.lookup.get(namespace)
    }

    /// The class that a component's pods name, or else the cluster's default one.
    pub(super) fn priority_class(
        &self,
        component: &'a Component,
    ) -> Found<'a, Option<(&'a str, &'a PriorityClass)>> {
        match component.pod.as_ref().and_then(|pod| pod.priority_class.as_deref()) {
            Some(name) => Ok(self.lookup.get(name)?.map(|class| (name, class))),
            None => {
                let defaults = self.lookup.all::<PriorityClass>().ok().into_iter().flatten();
                Ok(defaults.filter(|(_, it)| it.global_default).min_by_key(|(_, it)| it.value))
            }
        }
    }

    /// A component's pods may preempt those of a lower priority than this.
    pub(crate) fn preempts_below(&self, component: &'a Component) -> i32 {
        match self.priority_class(component) {
            Ok(Some((_, class))) if class.may_preempt() => class.value,
            Ok(None) => 0,
            Ok(Some(_)) | Err(_) => i32::MIN,
        }
    }
}

/// What a caller is to be told about one cluster.
#[derive(Clone, Debug, Default)]
pub(crate) struct Remarks {
    /// The first reason for each.
    unchecked: BTreeMap<Subject, String>,
    others: Vec<Warning>,
}

impl Remarks {
    pub(super) fn unchecked(&mut self, what: Subject, why: impl Into<String>) {
        self.unchecked.entry(what).or_insert_with(|| why.into());
    }

    /// What was found, unless it could not be looked for.
    pub(super) fn known<T>(&mut self, what: Subject, found: Found<'_, T>) -> Option<T> {
        found.map_err(|why| self.unchecked(what, why)).ok()
    }

    pub(super) fn add(&mut self, warning: Warning) {
        self.others.push(warning);
    }

    /// The warning that the cluster makes the pods larger, if it does.
    pub(super) fn raised(&self) -> Option<&Warning> {
        self.others
            .iter()
            .find(|it| matches!(it, Warning::RequestsRaised(_) | Warning::PodsChanged(_)))
    }

    pub(crate) fn warnings(&self) -> impl Iterator<Item = Warning> {
        let unchecked = |(what, why): (&Subject, &String)| Warning::NotChecked {
            what: *what,
            why: why.clone(),
        };
        self.others.iter().cloned().chain(self.unchecked.iter().map(unchecked))
    }
}
