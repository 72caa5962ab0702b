//! The roles in deploy/rbac, which a member cluster grants Berth feature by feature.

use futures::{StreamExt, TryStreamExt};
use http::Method;
use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, ResourceAttributes, SelfSubjectAccessReview,
    SelfSubjectAccessReviewSpec as Permission,
};
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde::Deserialize;
use serde_json::{Value, json};
use strum::{Display, EnumString, VariantArray};

use crate::objects::{ObjectError, Write};
use crate::{Call, ClusterClient, ClusterError, Metadata};

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
const REVIEWS_AT_ONCE: usize = 16;

/// The ServiceAccount that the files bind the roles to, and its namespace.
pub const ACCOUNT: &str = "berth";
pub const USUAL_NAMESPACE: &str = "kube-system";

/// Rancher's webhook asks for it when a namespace's Pod Security labels change. Elsewhere it means
/// nothing.
pub const POD_SECURITY_RIGHT: &str = "updatepsa projects.management.cattle.io";

/// Something that Berth can do in a cluster. It displays as its file's name.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    EnumString,
    VariantArray,
    strum::VariantNames,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Feature {
    /// Placing and probing, which every cluster must allow.
    Placement,
    /// Checking an application against namespaces, storage and devices.
    Fit,
    /// The deep checks.
    Health,
    /// Seeing Jobs finish, and an adopted application's volumes.
    Accounts,
    /// Dry runs of what is to be placed.
    Verify,
    CrashLoops,
    Bootstrap,
    Logging,
    Environments,
    Tenants,
    NodeGroups,
    TearDown,
}

impl Feature {
    pub fn of_role(name: &str) -> Option<Self> {
        name.strip_prefix("berth-")?.parse().ok()
    }

    /// Its roles, and their bindings to the account in `namespace`. Those for another than the usual
    /// have names of their own, so that applying a file later updates the role and unbinds nobody.
    pub fn granted_in(self, namespace: &str) -> Vec<Value> {
        let mut objects = self.objects();
        let bindings = objects.iter_mut().filter(|object| object.get("subjects").is_some());
        for binding in bindings.filter(|_| namespace != USUAL_NAMESPACE) {
            binding["metadata"]["name"] = format!("berth-{self}:{namespace}").into();
            binding["subjects"][0]["namespace"] = namespace.into();
        }
        objects
    }

