//! Reads what a DaemonSet would put on a new node.

use berth_model::Labels;
use berth_model::objects::{self, DaemonSet};
use serde::Deserialize;

use crate::cluster_objects::Followed;
use crate::pod::PodObject;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct DaemonSetBody {
    spec: Spec,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Spec {
    template: PodObject,
}

impl Followed for DaemonSetBody {
    type Kept = DaemonSet;

    fn keep(self, _: objects::Metadata) -> Option<DaemonSet> {
        let pod = self.spec.template.defaulted();
        let (requests, pod_rules) = (pod.requests(), pod.pod_rules());
        let uses_host_network = pod.spec.host_network;
        let mut rules = pod.spec.into_rules();
        rules.tolerate_as_daemon(uses_host_network);
        Some(DaemonSet { labels: Labels::trusted(pod.metadata.labels), requests, rules, pod_rules })
    }
}
