//! An `AllocateRequest` into an order for the ledger.

use std::collections::BTreeSet;

use berth_model::allocation::{PodScope, RequestKey, Workload};
use berth_model::decision::Warning;
use berth_model::demand::Demand;
use berth_model::{AllocationId, AtField, Error, Namespace, Selector};
use berth_proto::v1;
use berth_scheduler::{AllocationRequest, Ledger};

use super::{
    allocation_id, cluster_names, demand, hold_ttl, optional, overhead, request_key, variant,
};

/// A request that has been checked, and may still take fields from the allocation that it replaces.
#[derive(Clone)]
pub(in crate::api) struct Draft {
    pub(in crate::api) key: Option<RequestKey>,
    pub(in crate::api) replaces: Option<AllocationId>,
    workload: Workload,
    inherits: bool,
    has_demand: bool,
    has_hold_ttl: bool,
    /// About what was corrected.
    warnings: Vec<Warning>,
}

pub(in crate::api) fn pod_scope(
    namespace: &str,
    selector: &str,
) -> Result<Option<PodScope>, Error> {
    let selector: Selector = selector.parse().at("pod_selector")?;
    match optional::<Namespace>(namespace, "namespace")? {
        Some(namespace) => Ok(Some(PodScope { namespace, selector })),
        None if selector.is_empty() => Ok(None),
        None => Err(Error::invalid("pod_selector", "needs a namespace")),
    }
}

impl Draft {
    pub(in crate::api) async fn parse(request: v1::AllocateRequest) -> Result<Self, Error> {
        let key = request_key(&request.request_id, &request)?;
        let replaces = (!request.replaces.is_empty()).then(|| allocation_id(&request.replaces));
        let replaces = replaces.transpose().map_err(|error| error.at("replaces"))?;
        if request.inherit && replaces.is_none() {
            return Err(Error::invalid("inherit", "needs replaces"));
        }
        let mut warnings = Vec::new();
        let demand = demand(request.components, request.manifests, &mut warnings).await?;
        let (has_demand, hold_ttl) = (demand.is_some(), hold_ttl(request.hold_ttl)?);
        if replaces.is_some() && !has_demand && !request.inherit {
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
            failed_clusters: BTreeSet::new(),
            spread_group: optional(&request.spread_group, "spread_group")?,
            pods: pod_scope(&request.namespace, &request.pod_selector)?,
            hold_ttl: hold_ttl.unwrap_or_default(),
            pod_overhead: overhead(&request.pod_overhead, "pod_overhead")?,
            is_observed: false,
        };
        let (inherits, has_hold_ttl) = (request.inherit, hold_ttl.is_some());
        Ok(Self { key, replaces, workload, inherits, has_demand, has_hold_ttl, warnings })
    }

    /// The order, and the warnings.
    pub(in crate::api) fn finish(mut self, ledger: &Ledger) -> (AllocationRequest, Vec<Warning>) {
        if let Some(old) = self.replaces.and_then(|id| ledger.allocation(id).ok()) {
            self.take_from(Workload::clone(&old.workload));
        }
        let Self { key, replaces, workload, warnings, .. } = self;
        (AllocationRequest { workload: workload.into(), replaces, key }, warnings)
    }

    fn take_from(&mut self, old: Workload) {
        let new = &mut self.workload;
        new.tenant = new.tenant.take().or(old.tenant);
        new.application = new.application.take().or(old.application);
        if !self.inherits {
            return;
        }
        if !self.has_demand {
            (new.demand, new.is_observed) = (old.demand, old.is_observed);
        }
        if !self.has_hold_ttl {
            new.hold_ttl = old.hold_ttl;
        }
        if new.cluster_selector.is_empty() {
            new.cluster_selector = old.cluster_selector;
        }
        if new.exclude_clusters.is_empty() {
            new.exclude_clusters = old.exclude_clusters;
        }
        new.failed_clusters = old.failed_clusters;
        new.pool = new.pool.take().or(old.pool);
        new.strategy = new.strategy.or(old.strategy);
        new.preferred_region = new.preferred_region.take().or(old.preferred_region);
        new.spread_group = new.spread_group.take().or(old.spread_group);
        new.pods = new.pods.take().or(old.pods);
        new.pod_overhead = new.pod_overhead.take().or(old.pod_overhead);
    }
}
