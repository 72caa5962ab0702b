//! Dynamic resource allocation: device classes, the devices that drivers offer, and claims on them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{NodeSelector, Plain};

/// Something that is only noticed, and not read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Present {}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceSelector {
    cel: Cel,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Cel {
    expression: String,
}

impl DeviceSelector {
    pub fn expression(&self) -> &str {
        &self.cel.expression
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceClass {
    spec: DeviceClassSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct DeviceClassSpec {
    selectors: Vec<DeviceSelector>,
}

impl DeviceClass {
    pub fn selectors(&self) -> &[DeviceSelector] {
        &self.spec.selectors
    }
}

impl Plain for DeviceClass {}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResourceSlice {
    pub spec: SliceSpec,
}

/// With neither a node's name nor a selector, here or on a device, every node can use that.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SliceSpec {
    pub driver: String,
    pub pool: DevicePool,
    pub node_name: Option<String>,
    pub node_selector: Option<NodeSelector>,
    pub devices: Vec<Device>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DevicePool {
    pub name: String,
    /// Only a pool's slices of the highest generation count.
    pub generation: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Device {
    pub name: String,
    pub attributes: BTreeMap<String, Attribute>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<Box<NodeSelector>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    consumes_counters: Vec<Present>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    taints: Vec<Present>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    allow_multiple_allocations: bool,
}

impl Device {
    /// Whether it is one whole thing, free for any claim until one has it.
    pub fn is_countable(&self) -> bool {
        self.consumes_counters.is_empty()
            && self.taints.is_empty()
            && !self.allow_multiple_allocations
    }
}

/// It has one of these, or a value of another type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attribute {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub string: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub int: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bool: Option<bool>,
}

impl Plain for ResourceSlice {}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceClaimSpec {
    devices: WantedDevices,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct WantedDevices {
    /// An API server writes `null` for none.
    requests: Option<Vec<Alternatives>>,
    constraints: Vec<Present>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Alternatives {
    exactly: Option<DeviceRequest>,
    first_available: Vec<DeviceRequest>,
    /// Where `resource.k8s.io/v1beta1` has what is now under `exactly`.
    #[serde(flatten)]
    inline: DeviceRequest,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceRequest {
    pub device_class_name: String,
    pub selectors: Vec<DeviceSelector>,
    allocation_mode: String,
    count: u32,
    /// Whether it may use devices that others have, and keeps none from them.
    pub admin_access: bool,
}

impl DeviceRequest {
    /// `None` is every device of the node that matches.
    pub fn count(&self) -> Option<u32> {
        (self.allocation_mode != "All").then_some(self.count.max(1))
    }
}

impl DeviceClaimSpec {
    /// Each request's alternatives, the preferred one first.
    pub fn requests(&self) -> impl Iterator<Item = &[DeviceRequest]> {
        self.devices.requests.iter().flatten().map(|request| match &request.exactly {
            None if !request.first_available.is_empty() => &request.first_available[..],
            exactly => std::slice::from_ref(exactly.as_ref().unwrap_or(&request.inline)),
        })
    }

    /// Whether its devices must also have something in common.
    pub fn has_constraints(&self) -> bool {
        !self.devices.constraints.is_empty()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResourceClaim {
    pub spec: DeviceClaimSpec,
    status: ClaimStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct ClaimStatus {
    allocation: Option<DeviceAllocation>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeviceAllocation {
    devices: AllocatedDevices,
    node_selector: Option<NodeSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct AllocatedDevices {
    results: Vec<AllocatedDevice>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AllocatedDevice {
    driver: String,
    pool: String,
    device: String,
    admin_access: Option<bool>,
}

impl ResourceClaim {
    pub fn is_allocated(&self) -> bool {
        self.status.allocation.is_some()
    }

    /// The nodes that can use its devices, unless all can.
    pub fn node_selector(&self) -> Option<&NodeSelector> {
        self.status.allocation.as_ref()?.node_selector.as_ref()
    }

    /// The driver, pool and name of each device that it keeps from other claims.
    pub fn devices(&self) -> impl Iterator<Item = [&str; 3]> {
        let all = self.status.allocation.iter().flat_map(|it| &it.devices.results);
        let kept = all.filter(|it| it.admin_access != Some(true));
        kept.map(|it| [&*it.driver, &*it.pool, &*it.device])
    }
}

impl Plain for ResourceClaim {
    fn unused(self) -> Self {
        Self { status: ClaimStatus::default(), ..self }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResourceClaimTemplate {
    spec: TemplateSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct TemplateSpec {
    spec: DeviceClaimSpec,
}

impl ResourceClaimTemplate {
    pub fn spec(&self) -> &DeviceClaimSpec {
        &self.spec.spec
    }
}

impl Plain for ResourceClaimTemplate {}
