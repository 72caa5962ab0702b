//! The ResourceQuotas that hold a namespace to its budget.

use std::collections::BTreeMap;

use berth_kube::objects::{ObjectError, Objects, Pending, Wait, Write};
use berth_model::budget::{Allotment, Budget};
use berth_model::environment::{AFFINITY_QUOTA, LIMITS_NAME, PRIORITY_QUOTA};
use berth_model::tenant::Quota;
use berth_operations::Failure;
use k8s_openapi::api::core::v1::ResourceQuota;
use serde_json::{Value, json};

use super::{ManagedNamespace, Policy};

/// Each quota's name and spec.
pub struct Limits(Vec<(&'static str, Value)>);

impl Limits {
    pub(super) fn only(hard: &BTreeMap<String, String>) -> Self {
        Self(vec![(LIMITS_NAME, json!({"hard": hard}))])
    }

    /// `quota` is the tenant's, and `default_classes` are the cluster's default priority classes.
    pub fn of(budget: &Budget, quota: &Quota, policy: &Policy, default_classes: &[String]) -> Self {
        let none_of =
            |scope| json!({"hard": {"pods": "0"}, "scopeSelector": {"matchExpressions": scope}});
        let Self(mut all) = Self::only(&budget.hard(quota));
        all.push((PRIORITY_QUOTA, none_of(policy.priority_classes.barred(default_classes))));
        // This also refuses harmless terms, so it is spared where Berth has read every pod's.
        if budget.is_open && policy.isolates() {
            let scope = json!([{"scopeName": "CrossNamespacePodAffinity", "operator": "Exists"}]);
            all.push((AFFINITY_QUOTA, none_of(scope)));
        }
        Self(all)
    }
}

impl ManagedNamespace {
    /// Sets the quotas, and waits until the cluster enforces them.
    pub async fn limit(
        &self,
        objects: &Objects,
        Limits(quotas): &Limits,
        wait: Wait<'_>,
    ) -> Result<(), Failure> {
        // A quota refuses a container with no request. The ledger counts such a one as none.
        let mut range = self.object("v1", "LimitRange", LIMITS_NAME);
        let none = json!({"type": "Container", "defaultRequest": {"cpu": "0", "memory": "0"}});
        range["spec"] = json!({"limits": [none]});
        objects.apply(&range, Write::Commit).await?;
        for (name, spec) in quotas {
            let mut quota = self.object("v1", "ResourceQuota", name);
            quota["spec"] = spec.clone();
            objects.apply(&quota, Write::Commit).await?;
        }
        let look = || async {
            for (name, _) in quotas {
                let live = self.quota(objects, name).await?;
                if live.status.and_then(|it| it.hard) != live.spec.and_then(|it| it.hard) {
                    return Ok(Some(Pending::new("the cluster's quota controller")));
                }
            }
            Ok(None)
        };
        Ok(wait.until(look).await?)
    }

    /// Empty if there is none.
    pub(super) async fn quota(
        &self,
        objects: &Objects,
        name: &str,
    ) -> Result<ResourceQuota, ObjectError> {
        Ok(objects.get_as(Some(self.namespace.as_str()), name).await?.unwrap_or_default())
    }

    /// What the namespace has, of the things that its quota limits.
    pub async fn in_use(&self, objects: &Objects) -> Result<Allotment, ObjectError> {
        let used = self.quota(objects, LIMITS_NAME).await?.status.and_then(|it| it.used);
        Ok(Allotment::of_status(used.iter().flatten().map(|(name, amount)| (&**name, &*amount.0))))
    }
}
