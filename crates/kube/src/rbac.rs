//! The roles in deploy/rbac, which a member cluster grants Berth feature by feature.

use futures::{StreamExt, TryStreamExt};
use http::Method;
use serde_json::{Value, json};

use crate::{Call, ClusterClient, ClusterError};

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
const REVIEWS_AT_ONCE: usize = 16;

/// Something that Berth can do in a cluster. It displays as its file's name.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
    strum::VariantNames,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Feature {
    /// Placing and probing, which every cluster must allow.
    Placement,
    /// The deep checks.
    Health,
    /// Deleting crash-looping pods.
    CrashLoops,
    /// Bootstrap and unbootstrap.
    Bootstrap,
    /// The logging profile's add-on.
    Logging,
    /// Environments and issued credentials.
    Environments,
    /// Suspending tenants.
    Tenants,
    /// Node groups and the life cycle.
    NodeGroups,
    /// Tearing down add-ons.
    TearDown,
}

impl Feature {
    /// Its roles, and their bindings to the ServiceAccount `kube-system/berth`.
    pub fn objects(self) -> Vec<Value> {
        let file = match self {
            Self::Placement => include_str!("../../../deploy/rbac/placement.yaml"),
            Self::Health => include_str!("../../../deploy/rbac/health.yaml"),
            Self::CrashLoops => include_str!("../../../deploy/rbac/crash-loops.yaml"),
            Self::Bootstrap => include_str!("../../../deploy/rbac/bootstrap.yaml"),
            Self::Logging => include_str!("../../../deploy/rbac/logging.yaml"),
            Self::Environments => include_str!("../../../deploy/rbac/environments.yaml"),
            Self::Tenants => include_str!("../../../deploy/rbac/tenants.yaml"),
            Self::NodeGroups => include_str!("../../../deploy/rbac/node-groups.yaml"),
            Self::TearDown => include_str!("../../../deploy/rbac/tear-down.yaml"),
        };
        // A test reads every file.
        serde_saphyr::from_multiple(file).unwrap_or_default()
    }

    /// Each single thing that its roles allow, as the spec of an access review.
    fn permissions(self) -> Vec<Value> {
        let mut permissions = Vec::new();
        for role in self.objects() {
            for rule in role["rules"].as_array().into_iter().flatten() {
                let words =
                    |key| rule[key].as_array().into_iter().flatten().filter_map(Value::as_str);
                let names: Vec<_> = words("resourceNames").collect();
                for verb in words("verbs") {
                    permissions.extend(words("nonResourceURLs").map(
                        |path| json!({"nonResourceAttributes": {"verb": verb, "path": path}}),
                    ));
                    for (group, resource) in words("apiGroups")
                        .flat_map(|group| words("resources").map(move |r| (group, r)))
                    {
                        let (resource, subresource) =
                            resource.split_once('/').unwrap_or((resource, ""));
                        for name in if names.is_empty() { &[""][..] } else { &names } {
                            permissions.push(json!({"resourceAttributes": {
                                "verb": verb, "group": group, "resource": resource, "subresource": subresource,
                                "name": name, "namespace": role["metadata"]["namespace"],
                            }}));
                        }
                    }
                }
            }
        }
        permissions
    }
}

/// As `kubectl auth can-i` would be asked.
fn spelled(permission: &Value) -> String {
    let attributes =
        permission.as_object().and_then(|spec| spec.values().next()).unwrap_or(&Value::Null);
    let parts = [
        ("verb", ""),
        ("path", " "),
        ("resource", " "),
        ("group", "."),
        ("subresource", "/"),
        ("name", " "),
    ];
    let part = |(key, before): (&str, &str)| {
        attributes[key]
            .as_str()
            .filter(|text| !text.is_empty())
            .map(|text| format!("{before}{text}"))
    };
    parts.into_iter().filter_map(part).collect()
}

impl ClusterClient {
    /// What the cluster does not allow this user, of all that a feature needs.
    pub async fn lacks(&self, feature: Feature) -> Result<Vec<String>, ClusterError> {
        let review = |spec: Value| async move {
            let name = spelled(&spec);
            let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": spec});
            let call = Call {
                method: Method::POST,
                body: Some(("application/json", review.to_string().into())),
                ..Call::get(REVIEWS, "create selfsubjectaccessreviews")
            };
            let verdict: Value = self.call(call).await?.json()?;
            Ok((verdict["status"]["allowed"] != true).then_some(name))
        };
        let reviews =
            futures::stream::iter(feature.permissions()).map(review).buffered(REVIEWS_AT_ONCE);
        reviews.try_filter_map(|lacking| std::future::ready(Ok(lacking))).try_collect().await
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    #[test]
    fn every_feature_has_rules_and_those_for_placing_and_health_only_read() {
        for feature in Feature::VARIANTS {
            let permissions: Vec<_> = feature.permissions().iter().map(spelled).collect();
            let only_reads = permissions
                .iter()
                .all(|p| ["get ", "list ", "watch "].iter().any(|verb| p.starts_with(verb)));
            assert!(!permissions.is_empty(), "{feature}");
            assert_eq!(
                only_reads,
                matches!(feature, Feature::Placement | Feature::Health),
                "{feature}"
            );
            assert!(
                !permissions.iter().any(|p| p.starts_with(['*']) || p.starts_with("escalate")),
                "{feature}"
            );
        }
    }
}
