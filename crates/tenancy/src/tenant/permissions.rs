//! What Berth's user must be allowed to do, to suspend and resume.

use berth_bootstrap::Rule;

const CHANGE: &[&str] = &["get", "list", "patch"];

/// For suspending and resuming tenants. Every cluster is asked for a tenant's namespaces, so each
/// needs at least the first rule.
pub const SUSPEND: &[Rule] = &[
    Rule { api_groups: &[""], resources: &["namespaces"], verbs: &["get", "list"] },
    Rule {
        api_groups: &[""],
        resources: &["resourcequotas"],
        verbs: &["get", "list", "create", "patch", "delete"],
    },
    Rule { api_groups: &[""], resources: &["pods"], verbs: &["get", "list", "create", "delete"] },
    Rule { api_groups: &[""], resources: &["replicationcontrollers"], verbs: CHANGE },
    Rule {
        api_groups: &["apps"],
        resources: &["daemonsets", "deployments", "replicasets", "statefulsets"],
        verbs: CHANGE,
    },
    Rule { api_groups: &["batch"], resources: &["cronjobs", "jobs"], verbs: CHANGE },
];

/// Besides, where the cluster has a status annotation.
pub const STATUS_ANNOTATION: &[Rule] =
    &[Rule { api_groups: &[""], resources: &["namespaces"], verbs: &["watch", "patch"] }];

/// Besides, where it has object storage. A Role for the one admin Secret is enough.
pub const OBJECT_STORAGE: &[Rule] =
    &[Rule { api_groups: &[""], resources: &["secrets"], verbs: &["get"] }];
