//! Finds an object as it will be once a request's manifests have been applied to a cluster.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::{ClusterObjects, Kind, NamespaceSettings, key};
use crate::Requirement;
use crate::environment::{AFFINITY_QUOTA, LIMITS_NAME, PRIORITY_QUOTA};

pub(super) const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// The error says why it is not known.
pub type Found<'a, T> = Result<T, &'a str>;

#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    pub cluster: &'a ClusterObjects,
    /// What the request's manifests have.
    pub brought: Option<&'a ClusterObjects>,
    /// Where those of them go that name no namespace, if the request says.
    pub home: Option<&'a str>,
}

impl<'a> Lookup<'a> {
    pub fn of_cluster(cluster: &'a ClusterObjects) -> Self {
        Self { cluster, brought: None, home: None }
    }

    /// An object that is in no namespace.
    pub fn get<T: Kind>(&self, name: &str) -> Found<'a, Option<&'a T>> {
        match self.own::<T>().and_then(|own| own.get(name)) {
            Some(own) => Ok(Some(own)),
            None => Ok(T::table(self.cluster).read()?.get(name)),
        }
    }

    /// Every object of a kind that is in no namespace.
    pub fn all<T: Kind>(&self) -> Found<'a, impl Iterator<Item = (&'a str, &'a T)> + use<'a, T>> {
        let own = self.own::<T>();
        let others = T::table(self.cluster).read()?.iter();
        let others = others.filter(move |(name, _)| own.is_none_or(|own| !own.contains_key(*name)));
        Ok(own.into_iter().flatten().chain(others).map(|(name, object)| (name.as_str(), object)))
    }

    /// An object that the cluster has already.
    pub fn existing<T: Kind>(
        &self,
        namespace: Option<&str>,
        name: &str,
    ) -> Found<'a, Option<&'a T>> {
        let namespace = namespace.ok_or("its namespace is not given, or is another tenant's")?;
        Ok(T::table(self.cluster).read()?.get(&key(namespace, name)))
    }

    /// An object that the request brings.
    pub fn bringing<T: Kind>(&self, namespace: Option<&str>, name: &str) -> Option<&'a T> {
        let own = self.own::<T>()?;
        let named = namespace.and_then(|namespace| own.get(&key(namespace, name)));
        named.or_else(|| own.get(name).filter(|_| self.may_be_home(namespace)))
    }

    /// For a kind whose spec cannot change, so that an object that exists stays as it is.
    pub fn immutable<T: Kind>(
        &self,
        namespace: Option<&str>,
        name: &str,
    ) -> Found<'a, Option<&'a T>> {
        match (self.existing(namespace, name), self.bringing(namespace, name)) {
            (Ok(None) | Err(_), Some(own)) => Ok(Some(own)),
            (existing, _) => existing,
        }
    }

    /// The LimitRanges or ResourceQuotas that are known to be in a namespace, by name. Those that
    /// Berth gives a namespace of its own making are left out: they follow its allocation, and must not limit that.
    pub fn policies<T: Kind>(&self, namespace: Option<&str>) -> BTreeMap<&'a str, &'a T> {
        let mut found = BTreeMap::new();
        if !T::table(self.cluster).has_any() && self.own::<T>().is_none_or(BTreeMap::is_empty) {
            return found;
        }
        if let Some(prefix) = namespace.map(|namespace| key(namespace, "")) {
            for table in T::table(self.cluster).read().ok().into_iter().chain(self.own()) {
                let from = table.range::<str, _>((Bound::Included(&*prefix), Bound::Unbounded));
                found.extend(from.map_while(|(key, it)| Some((key.strip_prefix(&prefix)?, it))));
            }
        }
        let own = self.own::<T>().filter(|_| self.may_be_home(namespace)).into_iter().flatten();
        found.extend(own.filter(|(key, _)| !key.contains('/')).map(|(key, it)| (key.as_str(), it)));
        found.retain(|name, _| !namespace.is_some_and(|it| self.is_set_by_berth(it, name)));
        found
    }

    fn is_set_by_berth(&self, namespace: &str, name: &str) -> bool {
        let settings = || self.get::<NamespaceSettings>(namespace).ok()?;
        [LIMITS_NAME, PRIORITY_QUOTA, AFFINITY_QUOTA].contains(&name)
            && settings().is_some_and(NamespaceSettings::is_made_by_berth)
    }

    /// Whether some namespace of the cluster has a quota, a LimitRange or a node selector.
    pub fn has_namespace_policies(&self) -> bool {
        let ClusterObjects { quotas, limit_ranges, namespaces, .. } = self.cluster;
        let keys = quotas.iter().map(|it| it.0).chain(limit_ranges.iter().map(|it| it.0));
        let mut keys = keys.filter_map(|key| key.split_once('/'));
        keys.any(|(namespace, name)| !self.is_set_by_berth(namespace, name))
            || namespaces.iter().any(|(_, settings)| !settings.node_selector.is_empty())
    }

    /// The namespace and the name of the object that the request brings under a key.
    pub fn place_of(&self, key: &'a str) -> (Option<&'a str>, &'a str) {
        key.split_once('/').map_or((self.home, key), |(namespace, name)| (Some(namespace), name))
    }

    /// The objects of a kind that the request brings to a namespace, each with the one that is there.
    pub fn brought_to<T: Kind>(
        self,
        namespace: Option<&'a str>,
    ) -> impl Iterator<Item = (&'a T, Option<&'a T>)> {
        self.own::<T>().into_iter().flatten().filter_map(move |(key, object)| {
            let (home, name) = self.place_of(key);
            (home == namespace).then(|| (object, self.existing(home, name).ok().flatten()))
        })
    }

    /// Those of them that are not there yet.
    pub fn new_in<T: Kind>(self, namespace: Option<&'a str>) -> impl Iterator<Item = &'a T> {
        self.brought_to(namespace).filter(|(_, old)| old.is_none()).map(|(new, _)| new)
    }

    /// Where the labels are not known they are taken to match, which errs towards keeping pods apart.
    pub fn namespace_matches(&self, namespace: &str, selector: &[Requirement]) -> bool {
        let found = self.get::<NamespaceSettings>(namespace);
        selector.iter().all(|rule| match found {
            _ if rule.key == NAME_LABEL => rule.admits(Some(namespace)),
            Ok(settings) => rule.admits(settings.and_then(|it| it.labels.get(&rule.key))),
            Err(_) => true,
        })
    }

    fn own<T: Kind>(&self) -> Option<&'a BTreeMap<String, T>> {
        T::table(self.brought?).read().ok()
    }

    fn may_be_home(&self, namespace: Option<&str>) -> bool {
        self.home.is_none() || self.home == namespace
    }
}
