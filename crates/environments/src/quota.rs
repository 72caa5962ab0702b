//! A namespace's ResourceQuota, for as long as the leader is of 0.1.0 and keeps no budgets.

use std::collections::BTreeMap;

use berth_model::{Bytes, Quantity, ResourceName, Resources};
use berth_proto::v1;
use k8s_openapi::api::core::v1::ResourceQuota;

const STORAGE: &str = "requests.storage";

/// What the pods and claims of a namespace may request in all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Quota {
    compute: Resources,
    storage: Bytes,
}

impl Quota {
    /// An allocation's demand, with the pods that a rollout adds.
    pub(super) fn of(allocation: &v1::Allocation) -> Self {
        let parse = |amounts| Resources::parse(amounts).unwrap_or_default();
        let mut quota = Self::default();
        for component in &allocation.components {
            let replicas = component.replicas.unwrap_or(1).unsigned_abs();
            let is_app = component.kind() == v1::ComponentKind::App;
            let usual = if is_app { replicas.div_ceil(4) } else { 0 };
            let surge = component.max_surge.map_or(usual, i32::unsigned_abs).min(replicas);
            let mut pod = parse(&component.requests);
            pod += &parse(&allocation.pod_overhead);
            pod.pods = 1;
            quota.compute += &pod.times(replicas + surge);
            quota.add_storage(component.storage.parse().unwrap_or_default());
        }
        quota
    }

    fn add_storage(&mut self, size: Quantity) {
        self.storage.0 = self.storage.0.saturating_add(size.bytes().0);
    }

    /// With room for the pods that a live ResourceQuota counts as well. A rollout to smaller pods
    /// would otherwise never start, since the old ones alone are over the new quota.
    pub(super) fn beside_use(mut self, live: ResourceQuota) -> Self {
        let mut used = Resources::default();
        for (key, amount) in live.status.and_then(|status| status.used).unwrap_or_default() {
            let amount = amount.0.parse().unwrap_or_default();
            if key == STORAGE {
                self.add_storage(amount);
            } else {
                used.set(&ResourceName::trusted(key.trim_start_matches("requests.")), amount);
            }
        }
        self.compute += &used;
        self
    }

    /// As a ResourceQuota's `spec.hard`.
    pub(super) fn hard(&self) -> BTreeMap<String, String> {
        let mut amounts = self.compute.quantities();
        for always in ["cpu", "memory"] {
            amounts.entry(always.into()).or_insert_with(|| "0".into());
        }
        let requests =
            amounts.into_iter().map(|(name, amount)| (format!("requests.{name}"), amount));
        let others = [("pods", self.compute.pods.to_string()), (STORAGE, self.storage.to_string())];
        requests.chain(others.map(|(key, amount)| (key.into(), amount))).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_quota_has_the_surge_the_overhead_and_during_a_rollout_the_old_pods() {
        let component =
            |kind: v1::ComponentKind, replicas, name: &str, amount: &str| v1::Component {
                kind: kind.into(),
                replicas: Some(replicas),
                requests: [(name.into(), amount.into())].into(),
                storage: "1Gi".into(),
                ..Default::default()
            };
        let quota = Quota::of(&v1::Allocation {
            components: vec![
                component(v1::ComponentKind::App, 5, "cpu", "100m"),
                component(v1::ComponentKind::Database, 2, "nvidia.com/gpu", "1"),
            ],
            pod_overhead: [("cpu".into(), "10m".into())].into(),
            ..Default::default()
        });
        let hard = |pods, cpu, storage| {
            json!({
                "pods": pods, "requests.cpu": cpu, "requests.memory": "0",
                "requests.nvidia.com/gpu": "2", "requests.storage": storage,
            })
        };
        assert_eq!(json!(quota.hard()), hard("9", "790m", "2Gi"));
        let used = json!({"pods": "1", "requests.cpu": "4", "requests.storage": "1Gi"});
        let widened =
            quota.beside_use(serde_json::from_value(json!({"status": {"used": used}})).unwrap());
        assert_eq!(json!(widened.hard()), hard("10", "4790m", "3Gi"));
    }
}
