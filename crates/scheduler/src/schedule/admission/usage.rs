//! Amounts under the names that a ResourceQuota gives them.

use std::collections::BTreeMap;

use berth_model::objects::DeviceClaimSpec;
use berth_model::{Bytes, Millicores, Quantity, Resources};

/// Amounts by the name that [`canonical`] gives: cpu in millicores, and all else in units.
#[derive(Default)]
pub(super) struct Usage(BTreeMap<String, i64>);

impl Usage {
    pub(super) fn add(&mut self, name: impl Into<String>, amount: i64) {
        let sum = self.0.entry(name.into()).or_default();
        *sum = sum.saturating_add(amount);
    }

    pub(super) fn raise_to(&mut self, name: &str, amount: i64) {
        self.add(name, amount.saturating_sub(self.get(name)).max(0));
    }

    pub(super) fn add_all(&mut self, prefix: &str, resources: &Resources, times: i64) {
        for (resource, amount) in resources.amounts() {
            self.add(format!("{prefix}.{resource}"), amount.saturating_mul(times));
        }
    }

    pub(super) fn add_devices(&mut self, spec: &DeviceClaimSpec, claims: i64) {
        /// What a quota charges for "all devices": the most that a claim can have.
        const ALL: u32 = 32;
        self.add("count/resourceclaims.resource.k8s.io", claims);
        for request in spec.requests().flatten() {
            let name = format!("{}.deviceclass.resource.k8s.io/devices", request.device_class_name);
            self.add(name, claims.saturating_mul(request.count().unwrap_or(ALL).into()));
        }
    }

    pub(super) fn get(&self, name: &str) -> i64 {
        self.0.get(name).copied().unwrap_or(0)
    }
}

/// A quota may name some things in two ways.
pub(super) fn canonical(name: &str) -> String {
    match name {
        "cpu" | "memory" | "ephemeral-storage" => format!("requests.{name}"),
        _ if name.starts_with("hugepages-") => format!("requests.{name}"),
        _ if !name.contains(['.', '/']) => format!("count/{name}"),
        _ => name.into(),
    }
}

pub(super) fn units(name: &str, amount: Quantity) -> i64 {
    if name.ends_with(".cpu") { amount.millicores().0 } else { amount.units() }
}

pub(super) fn shown(name: &str, amount: i64) -> String {
    match name {
        _ if name.ends_with(".cpu") => Millicores(amount).to_string(),
        _ if name.ends_with("storage")
            || name.ends_with(".memory")
            || name.contains(".hugepages-") =>
        {
            Bytes(amount).readable()
        }
        _ => amount.to_string(),
    }
}

/// Whether it counts objects, and not what they take.
pub(super) fn is_of_objects(name: &str) -> bool {
    (name.starts_with("count/") || name.starts_with("services.")) && !is_of_pods(name)
}

/// Whether the pods that Berth sees tell how much is used.
pub(super) fn is_of_pods(name: &str) -> bool {
    name == "count/pods" || (name.starts_with("requests.") && name != "requests.storage")
}
