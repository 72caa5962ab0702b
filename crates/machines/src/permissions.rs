//! What Berth's user must be allowed to do for node groups and the life cycle, as PolicyRules.

use berth_health::rbac::Rule;

type Names = &'static [&'static str];

const fn allow(verbs: Names, api_groups: Names, resources: Names) -> Rule {
    Rule { verbs, api_groups, resources, resource_names: &[], non_resource_urls: &[] }
}

const MACHINE_APIS: Names = &["cluster.k8s.io", "cluster.x-k8s.io"];

/// In the cluster that has the MachineDeployments: the cluster itself under machine-controller, its
/// management cluster under Cluster API. The nodes' cluster needs [`berth_health::rbac::READ`].
pub const NODE_GROUPS: &[Rule] = &[
    allow(&["get", "list", "create", "patch", "delete"], MACHINE_APIS, &["machinedeployments"]),
    allow(&["list"], MACHINE_APIS, &["machinesets", "machines"]),
    allow(&["list"], &[""], &["events"]),
    allow(&["get", "patch"], &["cluster.x-k8s.io"], &["clusters"]),
    // Each control plane provider has a kind of its own.
    allow(&["get", "patch"], &["controlplane.cluster.x-k8s.io"], &["*"]),
];

/// In `kube-system`, for cloud credentials that are given in the clear and not as references.
pub const CREDENTIALS: &[Rule] =
    &[allow(&["get", "create", "patch", "delete"], &[""], &["secrets"])];

/// For tearing down add-ons.
pub const TEAR_DOWN: &[Rule] = &[
    allow(&["get", "list", "delete"], &["acme.cert-manager.io"], &["challenges", "orders"]),
    allow(
        &["get", "list", "delete"],
        &["cert-manager.io"],
        &["certificaterequests", "certificates", "issuers", "clusterissuers"],
    ),
];
