//! What rendering needs to know about a cluster.

use std::net::IpAddr;

use berth_kube::dynamic::{ObjectRef, Objects, items, text};
use serde_json::Value;

use crate::inventory::is_owned;
use crate::{Profile, Reason, StepError};

/// What was found in a cluster. An address is `None` until a step has made its Service.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    /// The UID of `kube-system`.
    pub cluster_uid: String,
    /// The ClusterIP of the registry's Service.
    pub registry_ip: Option<IpAddr>,
    /// The cluster's DNS Service. It is looked for only if the profile has node DNS.
    pub cluster_dns: Option<ClusterDns>,
    /// The ClusterIP of Berth's own Service in front of the same pods.
    pub node_dns_ip: Option<IpAddr>,
}

/// Where a cluster's DNS Service sends queries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterDns {
    /// Its pod selector.
    pub selector: Value,
    /// The protocol and target port of each of its ports 53.
    pub targets: Vec<(String, Value)>,
}

impl ClusterDns {
    fn of(service: &Value) -> Option<Self> {
        let spec = &service["spec"];
        let targets: Vec<_> = items(&spec["ports"])
            .filter(|port| port["port"] == 53)
            .map(|port| (text(&port["protocol"]).into(), port["targetPort"].clone()))
            .collect();
        (spec["selector"].is_object() && !targets.is_empty())
            .then(|| Self { selector: spec["selector"].clone(), targets })
    }
}

impl Facts {
    pub(crate) async fn discover(objects: &Objects, profile: &Profile) -> Result<Self, StepError> {
        let settings = &profile.settings;
        let missing = |message: String| StepError::new(Reason::PrerequisiteMissing, message);
        let system = objects.get(&ObjectRef::new("v1", "Namespace", None, "kube-system")).await?;
        let system = system.ok_or_else(|| missing("the cluster has no kube-system".into()))?;
        let mut facts = Self {
            cluster_uid: text(&system["metadata"]["uid"]).into(),
            registry_ip: ip_of(objects, &settings.build.namespace, &settings.registry.name).await?,
            ..Self::default()
        };
        let dns = &settings.nodes.dns;
        if dns.enabled {
            let (namespace, label) = (&*dns.service_namespace, "k8s-app=kube-dns");
            let services = objects.list("v1", "Service", Some(namespace), label).await?;
            facts.cluster_dns =
                Some(services.iter().find_map(ClusterDns::of).ok_or_else(|| {
                    missing(format!(
                        "{namespace} has no Service labelled {label} with pods on port 53"
                    ))
                })?);
            facts.node_dns_ip = ip_of(objects, namespace, &dns.service).await?;
        }
        Ok(facts)
    }
}

/// Nodes are sent the password, so they are never pointed at a Service of someone else's.
async fn ip_of(
    objects: &Objects,
    namespace: &str,
    name: &str,
) -> Result<Option<IpAddr>, StepError> {
    let service = objects.get(&ObjectRef::new("v1", "Service", Some(namespace), name)).await?;
    Ok(service
        .filter(is_owned)
        .and_then(|service| text(&service["spec"]["clusterIP"]).parse().ok()))
}
