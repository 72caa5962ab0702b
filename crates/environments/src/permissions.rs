//! What a namespace's deployer may do. Berth's own role, in deploy/rbac, must allow all of it.

use serde::Serialize;

type Names = &'static [&'static str];

/// A rule of a Role, which is also how it is serialised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rule {
    api_groups: Names,
    resources: Names,
    verbs: Names,
}

const fn rule(verbs: Names, api_groups: Names, resources: Names) -> Rule {
    Rule { api_groups, resources, verbs }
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
