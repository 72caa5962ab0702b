//! What Berth's ServiceAccount may do. docs/clusters.md lists the same rules.

use serde::Serialize;

/// A ClusterRole, with a ClusterRoleBinding of the same name.
pub(super) struct Role {
    pub(super) name: &'static str,
    pub(super) rules: &'static [Rule],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rule {
    api_groups: [&'static str; 1],
    resources: Words,
    /// Empty: any.
    resource_names: Words,
    verbs: Words,
}

type Words = &'static [&'static str];

const fn rule(group: &'static str, resources: Words, resource_names: Words, verbs: Words) -> Rule {
    Rule { api_groups: [group], resources, resource_names, verbs }
}

/// For placing and probing, which only read. Rights to change a cluster belong in a role of their
/// own, so that a cluster can be registered without them.
pub(super) const READER: Role = Role {
    name: "berth",
    rules: &[
        rule("", &["nodes", "pods"], &[], &["list", "watch"]),
        rule("", &["namespaces"], &["kube-system"], &["get"]),
    ],
};
