//! Pods and the built-in controllers that make them, read as k8s-openapi's types.

mod daemon_set;
mod obstacle;
mod rollout;
mod scale;
#[cfg(test)]
mod tests;

use std::ops::Deref;

use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::batch::v1 as batch;
use k8s_openapi::api::core::v1 as core;
use serde::Deserialize;
use serde_json::Value;

pub use self::obstacle::Obstacle;
pub use self::rollout::{Progress, Rollout};
pub use self::scale::Scale;
use crate::objects::{DynamicObject, ObjectRef, Objects, Result};
use crate::{ClusterError, Condition};

/// A workload's spec and status. Controllers come before what they make.
#[derive(strum::EnumDiscriminants)]
#[strum_discriminants(
    name(Kind),
    derive(strum::EnumString, strum::IntoStaticStr, strum::VariantArray)
)]
#[allow(clippy::large_enum_variant, reason = "every variant is large, and a Workload boxes it")]
pub enum Typed {
    Deployment(apps::DeploymentSpec, apps::DeploymentStatus),
    StatefulSet(apps::StatefulSetSpec, apps::StatefulSetStatus),
    DaemonSet(apps::DaemonSetSpec, apps::DaemonSetStatus),
    ReplicaSet(apps::ReplicaSetSpec, apps::ReplicaSetStatus),
    ReplicationController(core::ReplicationControllerSpec, core::ReplicationControllerStatus),
    CronJob(batch::CronJobSpec),
    Job(batch::JobSpec, batch::JobStatus),
    Pod(core::PodSpec, core::PodStatus),
}

impl Kind {
    /// `None` for a kind that is not a workload.
    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        kind.parse().ok().filter(|kind: &Self| kind.api_version() == api_version)
    }

    fn api_version(self) -> &'static str {
        match self {
            Self::Deployment | Self::StatefulSet | Self::DaemonSet | Self::ReplicaSet => "apps/v1",
            Self::CronJob | Self::Job => "batch/v1",
            Self::ReplicationController | Self::Pod => "v1",
        }
    }
}

/// A workload as it was read. It derefs to the whole object, which keeps the fields that are newer
/// than k8s-openapi's types.
pub struct Workload {
    object: DynamicObject,
    typed: Box<Typed>,
    conditions: Vec<Condition>,
}

impl Deref for Workload {
    type Target = DynamicObject;

    fn deref(&self) -> &DynamicObject {
        &self.object
    }
}

fn part<'a, T: Default + Deserialize<'a>>(value: &'a Value) -> Option<T> {
    Some(Option::deserialize(value).ok()?.unwrap_or_default())
}

impl Workload {
    /// `None` unless the object is a well-formed workload.
    pub fn of(object: DynamicObject) -> Option<Self> {
        let (types, spec, status) =
            (object.types.as_ref()?, &object.data["spec"], &object.data["status"]);
        let typed = match Kind::of(&types.api_version, &types.kind)? {
            Kind::Deployment => Typed::Deployment(part(spec)?, part(status)?),
            Kind::StatefulSet => Typed::StatefulSet(part(spec)?, part(status)?),
            Kind::DaemonSet => Typed::DaemonSet(part(spec)?, part(status)?),
            Kind::ReplicaSet => Typed::ReplicaSet(part(spec)?, part(status)?),
            Kind::ReplicationController => Typed::ReplicationController(part(spec)?, part(status)?),
            Kind::CronJob => Typed::CronJob(part(spec)?),
            Kind::Job => Typed::Job(part(spec)?, part(status)?),
            Kind::Pod => Typed::Pod(part(spec)?, part(status)?),
        };
        Some(Self { conditions: part(&status["conditions"])?, typed: Box::new(typed), object })
    }

    pub fn typed(&self) -> &Typed {
        &self.typed
    }

    pub fn kind(&self) -> Kind {
        self.typed().into()
    }

    /// Its condition of this type, if that has this status.
    pub fn condition(&self, name: &str, status: &str) -> Option<&Condition> {
        self.conditions.iter().find(|found| found.r#type == name && found.status == status)
    }

    /// Whether its condition of this type is true.
    pub fn is(&self, condition: &str) -> bool {
        self.condition(condition, "True").is_some()
    }

    /// Whether it is a pod or a Job that has run to its end, good or bad.
    pub fn is_finished(&self) -> bool {
        match self.typed() {
            Typed::Pod(_, status) => {
                matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"))
            }
            Typed::Job(..) => self.is("Complete") || self.is("Failed"),
            _ => false,
        }
    }

    /// The reason and message of a pod or a Job that has failed. They may be empty.
    pub fn failure(&self) -> Option<String> {
        let Typed::Pod(_, status) = self.typed() else {
            let Condition { reason, message, .. } = self.condition("Failed", "True")?;
            return Some(format!("{reason} {message}"));
        };
        let [phase, reason, message] =
            [&status.phase, &status.reason, &status.message].map(or_empty);
        (phase == "Failed").then(|| format!("{reason} {message}"))
    }
}

fn or_empty(text: &Option<String>) -> &str {
    text.as_deref().unwrap_or_default()
}

fn decode(object: DynamicObject) -> Result<Workload> {
    Ok(Workload::of(object).ok_or_else(|| ClusterError::undecodable("read a workload"))?)
}

impl Objects {
    pub async fn workload(&self, reference: &ObjectRef) -> Result<Option<Workload>> {
        self.get(reference).await?.map(decode).transpose()
    }

    /// Those that match a label selector, in one namespace or all.
    pub async fn workloads(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        selector: &str,
    ) -> Result<Vec<Workload>> {
        let found = self.list(kind.api_version(), kind.into(), namespace, selector).await?;
        found.into_iter().map(decode).collect()
    }
}
