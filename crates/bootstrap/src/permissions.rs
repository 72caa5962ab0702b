//! What Berth's user must be allowed to do.

use serde::Serialize;

/// A rule of a ClusterRole, which is also how it is serialised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    /// The core group is the empty string.
    pub api_groups: &'static [&'static str],
    /// In the plural.
    pub resources: &'static [&'static str],
    /// What may be done with them.
    pub verbs: &'static [&'static str],
}

const MANAGE: &[&str] = &["get", "list", "create", "patch", "delete"];

/// Enough to bootstrap and unbootstrap any profile without add-ons or obsolete objects. An add-on
/// needs the first rule's verbs on its own kinds.
pub const PERMISSIONS: &[Rule] = &[
    Rule {
        api_groups: &[""],
        resources: &[
            "configmaps",
            "namespaces",
            "persistentvolumeclaims",
            "secrets",
            "serviceaccounts",
            "services",
        ],
        verbs: MANAGE,
    },
    Rule { api_groups: &["apps"], resources: &["daemonsets", "deployments"], verbs: MANAGE },
    // To say why a workload is not ready.
    Rule { api_groups: &[""], resources: &["events", "pods"], verbs: &["list"] },
];
