//! Whose a namespace is, by its allocations, its budget and its labels.

use std::collections::{BTreeMap, BTreeSet};

use berth_model::allocation::Allocation;
use berth_model::environment::{EnvironmentKey, LEFT_BEHIND_LABEL};
use berth_model::objects::NamespaceSettings;
use berth_model::{ClusterName, Namespace, TenantName};

use super::Ledger;

/// What a tenant's allocations have in one namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Presence {
    pub pods: usize,
    /// Whether it was adopted for the tenant, and has no pod or allocation of anyone else's.
    pub is_adopted: bool,
}

impl Ledger {
    /// The namespaces of a cluster that a tenant's allocations name, or were last seen with pods in.
    pub fn presence(
        &self,
        cluster: &ClusterName,
        tenant: &TenantName,
    ) -> BTreeMap<Namespace, Presence> {
        let mut found = BTreeMap::<Namespace, Presence>::new();
        let Some(entry) = self.clusters.get(cluster) else { return found };
        let is_own = |it: &Allocation| it.workload.tenant.as_ref() == Some(tenant);
        for allocation in
            entry.allocations.values().filter(|it| is_own(it) && it.idle_since().is_none())
        {
            if let Some(scope) = &allocation.workload.pods {
                let presence = found.entry(scope.namespace.clone()).or_default();
                presence.is_adopted |= allocation.is_adopted() && allocation.state.is_live();
                if entry.observed.is_none() {
                    presence.pods += allocation.observed_replicas as usize;
                }
            }
            for pod in self.pods_of(allocation, entry) {
                found.entry(pod.group.namespace.clone()).or_default().pods += 1;
            }
        }
        for (namespace, presence) in found.iter_mut().filter(|(_, it)| it.is_adopted) {
            let mut there =
                self.allocations.in_namespace(namespace).filter(|it| it.cluster == *cluster);
            presence.is_adopted =
                there.all(|it| is_own(it)) && self.pods_in(cluster, namespace) <= presence.pods;
        }
        found
    }

    /// The namespaces of this name that the clusters were seen with.
    fn seen_as(&self, namespace: &Namespace) -> impl Iterator<Item = &NamespaceSettings> {
        let observed = self.clusters.iter().filter_map(|entry| entry.observed.as_ref());
        observed.filter_map(|it| {
            it.capacity.observation().objects.namespaces.read().ok()?.get(namespace.as_str())
        })
    }

    /// Whoever has a live allocation, a budget or a label on a namespace of this name, on any
    /// cluster. `None` is an allocation with no tenant.
    pub fn tenants_in(&self, namespace: &Namespace) -> BTreeSet<Option<TenantName>> {
        let live = self.allocations.in_namespace(namespace).map(|it| it.workload.tenant.clone());
        let budgeted = self.budgets.in_namespace(namespace).map(|it| it.tenant.clone());
        let labelled = self.seen_as(namespace).filter_map(NamespaceSettings::tenant);
        live.chain(budgeted).chain(labelled.map(|it| Some(TenantName::trusted(it)))).collect()
    }

    /// Whether a new environment may have this namespace, on whichever cluster.
    pub fn is_free_for(&self, namespace: &Namespace, key: &EnvironmentKey) -> bool {
        let EnvironmentKey { tenant, name } = key;
        let mut live = self.allocations.in_namespace(namespace).map(|it| &it.workload.application);
        self.tenants_in(namespace).iter().all(|other| other.as_ref() == Some(tenant))
            && live.all(|it| it.as_ref().is_some_and(|it| it.as_str() == name.as_str()))
            && self.budgets.in_namespace(namespace).all(|it| it.environment.as_ref() == Some(name))
            && self.seen_as(namespace).all(|it| it.labels.get(LEFT_BEHIND_LABEL).is_none())
    }

    /// The namespaces of a cluster's live allocations that are not the tenant's.
    pub fn namespaces_of_others(
        &self,
        cluster: &ClusterName,
        tenant: &TenantName,
    ) -> BTreeSet<String> {
        let all =
            self.clusters.get(cluster).into_iter().flat_map(|entry| entry.allocations.values());
        let others = all.filter(|it| it.state.is_live()).map(|it| &it.workload);
        let mut namespaces = BTreeSet::new();
        for workload in others.filter(|it| it.tenant.as_ref() != Some(tenant)) {
            let scope = workload.pods.as_ref();
            let homes = workload.demand.components().iter().map(|it| it.identity(scope).namespace);
            let homes = homes.chain([scope.map(|scope| scope.namespace.as_str())]);
            namespaces.extend(homes.flatten().map(String::from));
        }
        namespaces
    }

    /// How many pods a cluster was last seen with in a namespace.
    pub fn pods_in(&self, cluster: &ClusterName, namespace: &Namespace) -> usize {
        let node_set = self.observed(cluster).map(|observed| &observed.capacity.node_set);
        let groups = node_set.into_iter().flat_map(|it| it.groups_in(namespace.as_str()));
        groups.map(|(_, group)| group.pods.len()).sum()
    }
}
