//! A node group, as its MachineDeployment has it.

use berth_kube::objects::{DynamicObject, ObjectExt, Selector};
use berth_kube::timestamp;
use berth_model::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;

use crate::credentials::Literals;
use crate::{Dialect, Spec};

/// A node group. It may hold credentials, so it has no `Debug`.
#[derive(Clone)]
pub struct Group {
    pub(crate) dialect: Dialect,
    pub(crate) object: DynamicObject,
    pub(crate) spec: Spec,
    status: DeploymentStatus,
}

/// Controllers leave out a count that is zero.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeploymentStatus {
    observed_generation: Option<i64>,
    replicas: i32,
    updated_replicas: i32,
    /// Takes the place of `updated_replicas` in v1beta2 of Cluster API.
    up_to_date_replicas: i32,
    ready_replicas: i32,
    available_replicas: i32,
}

/// Where a group's rollout stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It has as many machines as it should, all of the latest template and ready.
    Ready,
    /// Machines are being made, replaced or removed.
    Progressing,
    /// Changes to its template are held back.
    Paused,
    /// It is being deleted, after its machines.
    Deleting,
}

/// What a group's controller reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub phase: Phase,
    pub replicas: i32,
    /// Those of the latest template.
    pub updated: i32,
    /// Those whose nodes are ready.
    pub ready: i32,
    /// Those that have been ready for long enough.
    pub available: i32,
}

impl Group {
    pub(crate) fn new(dialect: Dialect, object: DynamicObject) -> Self {
        let status = DeploymentStatus::deserialize(&object.data["status"]).unwrap_or_default();
        Self { dialect, spec: dialect.read(&object), status, object }
    }

    pub fn name(&self) -> &str {
        self.object.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// Its settings, without any credentials.
    pub fn settings(&self) -> Spec {
        self.spec.without_credentials()
    }

    pub fn create_time(&self) -> Option<Timestamp> {
        self.object.metadata.creation_timestamp.as_ref().map(timestamp)
    }

    pub fn delete_time(&self) -> Option<Timestamp> {
        self.object.metadata.deletion_timestamp.as_ref().map(timestamp)
    }

    pub fn status(&self) -> Status {
        let DeploymentStatus {
            replicas, ready_replicas: ready, available_replicas: available, ..
        } = self.status;
        let phase = if self.object.is_terminating() {
            Phase::Deleting
        } else if self.spec.paused {
            Phase::Paused
        } else if self.is_rolled_out() {
            Phase::Ready
        } else {
            Phase::Progressing
        };
        Status { phase, replicas, updated: self.updated(), ready, available }
    }

    fn updated(&self) -> i32 {
        match self.dialect {
            Dialect::ClusterApiV1beta2 => self.status.up_to_date_replicas,
            _ => self.status.updated_replicas,
        }
    }

    /// A paused group is as far as it will get with its old machines.
    pub(crate) fn is_rolled_out(&self) -> bool {
        let (status, wanted) = (self.status, self.spec.size().replicas);
        status.observed_generation >= self.object.metadata.generation
            && (status.replicas, status.available_replicas) == (wanted, wanted)
            && (self.updated() == wanted || self.spec.paused)
    }

    /// Its name in its Cluster's topology, if a ClusterClass made it.
    pub(crate) fn topology_name(&self) -> Option<&str> {
        self.object.label("topology.cluster.x-k8s.io/owned")?;
        self.object.label("topology.cluster.x-k8s.io/deployment-name")
    }

    /// Its selector, as a list call takes one. It is empty if it cannot be read.
    pub(crate) fn selector(&self) -> String {
        let selector = LabelSelector::deserialize(&self.object.data["spec"]["selector"]);
        Selector::try_from(selector.unwrap_or_default()).unwrap_or_default().to_string()
    }

    pub(crate) fn literals(&self) -> Literals {
        Literals::within(&self.spec)
    }
}
