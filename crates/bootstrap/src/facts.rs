//! What rendering needs to know about a cluster.

use std::collections::BTreeMap;
use std::net::IpAddr;

use berth_kube::ListParams;
use berth_kube::objects::{ObjectExt, Objects};
use berth_model::FailureReason;
use k8s_openapi::api::core::v1::{Namespace, Service};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::inventory::is_owned;
use crate::{Profile, StepError};

/// What was found in a cluster. An address is `None` until a step has made its Service.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    /// The UID of `kube-system`.
    pub cluster_uid: String,
    /// It gives each namespace a range of user ids, and refuses a pod that asks for another.
    pub is_openshift: bool,
    pub registry_ip: Option<IpAddr>,
    /// The cluster's DNS Service. It is looked for only if the profile has node DNS.
    pub cluster_dns: Option<ClusterDns>,
    /// The ClusterIP of Berth's own Service in front of the same pods.
    pub node_dns_ip: Option<IpAddr>,
}

/// Where a cluster's DNS Service sends queries.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterDns {
    pub selector: BTreeMap<String, String>,
    /// The protocol and target port of each of its ports 53.
    pub targets: Vec<(String, Option<IntOrString>)>,
}

impl ClusterDns {
    fn of(service: Service) -> Option<Self> {
        let spec = service.spec?;
        let ports = spec.ports?.into_iter().filter(|port| port.port == 53);
        let targets: Vec<_> =
            ports.map(|it| (it.protocol.unwrap_or_default(), it.target_port)).collect();
        spec.selector.filter(|_| !targets.is_empty()).map(|selector| Self { selector, targets })
    }
}

impl Facts {
    pub(crate) async fn discover(objects: &Objects, profile: &Profile) -> Result<Self, StepError> {
        let settings = &profile.settings;
        let missing = |message: String| StepError::new(FailureReason::PrerequisiteMissing, message);
        let system = objects.get_as::<Namespace>(None, "kube-system").await?;
        let system = system.ok_or_else(|| missing("the cluster has no kube-system".into()))?;
        let constraints = objects.kind("security.openshift.io/v1", "SecurityContextConstraints");
        let mut facts = Self {
            cluster_uid: system.uid_str().into(),
            is_openshift: system.annotation("openshift.io/sa.scc.uid-range").is_some()
                || constraints.await?.is_some(),
            registry_ip: ip_of(objects, &settings.build.namespace, &settings.registry.name).await?,
            ..Self::default()
        };
        let dns = &settings.nodes.dns;
        if dns.enabled {
            let (namespace, label) = (&*dns.service_namespace, "k8s-app=kube-dns");
            let services =
                objects.list_as(Some(namespace), ListParams::default().labels(label)).await?;
            facts.cluster_dns =
                Some(services.into_iter().find_map(ClusterDns::of).ok_or_else(|| {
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
    let service = objects.get_as::<Service>(Some(namespace), name).await?;
    Ok(service.filter(is_owned).and_then(|service| service.spec?.cluster_ip?.parse().ok()))
}
