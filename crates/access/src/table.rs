//! The policy of each RPC: the role that it needs, where its tenant and its cluster are found, whether
//! it is audited, and whether a replica that does not lead serves it. One that has no line here is
//! denied to every token.

use std::collections::HashMap;
use std::sync::LazyLock;

use prost_reflect::DescriptorPool;

use crate::Record::{Allocation, Decision, Operation};
use crate::rule::ExtraCheck::{
    ChargesTenant, ClaimsPods, PointsElsewhere, SteersOperation, TakesDefault,
};
use crate::rule::Locate::{Always, Implied, Named, Never, Stored};
use crate::rule::{ExtraCheck, Locate, Rule};
use crate::{Record, Role, Rpc};

const VIEW: Rule = Rule {
    role: Role::Viewer,
    tenant: Never,
    cluster: Never,
    record: None,
    extra_check: None,
    is_audited: false,
    needs_leader: true,
};
const ALLOCATE: Rule = Rule { role: Role::Allocator, ..VIEW };
const ADMIN_READ: Rule = Rule { role: Role::Admin, ..VIEW };
const ADMIN: Rule = ADMIN_READ.audited();

impl Rule {
    const fn tenant(self, tenant: Locate) -> Self {
        Self { tenant, ..self }
    }

    const fn cluster(self, cluster: Locate) -> Self {
        Self { cluster, ..self }
    }

    /// The call is about the record whose id is in `field`.
    const fn of(self, record: Record, field: &'static str) -> Self {
        Self { tenant: Stored, cluster: Stored, record: Some((record, field)), ..self }
    }

    const fn checking(self, extra_check: ExtraCheck) -> Self {
        Self { extra_check: Some(extra_check), ..self }
    }

    const fn audited(self) -> Self {
        Self { is_audited: true, ..self }
    }

    /// Any replica serves it, from the database or by dialling a cluster.
    const fn anywhere(self) -> Self {
        Self { needs_leader: false, ..self }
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
            .checking(ClaimsPods("namespace")),
    ),
    // Pods that have no allocation may be any tenant's.
    ("Allocator", "AdoptAllocation", ALLOCATE.cluster(Named("cluster")).checking(ChargesTenant)),
    (
        "Allocator",
        "ResizeAllocation PauseAllocation ResumeAllocation ConfirmAllocation ExtendHold \
         ReportFailure ReleaseAllocation",
        ALLOCATE.of(Allocation, "id"),
    ),
    ("Allocator", "GetAllocation", VIEW.of(Allocation, "id").anywhere()),
    ("Allocator", "GetDecision", VIEW.of(Decision, "id").anywhere()),
    ("Allocator", "ListAllocations WatchAllocations ListDecisions", LIST),
    ("Placement", "ApplyPlacement", PLACE.checking(ClaimsPods("spec.namespace"))),
    ("Placement", "DeletePlacement MovePlacement", PLACE),
    ("Placement", "GetPlacement ListPlacements", VIEW.tenant(Implied("tenant"))),
    ("Placement", "WatchPlacements", VIEW.tenant(Implied("tenant")).anywhere()),
    (
        "Capacity",
        "EstimateCapacity",
        VIEW.tenant(Implied("application.tenant")).checking(ClaimsPods("application.namespace")),
    ),
    ("Capacity", "SimulateFleet", VIEW),
    ("Capacity", "GetUsage", LIST),
    ("Cluster", "ListClusters", VIEW.tenant(Always).cluster(Always)),
    ("Cluster", "WatchClusters ListProfiles", VIEW.cluster(Always)),
    ("Cluster", "GetDefaultCluster", VIEW),
    ("Cluster", "GetCluster GetClusterResources", VIEW.cluster(Named("name"))),
    ("Cluster", "ListNamespaces ListHealthHistory", VIEW_CLUSTER),
    ("Cluster", "TestConnection", ADMIN.cluster(Always).anywhere()),
    (
        "Cluster",
        "RegisterCluster UpdateCluster",
        ADMIN.cluster(Named("cluster.name")).checking(TakesDefault),
    ),
    (
        "Cluster",
        "DrainCluster DeleteCluster BootstrapCluster UnbootstrapCluster ProbeCluster \
         ExportKubeconfig",
        ADMIN.cluster(Named("name")),
    ),
    ("Pool", "ListPools", VIEW.tenant(Always)),
    ("Pool", "GetPool", VIEW),
    ("Pool", "CreatePool UpdatePool DeletePool", ADMIN),
    ("Operation", "GetOperation WatchOperation", VIEW.of(Operation, "id").anywhere()),
    ("Operation", "ListOperations", LIST),
    (
        "Operation",
        "CancelOperation RetryOperation",
        ALLOCATE.of(Operation, "id").checking(SteersOperation).audited(),
    ),
    ("Maintenance", "CheckUpgrade ListNodes ListCrashLoops", VIEW_CLUSTER),
    ("Maintenance", "ListCertificates", VIEW.cluster(Implied("cluster"))),
    ("Maintenance", "ImportCertificates DeleteCertificateImport DeleteCrashLoops", ADMIN_CLUSTER),
    (
        "Environment",
        "DeployEnvironment PlanEnvironment MoveEnvironment RestoreEnvironment PauseEnvironment \
         ResumeEnvironment DeleteEnvironment",
        ALLOCATE.tenant(Named("tenant")),
    ),
    // People put passwords in other objects than Secrets.
    ("Environment", "GetRevision", ALLOCATE.tenant(Named("tenant")).anywhere()),
    ("Environment", "GetEnvironmentNamespace", VIEW.tenant(Named("tenant"))),
    ("Environment", "GetEnvironment ListRevisions", VIEW.tenant(Named("tenant")).anywhere()),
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
    ("NodeGroup", "PatchMachineSettings", ADMIN_CLUSTER.checking(PointsElsewhere)),
    (
        "Lifecycle",
        "WaitForWorkers UpgradeCluster PauseCluster ResumeCluster TearDownCluster",
        ADMIN_CLUSTER,
    ),
    ("Access", "CreateToken RevokeToken", ADMIN.anywhere()),
    ("Access", "ListTokens", ADMIN_READ.anywhere()),
    ("Access", "ListAuditEvents", ADMIN_READ.cluster(Implied("cluster")).anywhere()),
];

const LIST: Rule = VIEW.tenant(Implied("tenant")).cluster(Implied("cluster")).anywhere();
const PLACE: Rule = ALLOCATE.tenant(Implied("tenant")).audited();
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
