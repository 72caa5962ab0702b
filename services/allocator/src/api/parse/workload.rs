//! An `AllocateRequest` or an `AdoptAllocationRequest` into its command.

use berth_control::Audience;
use berth_control::adopt::Adopt;
use berth_control::allocate::{Allocate, Inherit};
use berth_manifest::{Drafts, Kinds, Reader};
use berth_model::allocation::{PodScope, Workload};
use berth_model::decision::Warning;
use berth_model::demand::Demand;
use berth_model::{AtField, Error, Namespace, Quantity, Selector};
use berth_proto::v1;
use berth_scheduler::Adoption;

use super::{
    allocation_id, cluster_names, demand, hold_ttl, optional, overhead, request_key, variant,
};

fn pod_scope(namespace: &str, selector: &str) -> Result<Option<PodScope>, Error> {
    let selector: Selector = selector.parse().at("pod_selector")?;
    match optional::<Namespace>(namespace, "namespace")? {
        Some(namespace) => Ok(Some(PodScope { namespace, selector })),
        None if selector.is_empty() => Ok(None),
        None => Err(Error::invalid("pod_selector", "needs a namespace")),
    }
}

pub(crate) fn adopt(request: &v1::AdoptAllocationRequest) -> Result<Adopt, Error> {
    let storage = optional::<Quantity>(&request.storage, "storage")?;
    if storage.is_some() && request.storage_from_claims {
        return Err(Error::invalid("storage_from_claims", "leaves no use for storage"));
    }
    let adoption = Adoption {
        cluster: request.cluster.parse().at("cluster")?,
        pods: pod_scope(&request.namespace, &request.pod_selector)?
            .ok_or_else(|| Error::invalid("namespace", "is required"))?,
        tenant: optional(&request.tenant, "tenant")?,
        application: optional(&request.application, "application")?,
        storage: storage.unwrap_or_default().bytes(),
        has_volumes: false,
        pool: optional(&request.pool, "pool")?,
        cluster_selector: request.cluster_selector.parse().at("cluster_selector")?,
    };
    let v1::AdoptAllocationRequest { tenant_from_namespace, storage_from_claims, dry_run, .. } =
        *request;
    Ok(Adopt { adoption, tenant_from_namespace, storage_from_claims, is_dry_run: dry_run })
}

/// The drafts are there if it is to be verified.
pub(crate) async fn allocate(
    mut request: v1::AllocateRequest,
    kinds: &Kinds,
    is_a_tenants: bool,
) -> Result<(Box<Allocate>, Option<Drafts>), Error> {
    // 0.1.0 drops these fields, and a retry must have the same digest under either leader.
    let release_when_finished = std::mem::take(&mut request.release_when_finished);
    let is_strict = std::mem::take(&mut request.strict);
    let wants_drafts = std::mem::take(&mut request.verify);
    let counts_max_replicas = std::mem::take(&mut request.count_max_replicas);
    let priority = std::mem::take(&mut request.priority);
    let key = request_key(&request.request_id, &request)?;
    let replaces = (!request.replaces.is_empty()).then(|| allocation_id(&request.replaces));
    let replaces = replaces.transpose().map_err(|error| error.at("replaces"))?;
    if request.inherit && replaces.is_none() {
        return Err(Error::invalid("inherit", "needs replaces"));
    }
    let reader = || Reader { counts_max_replicas, wants_drafts, ..Reader::of(kinds) };
    let (demand, mut warnings, drafts) = demand(request.components, request.manifests, reader)
        .await?
        .map_or_else(Default::default, |it| (Some(it.demand), it.warnings, it.drafts));
    let hold_ttl = hold_ttl(request.hold_ttl)?;
    let left_open = Inherit { demand: demand.is_none(), hold_ttl: hold_ttl.is_none() };
    if replaces.is_some() && left_open.demand && !request.inherit {
        warnings.push(Warning::DefaultDemand);
    }
    let workload = Workload {
        demand: demand.map_or_else(|| Demand::resolve(Vec::new(), &mut warnings), Ok)?,
        tenant: optional(&request.tenant, "tenant")?,
        application: optional(&request.application, "application")?,
        pool: optional(&request.pool, "pool")?,
        strategy: variant::<v1::Strategy>(request.strategy, "strategy")?.known(),
        preferred_region: optional(&request.preferred_region, "preferred_region")?,
        cluster_selector: request.cluster_selector.parse().at("cluster_selector")?,
        exclude_clusters: cluster_names(&request.exclude_clusters, "exclude_clusters")?,
        spread_group: optional(&request.spread_group, "spread_group")?,
        pods: pod_scope(&request.namespace, &request.pod_selector)?,
        hold_ttl: hold_ttl.unwrap_or_default(),
        pod_overhead: overhead(&request.pod_overhead, "pod_overhead")?,
        release_when_finished,
        is_strict,
        is_confined: is_a_tenants && !request.namespace.is_empty(),
        pays_overhead: is_a_tenants && !request.pod_overhead.is_empty(),
        priority,
        ..Workload::default()
    };
    let (inherit, audience) = (request.inherit.then_some(left_open), Audience::Unknown);
    let command = Box::new(Allocate {
        workload: workload.into(),
        replaces,
        inherit,
        key,
        warnings,
        audience,
    });
    Ok((command, wants_drafts.then_some(drafts)))
}
