//! What a namespace's deployer may do, and what Berth's own user needs for environments.

use serde::Serialize;

use super::home::DEPLOYER;

type Names = &'static [&'static str];

/// A rule of a Role or ClusterRole, which is also how it is serialised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    /// The core group is the empty string.
    pub api_groups: Names,
    /// In the plural.
    pub resources: Names,
    /// Empty: any.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub resource_names: Names,
    /// What may be done with them.
    pub verbs: Names,
}

const fn rule(verbs: Names, api_groups: Names, resources: Names) -> Rule {
    Rule { api_groups, resources, resource_names: &[], verbs }
}

const READ: Names = &["get", "list", "watch"];
const WRITE: Names = &["get", "list", "watch", "create", "update", "patch", "delete"];

/// It may write no role, quota, limit or namespace, and no Endpoints, which can point anywhere.
pub(super) const DEPLOYER_RULES: &[Rule] = &[
    rule(
        WRITE,
        &[""],
        &[
            "configmaps",
            "persistentvolumeclaims",
            "pods",
            "replicationcontrollers",
            "secrets",
            "serviceaccounts",
            "services",
        ],
    ),
    rule(WRITE, &["apps"], &["daemonsets", "deployments", "replicasets", "statefulsets"]),
    rule(
        &["get", "update", "patch"],
        &["apps"],
        &["deployments/scale", "replicasets/scale", "statefulsets/scale"],
    ),
    rule(WRITE, &["batch"], &["cronjobs", "jobs"]),
    rule(WRITE, &["autoscaling"], &["horizontalpodautoscalers"]),
    rule(WRITE, &["policy"], &["poddisruptionbudgets"]),
    rule(WRITE, &["networking.k8s.io"], &["ingresses", "networkpolicies"]),
    rule(
        WRITE,
        &["gateway.networking.k8s.io"],
        &["grpcroutes", "httproutes", "tcproutes", "tlsroutes", "udproutes"],
    ),
    rule(&["get", "create"], &[""], &["pods/attach", "pods/exec", "pods/portforward"]),
    rule(READ, &[""], &["endpoints", "events", "limitranges", "pods/log", "resourcequotas"]),
    rule(READ, &["apps"], &["controllerrevisions"]),
];

const OWN_RULES: &[Rule] = &[
    rule(&["get", "create", "patch", "delete"], &[""], &["namespaces"]),
    rule(&["create", "patch"], &[""], &["limitranges", "resourcequotas"]),
    Rule { resource_names: &[DEPLOYER], ..rule(&["create"], &[""], &["serviceaccounts/token"]) },
    rule(
        &["get", "create", "patch", "delete"],
        &["rbac.authorization.k8s.io"],
        &["rolebindings", "roles"],
    ),
    Rule {
        resource_names: &[DEPLOYER],
        ..rule(&["get", "bind"], &["rbac.authorization.k8s.io"], &["clusterroles"])
    },
];

/// Enough for environments and issued credentials. Berth holds the deployer's rights itself, so
/// that it can grant them with no right to escalate.
pub fn permissions() -> Vec<Rule> {
    [OWN_RULES, DEPLOYER_RULES].concat()
}
