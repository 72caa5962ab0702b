//! Leaves a workload's replica count to its autoscaler, within what the tenant's quota allows.

use berth_kube::objects::{DynamicObject, ObjectRef, text};
use berth_kube::workloads::Workload;
use berth_manifest::{Autoscaled, Scale};
use berth_model::budget::Ceilings;
use berth_model::objects::group_of;
use serde_json::Value;

/// The field in which an autoscaler has its maximum. Other kinds have none.
fn maximum_of(api_version: &str, kind: &str) -> Option<&'static str> {
    match (group_of(api_version), kind) {
        ("autoscaling", "HorizontalPodAutoscaler") => Some("maxReplicas"),
        ("keda.sh", "ScaledObject") => Some("maxReplicaCount"),
        _ => None,
    }
}

pub(super) fn is_autoscaler(api_version: &str, kind: &str) -> bool {
    maximum_of(api_version, kind).is_some()
}

/// A revision's autoscaled workloads, under a budget.
#[derive(Clone, Copy)]
pub(super) struct Scaling<'a> {
    pub(super) autoscaled: &'a [Autoscaled],
    pub(super) ceilings: &'a Ceilings,
}

impl Scaling<'_> {
    /// Leaves every count as it is written.
    pub(super) const NONE: Scaling<'static> =
        Scaling { autoscaled: &[], ceilings: &Ceilings::new() };

    fn scale_of(self, kind: &str, name: &str) -> Option<Scale> {
        let own = self.autoscaled.iter().filter(|it| (&*it.kind, &*it.name) == (kind, name));
        let Autoscaled { scale, title, .. } =
            own.max_by_key(|it| (it.scale.least, it.scale.most))?;
        let most = self.ceilings.get(title).map_or(scale.most, |ceiling| scale.least.max(*ceiling));
        Some(Scale { most, ..*scale })
    }

    /// The count for an autoscaled workload that has `live` replicas. No autoscaler of Kubernetes'
    /// own takes one up from zero.
    fn replicas(self, kind: &str, name: &str, live: Option<u64>) -> Option<u32> {
        let Scale { least, first, most } = self.scale_of(kind, name)?;
        let live =
            live.and_then(|count| count.try_into().ok()).filter(|count| *count > 0 || least == 0);
        Some(live.unwrap_or(first).clamp(least, most))
    }

    /// The count that a workload is to be cut to, if it has more than it may.
    pub(super) fn cut(self, live: &Workload) -> Option<u32> {
        let ObjectRef { kind, name, .. } = ObjectRef::of_live(live);
        Some(self.scale_of(&kind, &name)?.most).filter(|most| live.replicas() > *most)
    }

    /// Gives a workload the count that it has `live`, and an autoscaler the maximum that it can reach.
    pub(super) fn adjust(self, object: &mut Value, live: Option<&DynamicObject>) {
        let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
        let setting = match maximum_of(text(&object["apiVersion"]), kind) {
            Some(field) => {
                let target = self
                    .autoscaled
                    .iter()
                    .find(|it| (&*it.autoscaler.0, &*it.autoscaler.1) == (kind, name));
                let target = target.filter(|it| self.ceilings.contains_key(&it.title));
                target
                    .and_then(|it| self.scale_of(&it.kind, &it.name))
                    .map(|it| (field, it.most.max(1)))
            }
            None => {
                let count = live.and_then(|live| live.data["spec"]["replicas"].as_u64());
                self.replicas(kind, name, count).map(|count| ("replicas", count))
            }
        };
        if let Some(((field, count), spec)) =
            setting.zip(object.get_mut("spec").and_then(Value::as_object_mut))
        {
            spec.insert(field.into(), count.into());
        }
    }
}
