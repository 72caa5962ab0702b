//! Has a Deployment that gets more and smaller replicas replace its pods before it adds any.
//!
//! Given both changes at once, Kubernetes first scales the old, larger pods up to the new count.
//! Those would use up the namespace's quota, and leave none for the pods that are to replace them.

use berth_kube::objects::{ObjectError, ObjectRef, items};
use berth_kube::workloads::Workload;
use berth_model::Resources;
use serde_json::Value;

use super::correction::quantity;
use super::deployer::Deployer;
use super::scaling::Scaling;
use super::stage::kind_of;

/// Of all a Deployment's containers. A limit stands for a request that is left out.
fn requests(spec: &Value) -> Resources {
    let (pod, mut all) = (&spec["template"]["spec"], Resources::default());
    for owner in items(&pod["containers"]).chain(items(&pod["initContainers"])).chain([pod]) {
        let given = ["limits", "requests"].map(|field| owner["resources"][field].as_object());
        let mut own = Resources::default();
        for (name, amount) in given.into_iter().flatten().flatten() {
            own.set_named(name, quantity(amount).unwrap_or_default());
        }
        all += &own;
    }
    all
}

impl Deployer<'_> {
    /// The live Deployment, if it has replicas and `object` gives it more.
    pub(super) async fn growing(
        &self,
        object: &Value,
        scaling: Scaling<'_>,
    ) -> Result<Option<Workload>, ObjectError> {
        if kind_of(object) != ("apps", "Deployment") {
            return Ok(None);
        }
        let live = self.objects.workload(&ObjectRef::of(object)?).await?;
        Ok(live.filter(|live| {
            let mut wanted = object.clone();
            scaling.adjust(&mut wanted, Some(live));
            let count = wanted["spec"]["replicas"].as_u64().unwrap_or(1);
            (1..count).contains(&live.replicas().into())
        }))
    }

    /// `object` at the count that it has now, if it must be rolled out so first.
    pub(super) async fn held_back(
        &self,
        object: &Value,
        scaling: Scaling<'_>,
    ) -> Result<Option<Value>, ObjectError> {
        let shrinks = |live: &Workload| {
            object["spec"]["strategy"]["type"] != "Recreate"
                && !requests(&object["spec"]).covers(&requests(&live.data["spec"]))
        };
        Ok(self.growing(object, scaling).await?.filter(shrinks).map(|live| {
            let mut held = object.clone();
            held["spec"]["replicas"] = live.replicas().into();
            held
        }))
    }
}
