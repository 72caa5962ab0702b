//! An environment's Roles and RoleBindings.
//!
//! The deployer may not write them, since issued credentials are its own. Berth's user does, and has
//! more rights than a tenant may be given. So what the API server would check is checked here.

use std::collections::BTreeSet;

use berth_kube::objects::{ObjectError, ObjectRef, Objects, items, text};
use berth_model::environment::{DEPLOYER, RBAC};
use berth_model::{Namespace, listed, quote};
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde::Deserialize;
use serde_json::{Value, json};

use super::permissions::DEPLOYER_RULES;
use super::stage::kind_of;

pub(super) const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
/// In all of an environment's Roles, since each is checked by itself.
pub(super) const MAX_RIGHTS: usize = 10_000;
const RIGHTS_NAMED: usize = 5;

pub(super) fn is_role(object: &Value) -> bool {
    kind_of(object) == (RBAC_GROUP, "Role")
}

pub(super) fn is_binding(object: &Value) -> bool {
    kind_of(object) == (RBAC_GROUP, "RoleBinding")
}

fn rules(role: &Value) -> Option<Vec<PolicyRule>> {
    Some(Option::deserialize(&role["rules"]).ok()?.unwrap_or_default())
}

fn all(list: &Option<Vec<String>>) -> &[String] {
    list.as_deref().unwrap_or_default()
}

/// How many a Role grants: each rule's groups, times its resources, times its verbs.
pub(super) fn rights_in(object: &Value) -> usize {
    let count = |rule: &PolicyRule| {
        let lists = [all(&rule.api_groups), all(&rule.resources), &rule.verbs];
        lists.iter().map(|list| list.len().max(1)).fold(1, usize::saturating_mul)
    };
    let rules = is_role(object).then(|| rules(object)).flatten();
    rules.iter().flatten().map(count).fold(0, usize::saturating_add)
}

/// What is wrong with an object, in words that follow its name. `roles` are those of the manifests.
pub(super) fn violation(
    object: &Value,
    roles: &BTreeSet<&str>,
    home: &Namespace,
) -> Option<String> {
    if kind_of(object).0 != RBAC_GROUP {
        return None;
    }
    if text(&object["metadata"]["name"]).starts_with(DEPLOYER) {
        return Some(format!("has a name that starts with {DEPLOYER}, which is Berth's"));
    }
    if is_role(object) {
        return rules(object).is_none().then(|| "has malformed rules".into());
    }
    if !is_binding(object) {
        return Some("is neither a Role nor a RoleBinding".into());
    }
    let (kind, name) = (text(&object["roleRef"]["kind"]), text(&object["roleRef"]["name"]));
    if kind != "Role" || !roles.contains(name) {
        let role = format!("{} {}", kind.escape_debug(), quote(name));
        return Some(format!("binds the {role}, and can bind only a Role of these manifests"));
    }
    let is_own = |it: &&Value| {
        it["kind"] == "ServiceAccount" && it["namespace"] == home.as_str() && it["name"] != DEPLOYER
    };
    let stranger = items(&object["subjects"]).find(|subject| !is_own(subject))?;
    let (kind, name) = (text(&stranger["kind"]).escape_debug(), quote(text(&stranger["name"])));
    Some(format!(
        "is for the {kind} {name}, and can be only for the environment's own ServiceAccounts"
    ))
}

/// All that a deployer may do.
pub(super) struct Rights(Vec<PolicyRule>);

impl Rights {
    /// On every cluster.
    pub(super) fn least() -> Self {
        Self(rules(&json!({"rules": DEPLOYER_RULES})).unwrap_or_default())
    }

    pub(super) async fn read(objects: &Objects) -> Result<Self, ObjectError> {
        let extra = objects.get(&ObjectRef::new(RBAC, "ClusterRole", None, DEPLOYER)).await?;
        let Self(mut all) = Self::least();
        all.extend(extra.and_then(|role| rules(&role.data)).unwrap_or_default());
        Ok(Self(all))
    }

    fn cover(&self, verb: &str, group: &str, resource: &str, names: &[String]) -> bool {
        let has = |list: &[String], wanted| list.iter().any(|it| it == "*" || it == wanted);
        self.0.iter().any(|rule| {
            let own_names = all(&rule.resource_names);
            has(&rule.verbs, verb)
                && has(all(&rule.api_groups), group)
                && has(all(&rule.resources), resource)
                && (own_names.is_empty()
                    || !names.is_empty() && names.iter().all(|it| own_names.contains(it)))
        })
    }

    /// What a Role grants beyond them, in words that follow its name.
    pub(super) fn excess(&self, role: &Value) -> Option<String> {
        let mut lacking = BTreeSet::new();
        for rule in rules(role).filter(|_| is_role(role))? {
            let names = all(&rule.resource_names);
            lacking.extend(all(&rule.non_resource_urls).iter().map(|url| quote(url)));
            for group in all(&rule.api_groups) {
                for resource in all(&rule.resources) {
                    let verbs =
                        rule.verbs.iter().filter(|verb| !self.cover(verb, group, resource, names));
                    let verbs = verbs.map(String::as_str).collect::<Vec<_>>().join("/");
                    let right = format!("{verbs} {resource}.{group}");
                    lacking.extend((!verbs.is_empty()).then(|| quote(right.trim_end_matches('.'))));
                }
            }
        }
        let more = if lacking.len() > RIGHTS_NAMED { " and more" } else { "" };
        let named = listed(lacking.iter().take(RIGHTS_NAMED));
        (!lacking.is_empty()).then(|| {
            format!("grants {named}{more}, which the deployer lacks unless a ClusterRole {DEPLOYER} adds it")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_is_within_the_deployers_rights_only_if_each_of_its_own_is() {
        let role = |rule: Value| json!({"apiVersion": RBAC, "kind": "Role", "rules": [rule]});
        let rule = |group, resource, verb| json!({"apiGroups": [group], "resources": [resource], "verbs": [verb]});
        let lease = |names: &[&str]| json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["*"], "resourceNames": names});
        let mut rights = Rights::least();
        rights.0.extend(rules(&role(lease(&["a", "b"]))).unwrap());
        for (rule, is_within) in [
            (rule("", "configmaps", "watch"), true),
            (rule("", "pods/exec", "create"), true),
            (lease(&["b"]), true),
            (lease(&["b", "c"]), false),
            (lease(&[]), false),
            (rule("", "configmaps", "*"), false),
            (rule("*", "configmaps", "get"), false),
            (rule("", "*", "get"), false),
            (rule("", "resourcequotas", "patch"), false),
            (rule("", "serviceaccounts/token", "create"), false),
            (rule(RBAC_GROUP, "rolebindings", "create"), false),
            (json!({"nonResourceURLs": ["/metrics"], "verbs": ["get"]}), false),
        ] {
            assert_eq!(rights.excess(&role(rule.clone())).is_none(), is_within, "{rule}");
        }
    }
}