    fn objects(self) -> Vec<Value> {
        let file = match self {
            Self::Placement => include_str!("../../../deploy/rbac/placement.yaml"),
            Self::Fit => include_str!("../../../deploy/rbac/fit.yaml"),
            Self::Health => include_str!("../../../deploy/rbac/health.yaml"),
            Self::Accounts => include_str!("../../../deploy/rbac/accounts.yaml"),
            Self::Verify => include_str!("../../../deploy/rbac/verify.yaml"),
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

    /// Why one of its calls failed, with the remedy where a right is missing.
    pub fn explain(self, error: &ClusterError) -> String {
        match error {
            ClusterError::Permission(_) => format!("{error}; apply deploy/rbac/{self}.yaml"),
            _ => error.to_string(),
        }
    }

    /// Each single thing that its roles allow, as the spec of an access review.
    fn permissions(self) -> Vec<Permission> {
        /// A Role or a ClusterRole. A binding has no rules.
        #[derive(Deserialize)]
        struct Role {
            metadata: Metadata,
            rules: Vec<PolicyRule>,
        }
        let mut permissions = Vec::new();
        for Role { metadata, rules } in self.objects().iter().flat_map(Role::deserialize) {
            permissions.extend(rules.iter().flat_map(|rule| allowed_by(rule, &metadata.namespace)));
        }
        permissions
    }
}

fn allowed_by(rule: &PolicyRule, namespace: &str) -> Vec<Permission> {
    let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let (names, mut all) = (rule.resource_names.clone().unwrap_or(vec![String::new()]), Vec::new());
    for verb in &rule.verbs {
        for path in rule.non_resource_urls.iter().flatten() {
            let url = NonResourceAttributes { verb: given(verb), path: given(path) };
            all.push(Permission { non_resource_attributes: Some(url), resource_attributes: None });
        }
        for group in rule.api_groups.iter().flatten() {
            for resource in rule.resources.iter().flatten() {
                let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
                all.extend(names.iter().map(|name| Permission {
                    non_resource_attributes: None,
                    resource_attributes: Some(ResourceAttributes {
                        verb: given(verb),
                        group: given(group),
                        resource: given(resource),
                        subresource: given(subresource),
                        name: given(name),
                        namespace: given(namespace),
                        ..Default::default()
                    }),
                }));
            }
        }
    }
    all
}

/// As `kubectl auth can-i` would be asked.
fn spelled(permission: &Permission) -> String {
    let url = permission.non_resource_attributes.clone().unwrap_or_default();
    let ResourceAttributes { verb, resource, group, subresource, name, .. } =
        permission.resource_attributes.clone().unwrap_or_default();
    let (verb, target) = (verb.or(url.verb), resource.or(url.path));
    let parts = [("", verb), (" ", target), (".", group), ("/", subresource), (" ", name)];
    parts.into_iter().filter_map(|(before, text)| Some(format!("{before}{}", text?))).collect()
}

impl ClusterClient {
    /// What the cluster does not allow this user, of all that a feature needs there.
    pub async fn lacks(&self, feature: Feature) -> Result<Vec<String>, ClusterError> {
        let review = |spec: Permission| async move {
            let name = spelled(&spec);
            let review = json!(SelfSubjectAccessReview { spec, ..Default::default() });
            let call = Call {
                method: Method::POST,
                body: Some(("application/json", review.to_string().into())),
                ..Call::get(REVIEWS, "create selfsubjectaccessreviews")
            };
            let verdict: SelfSubjectAccessReview = self.call(call).await?.json()?;
            Ok(verdict.status.is_none_or(|status| !status.allowed).then_some(name))
        };
        let reviews =
            futures::stream::iter(feature.permissions()).map(review).buffered(REVIEWS_AT_ONCE);
        let lacking = reviews.try_filter_map(|it| std::future::ready(Ok::<_, ClusterError>(it)));
        let mut lacking: Vec<_> = lacking.try_collect().await?;
        if lacking.iter().any(|it| it == POD_SECURITY_RIGHT) && !self.guards_pod_security().await {
            lacking.retain(|it| it != POD_SECURITY_RIGHT);
        }
        Ok(lacking)
    }

    /// Whether a namespace that this user could make is refused once it has a Pod Security label.
    async fn guards_pod_security(&self) -> bool {
        let objects = self.objects();
        let rehearse = async |labels: Value| {
            let metadata = json!({"name": "berth-dry-run", "labels": labels});
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
            objects.create(&namespace, Write::DryRun).await
        };
        let labelled = rehearse(json!({"pod-security.kubernetes.io/enforce": "restricted"})).await;
        matches!(labelled, Err(ObjectError::Invalid { .. })) && rehearse(json!({})).await.is_ok()
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn every_feature_has_rules_and_those_for_placing_fit_health_and_accounts_only_read() {
        for feature in Feature::VARIANTS {
            let permissions: Vec<_> = feature.permissions().iter().map(spelled).collect();
            let only_reads = permissions
                .iter()
                .all(|p| ["get ", "list ", "watch "].iter().any(|verb| p.starts_with(verb)));
            assert!(!permissions.is_empty(), "{feature}");
            assert_eq!(
                only_reads,
                matches!(
                    feature,
                    Feature::Placement | Feature::Fit | Feature::Health | Feature::Accounts
                ),
                "{feature}"
            );
            assert!(
                !permissions.iter().any(|p| p.starts_with(['*']) || p.starts_with("escalate")),
                "{feature}"
            );
        }
    }
}
