//! An `AllocateRequest` into a workload.

use std::collections::BTreeSet;

use berth_core::{
    AtField, ComponentSpec, Demand, Error, Labels, NodeRules, PodScope, Selector, Toleration,
    Workload,
};
use berth_proto::v1;
use prost::Message;

use super::{cluster_names, hold_ttl, optional, variant};

/// Keeps a reply, a row and a page of a list well inside what clients accept.
const MAX_COMPONENT_BYTES: usize = 256 << 10;

/// Returns the workload, and warnings about what was corrected in it.
pub(in crate::api) fn workload(
    request: v1::AllocateRequest,
) -> Result<(Workload, Vec<String>), Error> {
    if request.components.iter().map(Message::encoded_len).sum::<usize>() > MAX_COMPONENT_BYTES {
        return Err(Error::invalid(
            "components",
            format_args!("take over {} KiB", MAX_COMPONENT_BYTES >> 10),
        ));
    }
    let specs =
        request.components.into_iter().enumerate().map(|(index, given)| component(index, given));
    let mut warnings = Vec::new();
    let demand = Demand::resolve(specs.collect::<Result<_, _>>()?, &mut warnings)?;

    let selector: Selector = request.pod_selector.parse().at("pod_selector")?;
    let pods = match optional(&request.namespace, "namespace")? {
        Some(namespace) => Some(PodScope { namespace, selector }),
        None if selector.is_empty() => None,
        None => return Err(Error::invalid("pod_selector", "needs a namespace")),
    };
    let workload = Workload {
        demand,
        tenant: optional(&request.tenant, "tenant")?,
        application: optional(&request.application, "application")?,
        pool: optional(&request.pool, "pool")?,
        strategy: variant::<v1::Strategy>(request.strategy, "strategy")?.known(),
        preferred_region: optional(&request.preferred_region, "preferred_region")?,
        cluster_selector: request.cluster_selector.parse().at("cluster_selector")?,
        exclude_clusters: cluster_names(&request.exclude_clusters, "exclude_clusters")?,
        failed_clusters: BTreeSet::new(),
        spread_group: optional(&request.spread_group, "spread_group")?,
        pods,
        hold_ttl: hold_ttl(request.hold_ttl)?.unwrap_or_default(),
    };
    Ok((workload, warnings))
}

fn component(index: usize, given: v1::Component) -> Result<ComponentSpec, Error> {
    let toleration = |(place, given): (usize, &v1::Toleration)| {
        Toleration::parse(&given.key, &given.operator, &given.value, &given.effect)
            .at(format_args!("components[{index}].tolerations[{place}]"))
    };
    let kind: v1::ComponentKind = variant(given.kind, format_args!("components[{index}].kind"))?;
    Ok(ComponentSpec {
        name: given.name,
        kind: kind.known().unwrap_or_default(),
        replicas: given.replicas,
        requests: given.requests,
        limits: given.limits,
        storage: given.storage,
        surge: given.max_surge,
        is_daemon: given.per_node,
        rules: NodeRules {
            node_selector: Labels::parse(given.node_selector)
                .at(format_args!("components[{index}].node_selector"))?,
            tolerations: given
                .tolerations
                .iter()
                .enumerate()
                .map(toleration)
                .collect::<Result<_, _>>()?,
            affinity: Vec::new(),
        },
    })
}
