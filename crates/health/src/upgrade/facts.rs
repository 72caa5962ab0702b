//! Reads what decides whether a cluster may be upgraded.

use std::collections::{BTreeMap, BTreeSet};

use berth_kube::{Call, ClusterClient, ClusterError, ListParams};
use berth_model::Selector;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::version::Info;

use crate::nodes::{self, NodeView};
use crate::read::{LONG_DEADLINE, found, printable};
use crate::{Minor, Version};

#[derive(Clone, Debug)]
pub struct Facts {
    pub control_plane: Version,
    pub nodes: Vec<NodeView>,
    /// The image of the DaemonSet `kube-system/kube-proxy`, if there is one.
    pub kube_proxy: Result<Option<String>, ClusterError>,
    pub budgets: Result<Vec<Budget>, ClusterError>,
    /// The deprecated APIs that the member which answered has served since it started.
    pub removed_apis: Result<Vec<RemovedApi>, ClusterError>,
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Budget {
    /// `namespace/name`.
    pub name: String,
    /// How many pods it covers.
    pub pods: u32,
    /// How many are healthy.
    pub healthy: u32,
    /// How many must be.
    pub wanted: u32,
    /// How many may be evicted now.
    pub allowed: u32,
    /// Whether its controller has seen its latest spec.
    pub is_current: bool,
}

/// An API that is in use, and that some release removes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RemovedApi {
    /// As a manifest spells it.
    pub api_version: String,
    pub resource: String,
    /// The first series without it.
    pub removed_in: Minor,
}

impl Facts {
    /// Reads them all at once. It fails only if the version or the nodes cannot be read.
    pub async fn read(client: &ClusterClient) -> Result<Self, ClusterError> {
        let all = Selector::default();
        let (control_plane, nodes, kube_proxy, budgets, removed_apis) = tokio::join!(
            version(client),
            nodes::list(client, &all),
            kube_proxy(client),
            budgets(client),
            removed_apis(client)
        );
        Ok(Self { control_plane: control_plane?, nodes: nodes?, kube_proxy, budgets, removed_apis })
    }
}

async fn version(client: &ClusterClient) -> Result<Version, ClusterError> {
    let Info { git_version, major, minor, .. } =
        client.call(Call::get("/version", "get /version")).await?.json()?;
    // A build from source has `v0.0.0-master`, and still knows its series.
    let stated = git_version.parse().ok().filter(|version: &Version| version.series.major > 0);
    (stated.or_else(|| format!("{major}.{minor}").parse().ok()))
        .ok_or_else(|| ClusterError::Server("/version gives no version that can be read".into()))
}

/// A node's `kubeProxyVersion` is no use: it only ever repeated the kubelet's.
async fn kube_proxy(client: &ClusterClient) -> Result<Option<String>, ClusterError> {
    let path = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy";
    let daemon_set = found(client.call(Call::get(path, "get daemonsets.apps")).await?)?;
    Ok(daemon_set.and_then(|DaemonSet { spec, .. }| {
        let containers = spec?.template.spec?.containers;
        let own = containers.iter().find(|container| container.name == "kube-proxy");
        own.or(containers.first())?.image.clone()
    }))
}

async fn budgets(client: &ClusterClient) -> Result<Vec<Budget>, ClusterError> {
    let budget = |PodDisruptionBudget { metadata, status, .. }| {
        let status = status.unwrap_or_default();
        Some(Budget {
            name: format!("{}/{}", metadata.namespace?, metadata.name?),
            pods: status.expected_pods.unsigned_abs(),
            healthy: status.current_healthy.unsigned_abs(),
            wanted: status.desired_healthy.unsigned_abs(),
            allowed: status.disruptions_allowed.unsigned_abs(),
            is_current: status.observed_generation.unwrap_or(0) >= metadata.generation.unwrap_or(0),
        })
    };
    let path = "/apis/policy/v1/poddisruptionbudgets";
    client.list(path, ListParams::default(), "list poddisruptionbudgets.policy", budget).await
}

async fn removed_apis(client: &ClusterClient) -> Result<Vec<RemovedApi>, ClusterError> {
    let call = Call::get("/metrics", "get /metrics");
    let reply = client.call(Call { accept: "text/plain", deadline: LONG_DEADLINE, ..call }).await?;
    let text = String::from_utf8_lossy(&reply.ok()?.body).into_owned();
    // Each subresource has a line of its own.
    Ok(text.lines().filter_map(removed_api).collect::<BTreeSet<_>>().into_iter().collect())
}

/// These labels' values are API names, which hold no comma or quote to escape.
fn removed_api(line: &str) -> Option<RemovedApi> {
    let (labels, value) =
        line.strip_prefix("apiserver_requested_deprecated_apis{")?.split_once('}')?;
    value.split_whitespace().next()?.parse::<f64>().ok().filter(|value| *value > 0.0)?;
    let labels: BTreeMap<_, _> =
        labels.split(',').filter_map(|pair| pair.split_once('=')).collect();
    let label = |name| labels.get(name).map(|value| printable(value.trim_matches('"')));
    let (group, version) = (label("group")?, label("version")?);
    Some(RemovedApi {
        api_version: if group.is_empty() { version } else { format!("{group}/{version}") },
        resource: label("resource")?,
        removed_in: label("removed_release")?.parse::<Version>().ok()?.series,
    })
}
