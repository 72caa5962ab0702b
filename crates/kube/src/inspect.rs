//! A first look at a cluster: whether Berth may read it, which one it is, and where it runs.

use std::collections::BTreeMap;

use berth_model::{Provider, Region};

use crate::client::DEADLINE;
use crate::node::NodeObject;
use crate::pod::PodObject;
use crate::slim::{Bare, Object};
use crate::{ClusterClient, ClusterError, ListParams};

/// Enough nodes to tell the provider and the region by.
const SAMPLE: u32 = 100;

const REGION_LABELS: [&str; 2] =
    ["topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"];

/// For nodes that have no provider id.
const PROVIDER_LABELS: [(&str, &str); 5] = [
    ("eks.amazonaws.com/", "aws"),
    ("cloud.google.com/", "gcp"),
    ("kubernetes.azure.com/", "azure"),
    ("doks.digitalocean.com/", "digitalocean"),
    ("minikube.k8s.io/", "minikube"),
];

/// What a cluster showed to a user who may read all that the prober needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inspection {
    pub version: String,
    /// The UID of its `kube-system` namespace, which is made once and cannot be deleted.
    pub fingerprint: String,
    /// The provider of most nodes.
    pub provider: Option<Provider>,
    /// The region of most nodes.
    pub region: Option<Region>,
}

impl ClusterClient {
    /// Makes each kind of call that the prober will, so that a missing permission shows now.
    pub async fn inspect(&self) -> Result<Inspection, ClusterError> {
        let version = self.probe().await?;
        let nodes = self.sample::<NodeObject>(SAMPLE).await?;
        self.sample::<PodObject>(1).await?;
        let system: Bare = self
            .get("/api/v1/namespaces/kube-system", "get the namespace kube-system", DEADLINE)
            .await?;
        Ok(Inspection {
            version,
            fingerprint: system.metadata.uid,
            provider: commonest(nodes.iter().filter_map(provider_of)),
            region: commonest(nodes.iter().filter_map(region_of)),
        })
    }

    async fn sample<K: Object>(&self, limit: u32) -> Result<Vec<K>, ClusterError> {
        let page = self.page_of::<K>(ListParams::default().limit(limit)).await?;
        drop(self.open_watch::<K>(&page.metadata.resource_version.unwrap_or_default()).await?);
        Ok(page.items)
    }
}

fn provider_of(node: &NodeObject) -> Option<Provider> {
    let by_label = || {
        let is_used = |prefix: &str| node.metadata.labels.keys().any(|key| key.starts_with(prefix));
        PROVIDER_LABELS
            .into_iter()
            .find(|(prefix, _)| is_used(prefix))
            .map(|(_, provider)| provider)
    };
    let provider = match node.spec.provider_id.split_once("://") {
        Some(("gce", _)) => "gcp",
        Some(("hcloud", _)) => "hetzner",
        Some((scheme, _)) => scheme,
        None => by_label()?,
    };
    provider.parse().ok()
}

fn region_of(node: &NodeObject) -> Option<Region> {
    REGION_LABELS.into_iter().find_map(|key| node.metadata.labels.get(key)?.parse().ok())
}

fn commonest<T: Ord>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut counts = BTreeMap::<T, u32>::new();
    for value in values {
        *counts.entry(value).or_default() += 1;
    }
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(value, _)| value)
}
