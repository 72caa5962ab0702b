//! Gives each RPC its role, and says where its tenant and its cluster are found. One that has no
//! line here is denied to every token.

use std::collections::HashMap;
use std::sync::LazyLock;

use prost_reflect::DescriptorPool;

use crate::Record::{Allocation, Decision, Operation};
use crate::rule::Catch::{ClaimsPods, PointsElsewhere, SteersOperation, TakesDefault};
use crate::rule::Find::{Always, Implied, Named, Never, Stored};
use crate::rule::{Catch, Find, Rule};
use crate::{Record, Role, Rpc};

const VIEW: Rule = Rule {
    role: Role::Viewer,
    tenant: Never,
    cluster: Never,
    record: None,
    catch: None,
    is_audited: false,
};
const ALLOCATE: Rule = Rule { role: Role::Allocator, ..VIEW };
const ADMIN_READ: Rule = Rule { role: Role::Admin, ..VIEW };
const ADMIN: Rule = ADMIN_READ.audited();

impl Rule {
    const fn tenant(self, tenant: Find) -> Self {
        Self { tenant, ..self }
    }

    const fn cluster(self, cluster: Find) -> Self {
        Self { cluster, ..self }
    }

    /// The call is about the record whose id is in `field`.
    const fn of(self, record: Record, field: &'static str) -> Self {
        Self { tenant: Stored, cluster: Stored, record: Some((record, field)), ..self }
    }

    const fn minding(self, catch: Catch) -> Self {
        Self { catch: Some(catch), ..self }
    }

    const fn audited(self) -> Self {
        Self { is_audited: true, ..self }
    }
}

/// A service, some of its methods, and their rule.
pub(crate) const TABLE: &[(&str, &str, Rule)] = &[
    (
        "Allocator",
        "Allocate",
        ALLOCATE
            .of(Allocation, "replaces")
            .tenant(Implied("tenant"))
            .cluster(Never)
            .minding(ClaimsPods),
    ),
    // Pods that have no allocation may be any tenant's.
    ("Allocator", "AdoptAllocation", ALLOCATE.cluster(Named("cluster"))),
    (
        "Allocator",
        "ResizeAllocation PauseAllocation ResumeAllocation ConfirmAllocation ExtendHold \
         ReportFailure ReleaseAllocation",
        ALLOCATE.of(Allocation, "id"),
    ),
    ("Allocator", "GetAllocation", VIEW.of(Allocation, "id")),
    ("Allocator", "GetDecision", VIEW.of(Decision, "id")),
    ("Allocator", "ListAllocations WatchAllocations ListDecisions", LIST),
    ("Cluster", "ListClusters WatchClusters ListProfiles", VIEW.cluster(Always)),
    ("Cluster", "GetDefaultCluster", VIEW),
    ("Cluster", "GetCluster GetClusterResources", VIEW.cluster(Named("name"))),
    ("Cluster", "ListNamespaces ListHealthHistory", VIEW_CLUSTER),
    ("Cluster", "TestConnection", ADMIN.cluster(Always)),
    (
        "Cluster",
        "RegisterCluster UpdateCluster",
        ADMIN.cluster(Named("cluster.name")).minding(TakesDefault),
    ),
    (
        "Cluster",
        "DrainCluster DeleteCluster BootstrapCluster UnbootstrapCluster ProbeCluster \
         ExportKubeconfig",
        ADMIN.cluster(Named("name")),
    ),
    ("Pool", "GetPool ListPools", VIEW),
    ("Pool", "CreatePool UpdatePool DeletePool", ADMIN),
    ("Operation", "GetOperation WatchOperation", VIEW.of(Operation, "id")),
    ("Operation", "ListOperations", LIST),
    (
        "Operation",
        "CancelOperation RetryOperation",
        ALLOCATE.of(Operation, "id").minding(SteersOperation).audited(),
    ),
    ("Maintenance", "CheckUpgrade ListNodes ListCrashLoops", VIEW_CLUSTER),
    ("Maintenance", "ListCertificates", VIEW.cluster(Implied("cluster"))),
    ("Maintenance", "ImportCertificates DeleteCertificateImport DeleteCrashLoops", ADMIN_CLUSTER),
    (
        "Environment",
        "DeployEnvironment RestoreEnvironment PauseEnvironment ResumeEnvironment DeleteEnvironment",
        ALLOCATE.tenant(Named("tenant")),
    ),
    ("Environment", "GetEnvironment ListRevisions", VIEW.tenant(Named("tenant"))),
    ("Environment", "ListEnvironments", LIST),
    ("Environment", "IssueCredentials", ALLOCATE.of(Allocation, "allocation_id").audited()),
    ("Tenant", "GetTenant", VIEW.tenant(Named("name"))),
    ("Tenant", "ListTenants", VIEW),
    ("Tenant", "UpdateTenant", ADMIN.tenant(Named("tenant.name"))),
    ("Tenant", "SuspendTenant ResumeTenant", ADMIN.tenant(Named("name"))),
    (
        "NodeGroup",
        "GetNodeGroup ListNodeGroups ListNodeGroupNodes ListNodeGroupMetrics ListNodeGroupEvents \
         GetMachineSettings",
        VIEW_CLUSTER,
    ),
    ("NodeGroup", "CreateNodeGroup PatchNodeGroup DeleteNodeGroup", ADMIN_CLUSTER),
    ("NodeGroup", "PatchMachineSettings", ADMIN_CLUSTER.minding(PointsElsewhere)),
    (
        "Lifecycle",
        "WaitForWorkers UpgradeCluster PauseCluster ResumeCluster TearDownCluster",
        ADMIN_CLUSTER,
    ),
    ("Access", "CreateToken RevokeToken", ADMIN),
    ("Access", "ListTokens", ADMIN_READ),
    ("Access", "ListAuditEvents", ADMIN_READ.cluster(Implied("cluster"))),
];

const LIST: Rule = VIEW.tenant(Implied("tenant")).cluster(Implied("cluster"));
const VIEW_CLUSTER: Rule = VIEW.cluster(Named("cluster"));
const ADMIN_CLUSTER: Rule = ADMIN.cluster(Named("cluster"));

pub(crate) static API: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(berth_proto::API_DESCRIPTORS).unwrap_or_default());

static BY_PATH: LazyLock<HashMap<String, Rpc>> = LazyLock::new(|| {
    let mut rpcs = HashMap::new();
    for (service, names, rule) in TABLE {
        let service = format!("berth.v1.{service}Service");
        for method in API.get_service_by_name(&service).iter().flat_map(|found| found.methods()) {
            if names.split(' ').any(|name| name == method.name()) {
                rpcs.insert(format!("/{service}/{}", method.name()), Rpc { rule: *rule, method });
            }
        }
    }
    rpcs
});

/// The RPC at a path such as `/berth.v1.PoolService/GetPool`, if it has a rule.
pub fn rpc(path: &str) -> Option<&'static Rpc> {
    BY_PATH.get(path)
}

/// Every RPC that has a rule.
pub fn rpcs() -> impl Iterator<Item = &'static Rpc> {
    BY_PATH.values()
}
