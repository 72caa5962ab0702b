//! The permissions that this crate's calls need, as the rules of a ClusterRole.

use serde::Serialize;

type Names = &'static [&'static str];

/// A PolicyRule. It serialises as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "the fields are those of a PolicyRule")]
pub struct Rule {
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub api_groups: Names,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub resources: Names,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub resource_names: Names,
    #[serde(rename = "nonResourceURLs", skip_serializing_if = "<[_]>::is_empty")]
    pub non_resource_urls: Names,
    pub verbs: Names,
}

const fn rule(verbs: Names, api_groups: Names, resources: Names) -> Rule {
    Rule { api_groups, resources, resource_names: &[], non_resource_urls: &[], verbs }
}

/// For every check and every read. None of them changes anything.
pub const READ: &[Rule] = &[
    rule(&["list"], &[""], &["nodes", "pods"]),
    Rule {
        resource_names: &["kube-root-ca.crt", "extension-apiserver-authentication"],
        ..rule(&["get"], &[""], &["configmaps"])
    },
    rule(&["get"], &[""], &["services/proxy"]),
    rule(&["get"], &["apps"], &["deployments", "statefulsets", "daemonsets"]),
    rule(&["list"], &["discovery.k8s.io"], &["endpointslices"]),
    rule(&["list"], &["policy"], &["poddisruptionbudgets"]),
    rule(&["list"], &["metrics.k8s.io"], &["nodes"]),
    Rule {
        non_resource_urls: &["/readyz", "/livez", "/healthz", "/version", "/metrics"],
        ..rule(&["get"], &[], &[])
    },
];

/// For deleting crash-looping pods, even in a dry run.
pub const DELETE_PODS: &[Rule] = &[rule(&["delete"], &[""], &["pods"])];
